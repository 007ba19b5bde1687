// The portable backend: one single-operator pattern for each kernel.
#include <cstring>
#include <tenon/plugin.hpp>

#include "core/region.hpp"

namespace tenon::portable {

class PortableBackend final : public plugin::Backend {
 public:
  plugin::Description describe() const override {
    plugin::Description description;
#ifdef __AVX2__
    description.text = "CPU, x86-64-v3 kernels";
#else
    description.text = "CPU, baseline kernels";
#endif
    description.dynamic_shapes = true;
    description.check_ignores_shapes = true;
    description.reentrant = true;
    description.strings = true;
    description.in_place = true;
    description.wide_float16 = true;
    return description;
  }

  std::vector<plugin::Pattern> patterns() const override {
    std::vector<plugin::Pattern> patterns;
    patterns.reserve(all_operators().size());
    for (const Operator& entry : all_operators()) {
      const char* domain_end = std::strrchr(entry.name, ':');
      patterns.push_back({domain_end == nullptr ? entry.name : domain_end + 1, entry.name});
    }
    return patterns;
  }

  Verdict check(const plugin::Match& match, const plugin::CompileContext& context) const override {
    return check_node(all_operators().at(match.pattern_index()), match.root(), context.options());
  }

  plugin::Result<std::unique_ptr<plugin::Delegate>> init(
      const plugin::BackendInitContext& context) override {
    return std::make_unique<Region>(context.graph());
  }
};

}  // namespace tenon::portable

TENON_PLUGIN(tenon::portable::PortableBackend)
