// One OpenVINO device, as the options chose and set it.
#pragma once

#include <openvino/runtime/core.hpp>
#include <tenon/plugin.hpp>

namespace tenon::openvino {

/// Safe to use from any thread.
class Device {
 public:
  /// Throws if there is no such device, or it has no such property.
  explicit Device(const plugin::Options& options);

  const std::string& name() const { return name_; }
  /// For people.
  std::string description() const;
  /// All that a compiled model depends on, a line each.
  std::string tag() const;
  bool has_capability(std::string_view capability) const;
  bool is_cpu() const { return name_ == "CPU"; }
  /// Such as "AUTO" or "HETERO:GPU,CPU", which has none of a device's own properties.
  bool is_list() const { return name_ == "AUTO" || name_.find(':') != std::string::npos; }
  /// Whether one of the devices that may run the model is of this kind.
  bool may_use(std::string_view kind) const;

  std::shared_ptr<ov::Model> read(const std::string& onnx) const;
  ov::SupportedOpsMap query(const std::shared_ptr<ov::Model>& model) const;
  ov::CompiledModel compile(const std::shared_ptr<ov::Model>& model, size_t threads);
  /// The result reads its weights from `blob`.
  ov::CompiledModel import(std::string_view blob, size_t threads);

 private:
  void require_known(const std::string& property) const;
  ov::AnyMap properties_for(size_t threads) const;

  ov::Core core_;
  std::string name_;
  ov::AnyMap properties_;
  std::string settings_;
};

/// Throws the ov::Exception that is being handled as a Failure, with only its cause as the text.
[[noreturn]] void throw_cause(const std::exception& exception);

/// Runs a call into OpenVINO.
template <class Call>
auto translated(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const ov::Exception& exception) {
    throw_cause(exception);
  }
}

}  // namespace tenon::openvino
