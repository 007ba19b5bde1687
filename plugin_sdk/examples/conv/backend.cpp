// What the backend takes, and how the host reaches its compiler and its runtime.
#include <tenon/kit/activation.hpp>

#include "program.hpp"

namespace {

using namespace tenon::plugin;

class Device : public Backend {
 public:
  Description describe() const override {
    Description description = {"the CPU, standing in for a device", conv::kBlobTag};
    description.reentrant = true;  // a run keeps all of its state in scratch memory
    return description;
  }

  std::vector<Pattern> patterns() const override {
    return {{"conv", "act=Relu|Clip?(conv=Conv(x, const w, const b?))", {DType::Float32}}};
  }

  // A match that is declined is offered again without its activation.
  Verdict check(const Match& match, const CompileContext& /*context*/) const override {
    if (match.value("x").rank() != 4) return decline("it is not two-dimensional");
    if (match.value("x").is_constant()) return decline("its input is a constant");
    if (match.node("act") && !tenon::kit::activation_of(match.node("act"))) {
      return decline("the limits of Clip come at run time");
    }
    return accept();
  }

  Result<Compiled> compile(const CompileContext& context) const {
    const int64_t lanes = context.options().get_int("lanes").get();
    return Compiled{conv::compile_region(context.graph(), lanes), conv::kBlobTag};
  }

  // With this, programs outlive the version of the plugin that compiled them.
  Verdict accepts_blob(std::string_view tag) const {
    return tag == conv::kBlobTag ? accept() : decline("it is a " + std::string(tag));
  }

  Result<std::unique_ptr<Delegate>> init(const BackendInitContext& context) override {
    return conv::load_region(context);
  }
};

}  // namespace

TENON_PLUGIN(Device)
