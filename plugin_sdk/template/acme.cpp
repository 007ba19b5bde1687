// The acme backend: Add, fused with the Relu that may follow it.
#include <tenon/plugin.hpp>

namespace {

using namespace tenon::plugin;

// Runs one region: the neighbouring matches that the host gave to this backend.
class Region : public Delegate {
 public:
  explicit Region(size_t grain) : grain_(grain) {}

  Status execute(const ExecuteContext& context) override {
    Buffers buffers(context);
    for (const Match match : context.graph().matches()) {
      const auto* a = buffers.read<float>(match.value("a"));
      const auto* b = buffers.read<float>(match.value("b"));
      auto* out = buffers.write<float>(match.output());
      const bool relu = static_cast<bool>(match.node("relu"));
      const auto add = [=](size_t begin, size_t end, size_t /*worker*/) {
        for (size_t i = begin; i < end; ++i) {
          const float sum = a[i] + b[i];
          out[i] = relu && sum < 0 ? 0 : sum;
        }
      };
      context.threads().parallel_for(match.output().size(), grain_, add);
    }
    return {};
  }

 private:
  size_t grain_;
};

// One opened device. The manifest declares its options.
class Device : public Backend {
 public:
  // Runs in a child process before the plugin is loaded. decline("why") if the device is missing.
  static Verdict is_available(const OpenContext& /*context*/) { return accept(); }

  Description describe() const override { return {"the CPU, standing in for a device"}; }

  std::vector<Pattern> patterns() const override {
    return {{"add_relu", "relu=Relu?(Add(a, b))", {DType::Float32}}};
  }

  // `tenon explain` shows each reason to the user.
  Verdict check(const Match& match, const CompileContext& /*context*/) const override {
    if (match.value("a").shape() != match.value("b").shape()) return decline("it broadcasts");
    return accept();
  }

  Result<std::unique_ptr<Delegate>> init(const BackendInitContext& context) override {
    return std::make_unique<Region>(context.get_runtime_spec_int("grain").get());
  }
};

}  // namespace

TENON_PLUGIN(Device)
