// Partitions small models between the mimics alpha and beta, and portable.
#pragma once

#include "base/text.hpp"
#include "runtime/inspection.hpp"
#include "support/mimics.hpp"
#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

class FoldsNothing final : public Evaluator {
 public:
  std::vector<ConstantPtr> evaluate(const Graph&, const Node&) override { return {}; }
};

struct StageSeen {
  Graph given;
  Partition partition;
};

inline std::vector<Tensor> random_inputs(const Method& method) {
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : method.meta().inputs()) {
    Shape shape;
    for (const Dimension& dim : *info.shape) shape.push_back(dim.size);
    inputs.push_back(random_tensor(shape, inputs.size() + 1));
  }
  return inputs;
}

inline StageSeen last_stage_of(const Method& method) {
  StageSeen stage;
  RunObserver observer;
  observer.on_stage = [&](const Graph& given, const Partition& partition) {
    stage = {given, partition};
  };
  observe(method, random_inputs(method), observer, true).get();
  return stage;
}

class PartitionTest : public ::testing::Test {
 protected:
  ValueId op(const std::string& name, std::vector<ValueId> inputs) {
    return model.node(name, std::move(inputs));
  }

  Result<Method> load(const std::string& alpha, const std::string& beta = "") {
    options.set.insert(options.set.end(), {"alpha.patterns=" + alpha, "beta.patterns=" + beta});
    options.log = log.callback();
    return model.program().load_method(Host::open(options).get());
  }

  /// "alpha[Mul+Add Relu] portable[Neg]": regions, their matches, and the nodes of those.
  std::string regions(const std::string& alpha, const std::string& beta = "") {
    method = load(alpha, beta).get();
    stage = last_stage_of(*method);
    return text_of(stage.partition);
  }

  std::string text_of(const Partition& partition) const {
    std::vector<std::string> texts;
    for (const Region& region : partition.regions) {
      std::vector<std::string> matches;
      for (const Match& match : region.matches) {
        std::vector<std::string> ops;
        ops.reserve(match.nodes.size());
        for (const NodeId id : match.nodes) ops.push_back(partition.graph.node(id).op);
        matches.push_back(join(ops, "+"));
      }
      texts.push_back(
          formatted("{}[{}]", backends_of(*method).list[region.backend].id(), join(matches, " ")));
    }
    return join(texts, " ");
  }

  /// With the backends of the last regions(), on any graph and with any request.
  Partition partition_again(Graph graph, const PartitionRequest& request) const {
    FoldsNothing evaluator;
    const Logger logger;
    const Partitioner partitioner(backends_of(*method), source_nodes_of(*method), logger);
    return partitioner.run(std::move(graph), request, evaluator);
  }

  const Match& first_match() const { return stage.partition.regions.at(0).matches.at(0); }

  /// Alpha's reason for leaving the node of this operator.
  std::string reason_for(std::string_view name) const {
    for (const Declined& declined : stage.partition.declined) {
      if (declined.backend == 0 && stage.given.node(declined.node).is(name)) return declined.reason;
    }
    return "no reason";
  }

  /// Replaces `use` with this config, in which the mimics are only preferred.
  void configure(const std::string& more) {
    options.use.clear();
    options.config_file =
        files.write("deploy.json", R"({"prefer": ["alpha", "beta", "portable"],)" + more + "}");
  }

  Mimics mimics;
  TempDir files;
  CapturedLog log;
  HostOptions options = mimics.host_options();
  ModelBuilder model;
  ValueId x = model.input("x", {2, 3});
  ValueId y = model.input("y", {2, 3});
  std::optional<Method> method;
  StageSeen stage;
};

}  // namespace tenon::test
