// The tuned CPU backend: Highway kernels that fuse layers, and oneDNN's primitives.
#include <algorithm>
#include <mutex>
#include <string>
#include <tenon/kit/shape_cache.hpp>
#include <tenon/plugin.hpp>
#include <unordered_map>

#include "decoder/operators.hpp"
#include "operators/operators.hpp"
#include "steps/primitives.hpp"

namespace tenon::onednn {
namespace {

/// Raise it when the bytes behind a layout key of the constant store change.
constexpr int kPackingVersion = 3;

/// There Debian's oneDNN has only reference code for convolutions.
#if defined(__aarch64__)
constexpr bool kOnArm = true;
#else
constexpr bool kOnArm = false;
#endif

Verdict check_tensor(Value value, bool may_be_empty) {
  if (!value.is_static()) return decline("a shape depends on data");
  if (value.shape().size() > kHighestRank) return decline("a tensor has more than 8 axes");
  if (value.size() == 0 && !may_be_empty) return decline("a tensor is empty");
  constexpr DType kKnown[] = {DType::Float32, DType::Float16, DType::BFloat16, DType::Bool,
                              DType::Int4,    DType::UInt4,   DType::Int8,     DType::UInt8,
                              DType::Int16,   DType::UInt16,  DType::Int32,    DType::Int64};
  return std::count(std::begin(kKnown), std::end(kKnown), value.dtype()) > 0
             ? accept()
             : decline("a tensor has a type that no step reads");
}

Verdict check_node(const Operator& entry, Node node) {
  if (std::count(entry.dtypes.begin(), entry.dtypes.end(), node.input(0).dtype()) == 0) {
    return decline("no step takes the type of its input");
  }
  for (const Value input : node.inputs()) {
    if (!input) continue;
    // A list of axes may be empty, and so is a decoder's cache at first.
    const bool may_be_empty = input.dtype() == DType::Int64 || node.op() == "Concat" ||
                              (node.op() == "GroupQueryAttention" && input.rank() == 4);
    if (Verdict verdict = check_tensor(input, may_be_empty); !verdict) return verdict;
  }
  for (const Value output : node.outputs()) {
    if (!output) continue;
    if (Verdict verdict = check_tensor(output, false); !verdict) return verdict;
  }
  return entry.check == nullptr ? accept() : entry.check(node);
}

Verdict check_weights(const plugin::Match& match) {
  const auto is_weights = [&](Value value) {
    bool found = !value || is_fixed(value);
    for (const Node node : match.nodes()) {
      found = found || (node.output() == value && dequantizes_weights(node));
    }
    return found;
  };
  if (!is_weights(match.root().input(1))) return decline("the weights are computed at run time");
  return is_weights(match.root().input(2)) ? accept() : decline("the bias is computed at run time");
}

using OperatorTable = std::unordered_map<std::string_view, const Operator*>;

Region::Settings settings_of(const plugin::BackendInitContext& context, const Kernels& kernels) {
  const std::string_view family = context.get_runtime_spec_string("convolutions").value_or("auto");
  Region::Settings settings;
  settings.threads = team_for(context.threads(), context.options()).size();
  settings.bfloat16 = context.get_runtime_spec_string("fpmath").value_or("strict") == "bf16";
  settings.winograd = context.get_runtime_spec_bool("winograd").value_or(true);
  settings.integers = kernels.byte_packing != Packing::Words;
  if (family == "onednn" && !kOnArm) {
    settings.primitives = Region::Primitives::All;
  } else if (family == "auto" && settings.bfloat16 && !kOnArm && onednn_has_bfloat16()) {
    settings.primitives = Region::Primitives::ForDirect;
  }
  return settings;
}

/// A decoder meets each shape once. Keeping few of its large programs lets the next use the memory
/// of the last, where new pages would cost more than the lowering.
size_t shapes_to_keep(plugin::Graph graph) {
  constexpr size_t kMostNodes = 4096;
  return std::clamp<size_t>(kMostNodes / graph.nodes().size(), 2, 16);
}

/// Serves every shape of a region, and keeps the programs of the last few.
class RegionDelegate final : public plugin::Delegate {
 public:
  RegionDelegate(const plugin::BackendInitContext& context, const Kernels& kernels,
                 const OperatorTable& operators)
      : region_(context.graph(), kernels, settings_of(context, kernels)),
        programs_(shapes_to_keep(context.graph())) {
    lowerings_.reserve(context.graph().nodes().size());
    for (const Node node : context.graph().nodes()) {
      lowerings_.push_back(operators.at(node.op())->lower);
    }
    // Lowering now packs the weights, which a compiled program then holds.
    const Team team = team_for(context.threads(), context.options());
    kept_bytes_ = lower_all(context.graph(), context.constants(), team)->program.kept_bytes;
  }

  plugin::Status execute(const plugin::ExecuteContext& context) override {
    const auto program = programs_.get(context.shape_id(), [&] {
      if (!context.has_constants()) {
        throw plugin::Failure(plugin::fail("this build of onednn needs Tenon 0.2 or later"));
      }
      return program_for(context);
    });
    return (*program)->execute(context, region_.kernels());
  }

  size_t kept_bytes() const override { return kept_bytes_; }

 private:
  Builder::Lower lower_node() const {
    return [this](Builder& builder, Node node) {
      if (!lower_block_product(builder, node)) lowerings_[node.index()](builder, node);
    };
  }

  std::shared_ptr<const Journal> lower_all(plugin::Graph graph, plugin::ConstantStore store,
                                           const Team& team) {
    std::shared_ptr<const Journal> journal =
        Builder(region_, graph, store, team).lower_all(lower_node());
    const std::lock_guard lock(mutex_);
    return base_ = journal;
  }

  std::shared_ptr<const Program> program_for(const plugin::ExecuteContext& context) {
    const Team team = team_for(context.threads(), context.options());
    const plugin::TraceScope scope(context.tracer(), "lower");
    std::shared_ptr<const Journal> base;
    {
      const std::lock_guard lock(mutex_);
      base = base_;
    }
    Builder builder(region_, context.graph(), context.constants(), team);
    if (builder.lower_changes(base, lower_node()))
      return std::make_shared<Program>(builder.finish());
    const plugin::TraceScope whole(context.tracer(), "lower all");
    base = lower_all(context.graph(), context.constants(), team);
    return {base, &base->program};
  }

  Region region_;
  std::vector<void (*)(Builder&, Node)> lowerings_;
  kit::ShapeCache<std::shared_ptr<const Program>> programs_;
  std::mutex mutex_;
  /// The last lowering of the whole region.
  std::shared_ptr<const Journal> base_;
  size_t kept_bytes_ = 0;
};

class OneDnnBackend final : public plugin::Backend {
 public:
  explicit OneDnnBackend(const plugin::OpenContext& context)
      : kernels_(select_kernels(context.options().get_string("isa").value_or("auto"))) {
    // A probe's verdict may have been kept from a process with fewer restrictions.
    if (const Verdict verdict = is_available(context); !verdict) throw plugin::Failure(verdict);
    bound_primitive_cache();
    for (const auto family :
         {convolution_operators, product_operators, attention_operators, pooling_operators,
          normalization_operators, reduction_operators, elementwise_operators, movement_operators,
          resampling_operators, recurrent_operators, integer_operators, decoder_operators}) {
      for (const Operator& entry : family()) operators_.push_back(entry);
    }
    for (const Operator& entry : operators_) {
      const std::string_view op = entry.op;
      by_op_.emplace(op.substr(op.find_last_of(':') + 1), &entry);  // without its domain
    }
  }

  static Verdict is_available(const plugin::OpenContext& /*context*/) {
    const std::string obstacle = onednn_obstacle();
    return obstacle.empty() ? accept() : decline(obstacle);
  }

  plugin::Description describe() const override {
    const char* dots = kOnArm ? " with dot products" : " with VNNI";
    plugin::Description description;
    description.text = "oneDNN " + onednn_version() + ", " + kernels_.isa + " kernels" +
                       (kernels_.byte_packing == Packing::Bytes ? dots : "");
    description.fingerprint = onednn_fingerprint() + "/" + kernels_.isa + "/" +
                              std::to_string(static_cast<int>(kernels_.byte_packing)) + "/" +
                              std::to_string(kPackingVersion);
    description.dynamic_shapes = true;
    description.check_ignores_shapes = true;
    description.reentrant = true;
    description.in_place = true;
    description.wide_float16 = true;
    return description;
  }

  std::vector<plugin::Pattern> patterns() const override {
    std::vector<plugin::Pattern> all;
    for (const Operator& entry : operators_) {
      const std::string name = entry.pattern;
      const std::string op = entry.op;
      all.push_back({name, op, entry.dtypes});
      if (!entry.packs_weights) continue;
      all.push_back({name + "_quantized_weights", op + "(x, DequantizeLinear)"});
      all.push_back({name + "_quantized_bias", op + "(x, DequantizeLinear, DequantizeLinear)"});
    }
    all.push_back(rounded_product_pattern());
    return all;
  }

  Verdict check(const plugin::Match& match,
                const plugin::CompileContext& /*context*/) const override {
    for (const Node node : match.nodes()) {
      if (Verdict verdict = check_node(*by_op_.at(node.op()), node); !verdict) return verdict;
    }
    if (Verdict verdict = check_rounded_product(match); !verdict) return verdict;
    return match.root().op() == "ConvTranspose" ? check_weights(match) : accept();
  }

  plugin::Result<std::unique_ptr<plugin::Delegate>> init(
      const plugin::BackendInitContext& context) override {
    return std::make_unique<RegionDelegate>(context, kernels_, by_op_);
  }

 private:
  Kernels kernels_;
  Operators operators_;
  OperatorTable by_op_;
};

}  // namespace
}  // namespace tenon::onednn

TENON_PLUGIN(tenon::onednn::OneDnnBackend)
