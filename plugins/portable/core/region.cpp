#include "core/region.hpp"

#include <cmath>

#include "core/run.hpp"

namespace tenon::portable {
namespace {

std::vector<const Operator*> operators_of(const plugin::Graph& graph) {
  std::vector<const Operator*> operators(graph.nodes().size());
  for (const plugin::Match match : graph.matches()) {
    operators[match.root().index()] = &all_operators().at(match.pattern_index());
  }
  return operators;
}

bool has_work(const Node& node, const MemoryPlan& plan) {
  for (const Value value : node.outputs()) {
    if (!value || plan.places[value.index()].is_alias) continue;
    if (value.byte_size() > 0 || !value.is_static()) return true;
  }
  return false;
}

void trap_nans(Run& run, const Node& node) {
  for (const Value value : node.outputs()) {
    if (!value || !value.is_static() || !is_floating(value.dtype())) continue;
    const int64_t count = size_of(value);
    auto* elements = static_cast<float*>(run.temporary(count * sizeof(float)));
    convert(value.dtype(), run.input(value), DType::Float32, elements, 0, count);
    for (int64_t i = 0; i < count; ++i) {
      if (std::isnan(elements[i])) {
        reject("element " + std::to_string(i) + " of its output is NaN, and trap_nan is set");
      }
    }
  }
}

std::string label_of(const Node& node) {
  return "node \"" + std::string(node.name()) + "\" (" + std::string(node.op()) + ")";
}

}  // namespace

Region::Region(plugin::Graph graph)
    : graph_(graph), operators_(operators_of(graph)), plan_(plan_memory(graph, operators_)) {}

plugin::Status Region::execute(const plugin::ExecuteContext& context) {
  Run run(context, graph_, plan_, temporary_bytes_.load(std::memory_order_relaxed));
  const bool trap_nan = context.options().get_bool("trap_nan").value_or(false);
  const plugin::Tracer tracer = context.tracer();
  const bool tracing = tracer.enabled();
  for (const Node node : graph_.nodes()) {
    const int64_t began = tracing ? tracer.now() : 0;
    try {
      Call call(run, node);
      if (has_work(node, plan_)) operators_[node.index()]->kernel(call);
      call.finish();
      if (trap_nan) trap_nans(run, node);
    } catch (const plugin::Failure& failure) {
      return plugin::fail(label_of(node) + ": " + failure.what(), failure.status().code());
    } catch (const std::bad_alloc&) {
      return plugin::fail(label_of(node) + ": out of memory", plugin::Code::OutOfMemory);
    }
    run.release_temporaries();
    if (tracing) {
      const std::string name = std::string(node.op()) + " " + std::string(node.name());
      tracer.event(name.c_str(), began, tracer.now());
    }
  }
  temporary_bytes_.store(run.peak_temporary_bytes(), std::memory_order_relaxed);
  return {};
}

size_t Region::kept_bytes() const {
  return sizeof(*this) + operators_.size() * sizeof(void*) + plan_.places.size() * sizeof(Place);
}

}  // namespace tenon::portable
