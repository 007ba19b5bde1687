#include "core/region.hpp"

#include <array>
#include <cmath>
#include <string>

#include "core/run.hpp"

namespace tenon::portable {
namespace {

/// A region within both limits is laid out afresh for each run, which is quicker than a look-up.
constexpr size_t kFewBuffers = 16;
constexpr size_t kSmallArenaBytes = size_t{32} << 10;

constexpr size_t kCachedLayouts = 32;

std::vector<const Operator*> operators_of(const plugin::Graph& graph) {
  std::vector<const Operator*> operators(graph.nodes().size());
  for (const plugin::Match match : graph.matches()) {
    operators[match.root().index()] = &all_operators().at(match.pattern_index());
  }
  return operators;
}

bool has_work(const Node& node, const MemoryPlan& plan) {
  for (const Value value : node.outputs()) {
    if (!value || plan.place(value).is_alias) continue;
    if (value.byte_size() > 0 || !value.is_static()) return true;
  }
  return false;
}

void trap_nans(Run& run, const Node& node) {
  for (const Value value : node.outputs()) {
    if (!value || !value.is_static() || !is_floating(value.dtype())) continue;
    const int64_t count = size_of(value);
    auto* elements = static_cast<float*>(run.temporary(count * sizeof(float)));
    convert(run.held_type(value), run.input(value), DType::Float32, elements, 0, count);
    for (int64_t i = 0; i < count; ++i) {
      if (std::isnan(elements[i])) {
        reject("element " + std::to_string(i) + " of its output is NaN, and trap_nan is set");
      }
    }
  }
}

plugin::Status at_node(const Node& node, const plugin::Status& status) {
  return plugin::fail("node \"" + std::string(node.name()) + "\" (" + std::string(node.op()) +
                          "): " + status.message(),
                      status.code());
}

}  // namespace

Region::Region(plugin::Graph graph)
    : operators_(operators_of(graph)),
      prepared_(operators_.size()),
      plan_(graph, operators_),
      layouts_(kCachedLayouts) {
  for (const Node node : graph.nodes()) {
    const auto prepare = operators_[node.index()]->prepare;
    try {
      if (prepare != nullptr) prepared_[node.index()] = prepare(node);
    } catch (const plugin::Failure& failure) {
      throw plugin::Failure(at_node(node, failure.status()));
    }
  }
}

plugin::Status Region::execute(const plugin::ExecuteContext& context) {
  if (plan_.buffer_count() <= kFewBuffers) {
    std::array<size_t, kFewBuffers> offsets;
    const size_t bytes = plan_.line_up(context.graph(), offsets.data());
    if (bytes <= kSmallArenaBytes) return run_nodes(context, offsets.data(), bytes);
  }
  const std::shared_ptr<const Layout> layout = layouts_.get(context.shape_id(), [&] {
    Layout made = {std::vector<size_t>(plan_.buffer_count())};
    made.bytes = plan_.lay_out(context.graph(), made.offsets.data());
    return made;
  });
  return run_nodes(context, layout->offsets.data(), layout->bytes);
}

plugin::Status Region::run_nodes(const plugin::ExecuteContext& context, const size_t* offsets,
                                 size_t arena_bytes) {
  const size_t expected_bytes = temporary_bytes_.load(std::memory_order_relaxed);
  Run run(context, plan_, offsets, arena_bytes, expected_bytes);
  const bool trap_nan = context.options().get_bool("trap_nan").value_or(false);
  const plugin::Tracer tracer = context.tracer();
  const bool tracing = tracer.enabled();
  for (const Node node : context.graph().nodes()) {
    if (node.index() > 0 && context.should_stop()) {
      return plugin::fail("the run was stopped", plugin::Code::Stopped);
    }
    const int64_t began = tracing ? tracer.now() : 0;
    try {
      if (has_work(node, plan_)) {
        const Operator& entry = *operators_[node.index()];
        Call call(run, node, prepared_[node.index()].get(), entry.moves);
        entry.kernel(call);
        call.finish();
      }
      if (trap_nan) trap_nans(run, node);
    } catch (const plugin::Failure& failure) {
      return at_node(node, failure.status());
    } catch (const std::bad_alloc&) {
      return at_node(node, plugin::fail("out of memory", plugin::Code::OutOfMemory));
    }
    run.release_temporaries();
    if (tracing) {
      const std::string name = std::string(node.op()) + " " + std::string(node.name());
      tracer.event(name.c_str(), began, tracer.now());
    }
  }
  if (run.peak_temporary_bytes() != expected_bytes) {
    temporary_bytes_.store(run.peak_temporary_bytes(), std::memory_order_relaxed);
  }
  return {};
}

size_t Region::kept_bytes() const {
  return sizeof(*this) + operators_.size() * (sizeof(void*) + sizeof(prepared_[0])) +
         plan_.kept_bytes() + kCachedLayouts * plan_.buffer_count() * sizeof(size_t);
}

}  // namespace tenon::portable
