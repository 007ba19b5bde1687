// The tuned CPU backend: oneDNN's primitives, and Highway kernels where those are missing or slow.
#include <tenon/plugin.hpp>

#include "operators/operators.hpp"
#include "steps/primitives.hpp"

namespace tenon::onednn {
namespace {

/// Raise it when the bytes behind a layout key of the constant store change.
constexpr int kPackingVersion = 1;
constexpr int kHighestRank = 8;

Verdict check_tensor(Value value, bool may_be_empty) {
  if (!value.is_static()) return decline("a shape depends on data");
  if (value.rank() > kHighestRank) return decline("a tensor has more than 8 axes");
  if (value.size() == 0 && !may_be_empty) return decline("a tensor is empty");
  return accept();
}

Verdict check_tensors(Node node) {
  for (const Value input : node.inputs()) {
    if (!input) continue;
    // A list of axes may be empty, and so is a decoder's cache at first.
    const bool may_be_empty = input.dtype() == plugin::DType::Int64 || node.op() == "Concat";
    if (Verdict verdict = check_tensor(input, may_be_empty); !verdict) return verdict;
  }
  for (const Value output : node.outputs()) {
    if (!output) continue;
    if (Verdict verdict = check_tensor(output, false); !verdict) return verdict;
  }
  return accept();
}

class OneDnnBackend final : public plugin::Backend {
 public:
  explicit OneDnnBackend(const plugin::OpenContext& context)
      : kernels_(select_kernels(context.options().get_string("isa").value_or("auto"))) {
    for (const auto family :
         {convolution_operators, product_operators, attention_operators, pooling_operators,
          reduction_operators, elementwise_operators, movement_operators}) {
      for (const Operator& entry : family()) operators_.push_back(entry);
    }
  }

  static Verdict is_available(const plugin::OpenContext& /*context*/) {
    const std::string obstacle = onednn_obstacle();
    return obstacle.empty() ? accept() : decline(obstacle);
  }

  plugin::Description describe() const override {
    plugin::Description description;
    description.text = "oneDNN " + onednn_version() + ", " + kernels_.isa + " kernels";
    description.fingerprint =
        onednn_fingerprint() + "/" + kernels_.isa + "/" + std::to_string(kPackingVersion);
    description.reentrant = true;
    return description;
  }

  std::vector<plugin::Pattern> patterns() const override {
    std::vector<plugin::Pattern> all;
    all.reserve(operators_.size());
    for (const Operator& entry : operators_) {
      all.push_back({entry.pattern, entry.op, {plugin::DType::Float32}});
    }
    return all;
  }

  Verdict check(const plugin::Match& match,
                const plugin::CompileContext& /*context*/) const override {
    if (Verdict verdict = check_tensors(match.root()); !verdict) return verdict;
    const Operator& entry = operators_.at(match.pattern_index());
    return entry.check == nullptr ? accept() : entry.check(match.root());
  }

  plugin::Result<std::unique_ptr<plugin::Delegate>> init(
      const plugin::BackendInitContext& context) override {
    Builder builder(context, kernels_);
    for (const plugin::Match match : context.graph().matches()) {
      const Node node = match.root();
      if (builder.begin(node)) operators_.at(match.pattern_index()).lower(builder, node);
    }
    return builder.finish();
  }

 private:
  const Kernels& kernels_;
  Operators operators_;
};

}  // namespace
}  // namespace tenon::onednn

TENON_PLUGIN(tenon::onednn::OneDnnBackend)
