// The execution providers that the options name.
#pragma once

#include <tenon/kit/key_values.hpp>

#include "runtime.hpp"

namespace tenon::ort {

inline constexpr std::string_view kCpuProvider = "CPUExecutionProvider";

class Providers {
 public:
  /// Throws if ONNX Runtime has no such provider, or that has no such device.
  Providers(Runtime& runtime, const plugin::OpenContext& context);

  /// In full, with commas between.
  std::string names() const;
  bool has(std::string_view name) const;
  void append_to(OrtSessionOptions* options) const;

 private:
  struct Provider {
    std::string name;
    /// Null for one that is built in.
    const OrtEpDevice* device = nullptr;
  };

  Provider find(std::string_view wanted, size_t device, bool has_library) const;
  void append(OrtSessionOptions* options, const Provider& provider,
              const kit::KeyValues& settings) const;

  Runtime& runtime_;
  std::vector<Provider> list_;
  kit::KeyValues settings_;
};

}  // namespace tenon::ort
