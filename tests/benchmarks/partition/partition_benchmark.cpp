// Partitioning time against the number of nodes, beside the time that it takes to copy the graph.
#include <benchmark/benchmark.h>

#include "runtime/inspection.hpp"
#include "support/mimics.hpp"
#include "support/model_builder.hpp"

namespace tenon::test {
namespace {

class NoFolding final : public Evaluator {
 public:
  std::vector<ConstantPtr> evaluate(const Graph& /*graph*/, const Node& /*node*/) override {
    return {};
  }
};

// Residual blocks of five nodes: the mimic fuses three and takes one, and portable takes the fifth.
Graph residual_blocks(int64_t nodes) {
  ModelBuilder model;
  ValueId last = model.input("x", {2, 3});
  const ValueId weights = model.weights({2, 3});
  for (int64_t i = 0; i < nodes; i += 5) {
    const ValueId branch = model.node("Sigmoid", {model.node("Tanh", {last})});
    last = model.node("Relu", {model.node("Add", {model.node("Mul", {branch, weights}), last})});
  }
  for (Value& value : model.output(last).graph().values) {
    value.dtype = DType::Float32;
    value.shape = {2, 3};
  }
  return std::move(model.graph());
}

void partition_graph(benchmark::State& state) {
  const Mimics mimics({"alpha"});
  ModelBuilder small;
  small.output(small.node("Relu", {small.input("x", {1})}));
  const Method method = small.program().load_method(Host::open(mimics.host_options()).get()).get();
  const Logger log;
  const Partitioner partitioner(backends_of(method), {}, log);
  const Graph graph = residual_blocks(state.range(0));
  NoFolding evaluator;
  while (state.KeepRunning()) {
    state.PauseTiming();
    Graph copy = graph;
    state.ResumeTiming();
    const Partition partition = partitioner.run(std::move(copy), {}, evaluator);
    state.counters["regions"] = static_cast<double>(partition.regions.size());
  }
}

void copy_graph(benchmark::State& state) {
  const Graph graph = residual_blocks(state.range(0));
  while (state.KeepRunning()) benchmark::DoNotOptimize(Graph(graph).nodes.data());
}

void at_each_size(benchmark::internal::Benchmark* run) {
  run->Arg(400)->Arg(10000)->Arg(100000)->Unit(benchmark::kMillisecond);
}

BENCHMARK(partition_graph)->Apply(at_each_size);
BENCHMARK(copy_graph)->Apply(at_each_size);

}  // namespace
}  // namespace tenon::test

BENCHMARK_MAIN();
