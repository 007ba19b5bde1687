// The provider of one session.
#pragma once

#include "claims.hpp"

namespace tenon::provider {

inline constexpr const char* kProviderName = "TenonExecutionProvider";

class Provider final : public OrtEp {
 public:
  /// Throws if an option is unknown, or the config has a fault.
  Provider(const OrtSessionOptions* options, const OrtLogger* logger);

 private:
  void log(LogLevel level, std::string_view message) const;
  Claimer claimer_for(const Ort::ConstGraph& graph) const;
  void claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support);
  Method method_for(const Ort::ConstGraph& fused);

  const OrtLogger* logger_;
  std::string model_name_;
  std::optional<Host> host_;
  /// The methods that the last claim_nodes() loaded, by key_of().
  std::map<std::string, Method> claimed_;
  std::exception_ptr failure_;
};

}  // namespace tenon::provider
