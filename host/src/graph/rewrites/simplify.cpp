// Which rules run when. Each function makes two passes: the first clears away what does nothing, so
// that the second sees idioms whole, and exact counts of readers.
#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "graph/ops/table.hpp"
#include "graph/rewrites.hpp"
#include "graph/rewrites/rules.hpp"

namespace tenon::rewrites {
namespace {

constexpr std::array kMethodCleanup = {drop_identity};
constexpr std::array kMethodFusions = {fold_batch_norm_into_conv, fold_pad_into_conv, fuse_gelu};
constexpr std::array kPlanCleanup = {drop_identity, drop_no_op, unwrap_softmax, unwrap_gemm,
                                     merge_layout_changes};
// Those that also ran for the method get another chance now that the shapes are known.
constexpr std::array kPlanFusions = {
    fuse_attention,     merge_layout_changes,      fold_pad_into_conv,
    fuse_normalization, fuse_normalization_affine, fuse_gelu,
    name_global_pool};

void simplify_graph(Graph& graph, Evaluator& evaluator, bool is_body);

bool has_bodies(const Node& node) {
  return runs_on_host(node) && std::ranges::any_of(node.attributes, [](const Attribute& attribute) {
           return attribute.graph != nullptr;
         });
}

// What a body captured may have been folded since, and then belongs inside it.
void simplify_bodies(const Graph& graph, Node& node, Evaluator& evaluator) {
  const size_t captured = node.get_int(kCaptured);
  const std::vector<ValueId> outer(node.inputs.end() - captured, node.inputs.end());
  for (Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    Graph body = *attribute.graph;
    const std::vector<ValueId> inner(body.inputs.end() - captured, body.inputs.end());
    body.inputs.resize(body.inputs.size() - captured);
    for (size_t i = 0; i < captured; ++i) {
      if (const ConstantPtr& constant = graph.value(outer[i]).constant)
        body.value(inner[i]).set_constant(constant);
      else
        body.inputs.push_back(inner[i]);
    }
    simplify_graph(body, evaluator, true);
    attribute.graph = std::make_shared<const Graph>(std::move(body));
  }
  const size_t own = node.inputs.size() - captured;
  node.inputs.resize(own);
  std::ranges::copy_if(outer, std::back_inserter(node.inputs),
                       [&](ValueId id) { return !graph.value(id).constant; });
  node.set(int_attribute(std::string(kCaptured), static_cast<int64_t>(node.inputs.size() - own)));
}

// Exporters name outputs that nothing reads, and many backends decline a node that has them.
void omit_unread_outputs(Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) is_read[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNone) is_read[id] = true;
    }
  }
  for (Node& node : graph.nodes) {
    const ops::Operator* op = ops::find_operator(node);
    if (op == nullptr || op->outputs.back().variadic) continue;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      ValueId& id = node.outputs[i];
      if (id != kNone && op->outputs[i].optional && !is_read[id]) id = kNone;
    }
    while (node.outputs.back() == kNone) node.outputs.pop_back();
  }
}

void simplify_graph(Graph& graph, Evaluator& evaluator, bool is_body) {
  graph.remove_dead_nodes();
  omit_unread_outputs(graph);
  Rewriter::run(graph, evaluator,
                {.rules = kMethodCleanup, .has_shapes = false, .folds = true, .forgives = is_body});
  Rewriter::run(graph, evaluator,
                {.rules = kMethodFusions, .has_shapes = false, .forgives = is_body});
  // The shape of a weight is the same in every plan.
  for (Value& value : graph.values) value.per_shape = false;
  for (Node& node : graph.nodes) {
    if (has_bodies(node)) simplify_bodies(graph, node, evaluator);
  }
}

}  // namespace
}  // namespace tenon::rewrites

namespace tenon {

void simplify(Graph& graph, Evaluator& evaluator) {
  rewrites::simplify_graph(graph, evaluator, false);
}

void simplify_specialised(Graph& graph, Evaluator& evaluator, uint32_t revision,
                          ShapeRecorder* recorder) {
  graph.remove_dead_nodes();
  for (const std::span<const rewrites::Rule> rules :
       {std::span<const rewrites::Rule>(rewrites::kPlanCleanup), {rewrites::kPlanFusions}}) {
    rewrites::Rewriter::run(graph, evaluator,
                            {.rules = rules, .revision = revision, .recorder = recorder});
  }
}

}  // namespace tenon
