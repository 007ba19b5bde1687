#include "planning.hpp"

#include <algorithm>

#include "graph/operators.hpp"
#include "graph/rewrites.hpp"
#include "plan/stage.hpp"

namespace tenon::fuzz {
namespace {

struct NoKernels : Evaluator {
  std::vector<ConstantPtr> evaluate(const Graph& /*graph*/, const Node& /*node*/) override {
    return {};
  }
};

// A run's inputs exist, so they are never as large as a file can declare.
constexpr size_t kLargestInput = size_t{1} << 16U;

}  // namespace

void plan(Graph graph, bool simplify_first) try {
  NoKernels evaluator;
  if (simplify_first) simplify(graph, evaluator);
  const Routine routine(std::make_shared<const Graph>(std::move(graph)));

  static const std::vector<std::byte> zeros(kLargestInput);
  std::vector<Shape> shapes(routine.graph->inputs.size());
  std::vector<PlanInput> inputs;
  for (const ValueId id : routine.graph->inputs) {
    const Value& input = routine.graph->value(id);
    Shape& shape = shapes[inputs.size()] = input.shape.value_or(Shape{2});
    std::ranges::replace(shape, kUnknownDim, 2);
    const Result<size_t> size = byte_size(input.dtype, shape);
    if (!size || *size > kLargestInput) return;
    inputs.push_back({input.dtype, shape, std::span(zeros).first(*size)});
  }
  ShapeRecorder recorder;
  Stage stage = specialise(routine, inputs, evaluator, kRewriteRevision, &recorder);
  GraphBuilder builder(stage.graph, evaluator);
  for (const Node& node : std::exchange(stage.graph.nodes, {})) recorder.add_parts(builder, node);
} catch (const std::exception&) {
  return;  // a refusal
}

}  // namespace tenon::fuzz
