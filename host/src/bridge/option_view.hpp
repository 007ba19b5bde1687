// Options in the ABI's form.
#pragma once

#include <tenon/plugin_abi.h>

#include "config/option_set.hpp"

namespace tenon {

class OptionView {
 public:
  /// Keeps the options of `last` and earlier stages.
  explicit OptionView(OptionSet options, OptionStage last = OptionStage::Run);
  OptionView(const OptionView&) = delete;
  OptionView& operator=(const OptionView&) = delete;
  ~OptionView() = default;

  const OptionSet& options() const { return options_; }
  const TenonOptions& raw() const { return raw_; }

 private:
  OptionSet options_;
  std::vector<TenonOption> items_;
  TenonOptions raw_;
};

using OptionViewPtr = std::shared_ptr<const OptionView>;

}  // namespace tenon
