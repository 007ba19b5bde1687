#include "plan/constant_folder.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "plan/region_call.hpp"
#include "platform/files.hpp"
#include "platform/process_cache.hpp"

namespace tenon {
namespace {

Digest fold_key(const Graph& graph, const Node& node) {
  Hasher hasher;
  node.hash_operator(hasher);
  for (const ValueId id : node.inputs) hasher.add(id == kNone ? 0 : graph.value(id).constant->id);
  return hasher.add(node.outputs.size()).digest();
}

Digest output_key(const Digest& fold, size_t index) { return {fold.low + index, fold.high}; }

Graph alone(const Graph& graph, const Node& node) {
  Graph single;
  single.values.reserve(node.inputs.size() + node.outputs.size());
  Node& copy = single.nodes.emplace_back(node);
  for (auto* ids : {&copy.inputs, &copy.outputs}) {
    for (ValueId& id : *ids) id = id == kNone ? kNone : single.add_value(graph.value(id));
  }
  single.outputs = copy.outputs;
  std::erase(single.outputs, kNone);
  return single;
}

// A kernel keeps the constants of the graph that it was made for.
bool repeats_at_each_shape(const Graph& single) {
  constexpr size_t kMostKeptBytes = size_t{64} << 10U;
  const auto varies = [](const Value& value) { return value.constant && value.per_shape; };
  return std::ranges::any_of(single.values, varies) &&
         std::ranges::none_of(single.values, [&](const Value& value) {
           return varies(value) && value.constant->bytes.size() > kMostKeptBytes;
         });
}

// All that a check which ignores shapes may read.
Digest kernel_key(const Graph& single) {
  Hasher hasher;
  single.nodes[0].hash_operator(hasher);
  hasher.add_all(single.nodes[0].inputs).add_all(single.nodes[0].outputs);
  for (const Value& value : single.values) {
    hasher.add(value.dtype).add(value.shape ? std::ssize(*value.shape) : -1).add(value.is_static());
    hasher.add(value.shape && std::ranges::count(*value.shape, 0) != 0);
    hasher.add(value.constant && !value.per_shape ? value.constant->id : 0);
  }
  return hasher.digest();
}

bool is_finite(const Tensor& halves) {
  constexpr uint16_t kExponent = 0x7C00;
  return std::ranges::none_of(std::span(static_cast<const uint16_t*>(halves.data()), halves.size()),
                              [](uint16_t bits) { return (bits & kExponent) == kExponent; });
}

// In a run, such a value would stay in float32, where it may be finite.
bool overflows_float16(const Graph& single, const Tensor& result) {
  const auto is_finite_input = [](const Value& value) {
    return !value.constant || value.dtype != DType::Float16 || is_finite(value.constant->tensor());
  };
  const Node& node = single.nodes[0];
  return result.dtype() == DType::Float16 && node.input(0) != kNone &&
         single.value(node.inputs[0]).dtype == DType::Float16 && !only_moves_data(node) &&
         !is_finite(result) && std::ranges::all_of(single.values, is_finite_input);
}

size_t constant_bytes_in(const Graph& graph) {
  size_t bytes = 0;
  for (const Value& value : graph.values)
    bytes += value.constant ? value.constant->bytes.size() : 0;
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) bytes += constant_bytes_in(*attribute.graph);
    }
  }
  return bytes;
}

}  // namespace

ConstantFolder::ConstantFolder(const MethodBackends& backends, const Partitioner& partitioner,
                               const MethodSetup& setup)
    : partitioner_(partitioner), services_(setup.services), revision_(setup.rewrite_revision) {
  if (!backends.evaluator) return;
  factory_.emplace(*backends.evaluator, setup);
  Hasher hasher;
  hasher.add(backends.evaluator->build_id).add(revision_);
  for (const EffectiveOption& option : backends.evaluator->options) {
    hasher.add(option.key).add(option_text(option.value));
  }
  evaluator_id_ = hasher.digest();
}

void ConstantFolder::size_limit_for(const Graph& model) {
  constexpr size_t kFreeBytes = size_t{64} << 20U;
  constexpr size_t kGrowth = 8;  // 8-bit weights as floats, and a copy of them on the way
  // Only the first call sees the file's own weights; a later one sees what was folded too.
  if (limit_ == 0) limit_ = kFreeBytes + (kGrowth * constant_bytes_in(model));
}

const ConstantFolder::Kernel* ConstantFolder::kernel_for(const Graph& single) {
  const Digest key = kernel_key(single);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = kernels_.find(key); found != kernels_.end()) return &found->second;
  }
  std::optional<Match> match = partitioner_.match_for_evaluator(single);
  if (!match) return nullptr;
  const auto kept = std::make_shared<const std::pair<Graph, Match>>(single, *match);
  const auto region = std::make_shared<HeldView>();
  region->owner = kept;
  region->graph = &kept->first;
  region->view.assign(kept->first, kept->second);
  Kernel kernel{std::move(*match), factory_->new_pool(region).get()};
  const std::lock_guard lock(mutex_);
  return &kernels_.try_emplace(key, std::move(kernel)).first->second;
}

bool ConstantFolder::compute(const Graph& single, std::vector<Tensor>& values) {
  if (factory_->backend().instance->traits().check_ignores_shapes &&
      repeats_at_each_shape(single)) {
    const Kernel* kernel = kernel_for(single);
    if (kernel == nullptr) return false;
    GraphView view;
    view.assign(single, kernel->match);
    run_region(*kernel->pool, {single, view, next_shape_id()}, services_->threads, values);
    return true;
  }
  const std::optional<Match> match = partitioner_.match_for_evaluator(single);
  if (match) run_once(*factory_, services_->threads, single, {&*match, 1}, single.outputs, values);
  return match.has_value();
}

std::vector<ConstantPtr> ConstantFolder::fold(const Graph& graph, const Node& node) {
  if (!factory_) return {};
  const Digest key = fold_key(graph, node);
  std::vector<ConstantPtr> results(node.outputs.size());
  // Each placement, and each module of the model, folds the same weights and shares their memory.
  const Digest shared{key.low ^ evaluator_id_.low, key.high ^ evaluator_id_.high};
  bool known = true;
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] == kNone) continue;
    results[i] = ProcessCache<const Constant>::find(output_key(shared, i));
    known = known && results[i];
  }
  if (known) return results;

  // A language model's embedding is its last product's weights under another shape.
  if (const ConstantPtr& input = is_reshape(node) ? graph.value(node.inputs[0]).constant : nullptr;
      input && input->bytes.size() > kSmallConstantBytes && input->dtype != DType::String &&
      graph.value(node.outputs[0]).is_static()) {
    return {make_constant(input->dtype, *graph.value(node.outputs[0]).shape, input->bytes,
                          output_key(key, 0).low)};
  }

  const Graph single = alone(graph, node);
  std::vector<Tensor> values(single.values.size());
  try {
    if (!compute(single, values)) return {};
  } catch (const std::exception&) {
    throw Exception(at_place("folding " + node.label(), current_error()));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.outputs[i] == kNone) continue;
    const Tensor& tensor = values[single.nodes[0].outputs[i]];
    if (revision_ >= 2 && overflows_float16(single, tensor)) return {};
    const SharedBytes bytes{{static_cast<const std::byte*>(tensor.data()), tensor.byte_size()},
                            tensor.owner()};
    results[i] = ProcessCache<const Constant>::share(
        output_key(shared, i),
        make_constant(tensor.dtype(), tensor.shape(), bytes, output_key(key, i).low));
  }
  // A weight that was folded is seldom read again; a table that was only indexed is.
  for (const Value& value : single.values) {
    if (value.constant && results[0] && results[0]->bytes.size() >= value.constant->bytes.size()) {
      release_mapped_pages(value.constant->bytes);
    }
  }
  return results;
}

std::vector<ConstantPtr> Folding::evaluate(const Graph& graph, const Node& node) {
  std::vector<ConstantPtr> results = folder_.fold(graph, node);
  for (const ConstantPtr& result : results) {
    if (!result || result->bytes.size() <= kSmallConstantBytes) continue;
    Held& held = held_[result->id];
    bytes_ += result->bytes.size() - held.bytes;
    held = {result, result->bytes.size()};
  }
  return results;
}

bool Folding::has_room_for(size_t bytes) {
  const auto fits = [&] { return bytes_ + bytes <= folder_.limit(); };
  if (bytes <= kSmallConstantBytes || fits()) return true;
  std::erase_if(held_, [&](const auto& entry) {
    const bool has_died = entry.second.constant.expired();
    if (has_died) bytes_ -= entry.second.bytes;
    return has_died;
  });
  return fits();
}

}  // namespace tenon
