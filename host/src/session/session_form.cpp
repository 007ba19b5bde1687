#include "session/session_form.hpp"

#include <algorithm>
#include <tenon/kit/grouped_attention.hpp>

#include "base/error.hpp"
#include "graph/caches.hpp"
#include "graph/operators.hpp"
#include "runtime/arguments.hpp"
#include "session/last_position.hpp"
#include "session/state_memory.hpp"

namespace tenon {
namespace {

using Gqa = kit::GqaInput;

size_t index_named(const std::vector<TensorInfo>& infos, const std::string& name,
                   std::string_view what) {
  const auto found = std::ranges::find(infos, name, &TensorInfo::name);
  if (found != infos.end()) return found - infos.begin();
  std::vector<std::string> names(infos.size());
  std::ranges::transform(infos, names.begin(), &TensorInfo::name);
  raise(ErrorCode::InvalidArgument, "there is no {} {}{}", what, in_quotes(name),
        did_you_mean(name, names));
}

/// Whether the node gives, as `present`, its input `past` with more rows after it.
bool links(const Node& node, size_t input, size_t output, ValueId past, ValueId present) {
  return (node.input(input) == past && node.output(output) == present) ||
         (node.input(input + 1) == past && node.output(output + 1) == present);
}

std::optional<int64_t> appended_axis(const Node& node, ValueId past, ValueId present) {
  if (node.is("Concat") && node.input(0) == past) return node.get_int("axis");
  if (node.is("Attention") && links(node, 4, 1, past, present)) return 2;
  if (node.op == "MultiHeadAttention" && links(node, 6, 1, past, present)) return 2;
  return std::nullopt;
}

ValueId add_shape_of(Graph& graph, ValueId value) {
  const ValueId shape = graph.add_value({.name = graph.value(value).name + "/shape"});
  Node node{.name = graph.value(shape).name, .op = "Shape", .inputs = {value}, .outputs = {shape}};
  normalise(node);
  graph.nodes.push_back(std::move(node));
  return shape;
}

/// The size of the axis with this name in any of the inputs.
std::optional<int64_t> size_named(const MethodMeta& meta, std::span<const Tensor> inputs,
                                  const std::string& name) {
  for (size_t i = 0; i < inputs.size() && !name.empty(); ++i) {
    const auto& declared = meta.inputs()[i].shape;
    if (!declared || declared->size() != inputs[i].shape().size()) continue;
    const auto found = std::ranges::find(*declared, name, &Dimension::name);
    if (found != declared->end()) return inputs[i].shape()[found - declared->begin()];
  }
  return std::nullopt;
}

}  // namespace

SessionForm::SessionForm(std::shared_ptr<MethodState> method, const SessionSettings& settings)
    : method_(std::move(method)), history_(settings.history), sizes_(settings.sizes) {
  read_settings(settings);
  make_routines(find_kinds(true));
  if (routine_ != nullptr) return;
  // A program's stored blobs fit no other graph.
  find_kinds(false);
  probe_ = nullptr;
  routine_ = &method_->planner().method();
}

void SessionForm::read_settings(const SessionSettings& settings) {
  const MethodMeta& whole = method_->meta();
  for (const auto& [output, input] : settings.carry) {
    const Carried state{index_named(whole.outputs(), output, "output"),
                        index_named(whole.inputs(), input, "input")};
    if (std::ranges::count(carried_, state.input, &Carried::input) > 0) {
      raise(ErrorCode::InvalidArgument, "two outputs are carried to input {}", in_quotes(input));
    }
    const TensorInfo& from = whole.outputs()[state.output];
    const TensorInfo& to = whole.inputs()[state.input];
    const auto may_match = [](const Dimension& a, const Dimension& b) {
      return a.size < 0 || b.size < 0 || a.size == b.size;
    };
    if ((from.dtype != to.dtype && from.dtype != DType::Undefined &&
         to.dtype != DType::Undefined) ||
        (from.shape && to.shape && !std::ranges::equal(*from.shape, *to.shape, may_match))) {
      raise(ErrorCode::InvalidArgument, "output {} is {}, and cannot become input {}, which is {}",
            in_quotes(output), declared_text(whole, from), in_quotes(input),
            declared_text(whole, to));
    }
    carried_.push_back(state);
  }

  MethodMeta::Details details{.contents = {}, .initializers = {}, .metadata = whole.metadata()};
  const auto not_carried = [&](const std::vector<TensorInfo>& infos, size_t Carried::* index,
                               std::vector<size_t>& places) {
    std::vector<TensorInfo> kept;
    for (size_t i = 0; i < infos.size(); ++i) {
      if (std::ranges::count(carried_, i, index) > 0) continue;
      places.push_back(i);
      kept.push_back(infos[i]);
      details.contents.emplace(infos[i].name, whole.content_of(infos[i].name));
    }
    return kept;
  };
  std::vector<TensorInfo> inputs = not_carried(whole.inputs(), &Carried::input, given_);
  std::vector<TensorInfo> outputs = not_carried(whole.outputs(), &Carried::output, returned_);
  for (const std::string& name : settings.last_position) {
    if (settings.carry.contains(name)) {
      raise(ErrorCode::InvalidArgument, "output {} is carried, and so is needed whole",
            in_quotes(name));
    }
    const size_t index = index_named(outputs, name, "output");
    if (!outputs[index].shape || outputs[index].shape->size() != 3) {
      raise(ErrorCode::InvalidArgument,
            "output {} is {}, and has no last position: that needs [batch, positions, n]",
            in_quotes(name), declared_text(whole, outputs[index]));
    }
    (*outputs[index].shape)[1] = {1};
    last_position_.push_back(returned_[index]);
  }
  meta_ = {whole.name(), std::move(inputs), std::move(outputs), whole.backends(),
           std::move(details)};
}

std::vector<size_t> SessionForm::find_kinds(bool with_caches) {
  const Graph& graph = *method_->planner().method().graph;
  const std::vector<int32_t> readers = reader_counts(graph);
  std::vector<size_t> cache_nodes;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    std::vector<Carried*> caches;
    for (Carried& state : carried_) {
      const ValueId past = graph.inputs[state.input];
      const ValueId present = graph.outputs[state.output];
      if (std::ranges::count(node.outputs, present) == 0) continue;
      state = {state.output, state.input};
      if (is_grouped_attention(node) && links(node, Gqa::kPastKey, 1, past, present)) {
        state.axis = 2;
        state.heads = node.get_int("kv_num_heads");
        if (node.get_int("sliding_window_cache") != 0) {
          state.first_size = node.get_int("local_window_size");
        }
        if (readers[past] == 1 && readers[present] == 1) caches.push_back(&state);
      } else {
        state.axis = appended_axis(node, past, present);
        if (state.axis && has_plain_elements(graph.value(past).dtype)) {
          state.kind = Carried::Kind::Appended;
        }
      }
    }
    // One probe serves them all, so they must have the same lengths.
    const Node& first = cache_nodes.empty() ? node : graph.nodes[cache_nodes[0]];
    if (!with_caches || caches.size() != 2 || node.input(Gqa::kCounts) != kNone ||
        node.input(Gqa::kLasts) != first.input(Gqa::kLasts) ||
        node.input(Gqa::kTotalLength) != first.input(Gqa::kTotalLength)) {
      continue;
    }
    for (Carried* state : caches) {
      state->kind = Carried::Kind::Cache;
      state->first_size = 0;
    }
    cache_nodes.push_back(n);
  }
  return cache_nodes;
}

void SessionForm::make_routines(const std::vector<size_t>& cache_nodes) {
  Planner& planner = method_->planner();
  const Graph& whole = *planner.method().graph;
  if (!cache_nodes.empty()) {
    const Node& node = whole.nodes[cache_nodes[0]];
    const bool is_packed = node.input(Gqa::kKey) == kNone;
    query_heads_ = node.get_int("num_heads") + (is_packed ? 2 * node.get_int("kv_num_heads") : 0);
    probe_ =
        planner.variant(Hasher().add("lengths").add(cache_nodes[0]).digest(), [&](Graph& graph) {
          graph.outputs = {node.input(Gqa::kLasts), node.input(Gqa::kTotalLength),
                           add_shape_of(graph, node.input(Gqa::kQuery)),
                           add_shape_of(graph, node.input(is_packed ? Gqa::kQuery : Gqa::kKey))};
        });
    if (probe_ == nullptr) return;
  }

  // A cache that keeps every row can grow in place and be rewound. The window still limits what
  // attention sees.
  std::vector<size_t> sliding = cache_nodes;
  std::erase_if(sliding,
                [&](size_t n) { return whole.nodes[n].get_int("sliding_window_cache") == 0; });
  if (sliding.empty() && last_position_.empty()) {
    routine_ = &planner.method();
    return;
  }
  const Digest key = Hasher().add("session").add_all(sliding).add_all(last_position_).digest();
  routine_ = planner.variant(key, [&](Graph& graph) {
    for (const size_t n : sliding) graph.nodes[n].set(int_attribute("sliding_window_cache", 0));
    for (const size_t output : last_position_) keep_last_position(graph, output);
  });
}

CacheStep SessionForm::cache_step(std::span<const Tensor> inputs, const RunOptions& options) const {
  const std::vector<Tensor> found = method_->run_for_session({*probe_, {}}, inputs, options);
  const auto lasts = found[0].elements<int32_t>();
  const auto total = found[1].elements<int32_t>();
  const auto query = found[2].elements<int64_t>();
  const auto key = found[3].elements<int64_t>();
  if (total.size() != 1 || query.size() != 3 || key.size() != 3 || query_heads_ < 1 ||
      std::ssize(lasts) != query[0]) {
    raise(ErrorCode::InvalidArgument,
          "GroupQueryAttention gets a query of shape {} and lengths of shape {}; expected [batch, "
          "tokens, n] and [batch], as int32",
          shape_text(query), shape_text(found[0].shape()));
  }
  CacheStep step{{}, {}, total[0], query[2] / query_heads_};
  for (const int64_t last : lasts) {
    step.lengths.push_back(std::max<int64_t>(last + 1, 0));
    step.firsts.push_back(std::max<int64_t>(last + 1 - key[1], 0));
  }
  return step;
}

Tensor SessionForm::first_value(const Carried& state, std::span<const Tensor> inputs) const {
  const MethodMeta& whole = method_->meta();
  const TensorInfo& info = whole.inputs()[state.input];
  const auto& after = whole.outputs()[state.output].shape;
  const auto refuse = [&] {
    raise(ErrorCode::InvalidArgument,
          "the session cannot tell the first value of input {} ({}); give it to the first run, "
          "or name its axes in `sizes`",
          in_quotes(info.name), declared_text(whole, info));
  };
  if (whole.content_of(info.name).optional) return Tensor::none();
  if (!info.shape || info.dtype == DType::Undefined || is_container(info.dtype)) refuse();
  const auto has_axes = [&](size_t i) { return !inputs[i].shape().empty(); };
  const auto leading = std::ranges::find_if(given_, has_axes);
  const int64_t batch = leading == given_.end() ? 1 : inputs[*leading].shape()[0];

  const int64_t rank = std::ssize(*info.shape);
  Shape shape;
  for (const Dimension& dim : *info.shape) {
    const int64_t axis = std::ssize(shape);
    const std::optional<int64_t> named = size_named(whole, inputs, dim.name);
    if (dim.size >= 0) {
      shape.push_back(dim.size);
    } else if (sizes_.contains(dim.name)) {
      shape.push_back(sizes_.at(dim.name));
    } else if (state.axis && (*state.axis == axis || *state.axis + rank == axis)) {
      shape.push_back(state.first_size);
    } else if (named || dim.name.empty() || axis == 0) {
      shape.push_back(named.value_or(batch));
    } else if (state.kind == Carried::Kind::Cache || (after && (*after)[axis].name != dim.name)) {
      shape.push_back(0);
    } else {
      refuse();
    }
  }
  return zeros(info.dtype, std::move(shape));
}

}  // namespace tenon
