#include "runtime/inspection.hpp"

#include "runtime/method_state.hpp"
#include "runtime/public_call.hpp"

namespace tenon {

std::shared_ptr<Catalog> catalog_of(const Host& host) { return Access::state(host)->catalog(); }

const Logger& log_of(const Host& host) { return Access::state(host)->services->log; }

Result<Method> load_unplanned(const Program& program, const Host& host, std::string_view method,
                              const LoadSettings& settings, std::optional<BackendOrder> order) {
  return public_call(*Access::state(host)->services, [&] {
    return Access::make<Method>(
        std::make_shared<MethodState>(MethodLoad{.program = Access::state(program),
                                                 .host = Access::state(host),
                                                 .method = std::string(method),
                                                 .settings = settings,
                                                 .order = std::move(order)}));
  });
}

const MethodBackends& backends_of(const Method& method) {
  return Access::state(method)->planner().backends();
}

std::span<const SourceNode> source_nodes_of(const Method& method) {
  return Access::state(method)->source().model.source_nodes;
}

Result<std::vector<Tensor>> observe(const Method& method, std::span<const Tensor> inputs,
                                    const RunObserver& observer, bool plan_only) {
  MethodState& state = *Access::state(method);
  return public_call(state.services(),
                     [&] { return state.run_observed(inputs, observer, plan_only); });
}

Status run_matches(const Method& method, int backend, const Graph& graph,
                   std::span<const Match> matches, std::span<const ValueId> outputs,
                   std::vector<Tensor>& values) {
  MethodState& state = *Access::state(method);
  return public_call(state.services(), [&] {
    run_once(state.planner().factory(backend), state.services().threads, graph, matches, outputs,
             values);
  });
}

std::vector<BackendVersion> backends_in_use(const Method& method) {
  const std::vector<BackendRecord> records = Access::state(method)->planner().records();
  const std::vector<OpenBackend>& all = backends_of(method).list;
  std::vector<BackendVersion> used;
  for (size_t i = 0; i < all.size(); ++i) {
    if (records[i].used) used.push_back({all[i].id(), all[i].manifest->version});
  }
  return used;
}

}  // namespace tenon
