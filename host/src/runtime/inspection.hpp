// What the tools and the command may see behind the public handles.
#pragma once

#include <functional>
#include <tenon/program.hpp>

#include "catalog/catalog.hpp"
#include "partition/partition.hpp"

namespace tenon {

/// The catalog of the host's last scan.
std::shared_ptr<Catalog> catalog_of(const Host& host);
const Logger& log_of(const Host& host);

/// A program of one method, from a graph made in memory. Its nodes must be normalised.
Program program_of(Model model, std::string name);

/// Program::load_method with no plan made yet, and optionally with another order of backends.
Result<Method> load_unplanned(const Program& program, const Host& host, std::string_view method,
                              const LoadSettings& settings, std::optional<BackendOrder> order = {});

/// Why some method could not run here without compiling, as select() judges it. Without
/// `fold`, no constant is computed, and a method that needs some to be may be refused.
Status check_runnable(const Program& program, const Host& host, const LoadSettings& settings,
                      bool fold = true);

const MethodBackends& backends_of(const Method& method);
std::span<const SourceNode> source_nodes_of(const Method& method);

/// Watches a run. A plan has one stage, and one more wherever a shape depends on data; the bodies
/// of control flow have stages of their own.
struct RunObserver {
  /// Before a stage runs, with the backends' reasons. Declined::node indexes `given`.
  std::function<void(const Graph& given, const Partition& partition)> on_stage;
  /// Each time that a stage is about to run. `values` is indexed by value id, and holds its inputs.
  std::function<void(const Partition& partition, std::span<const Tensor> values)> on_inputs = {};
};

/// Runs the method on plans made afresh, with reasons. With `plan_only`, a stage is run only if a
/// later one needs its results, and no outputs are returned.
Result<std::vector<Tensor>> observe(const Method& method, std::span<const Tensor> inputs,
                                    const RunObserver& observer, bool plan_only);

/// Runs some matches of a partitioned graph as one region of a backend, with the method's
/// options. `values` is indexed by value id: it gives the inputs and receives `outputs`.
Status run_matches(const Method& method, int backend, const Graph& graph,
                   std::span<const Match> matches, std::span<const ValueId> outputs,
                   std::vector<Tensor>& values);

/// The ids of the backends that the method's plans so far have given nodes to, in order.
std::vector<BackendVersion> backends_in_use(const Method& method);

}  // namespace tenon
