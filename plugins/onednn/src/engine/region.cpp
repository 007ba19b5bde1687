#include "engine/region.hpp"

#include <algorithm>
#include <memory>
#include <numeric>

namespace tenon::onednn {
namespace {

InlineList<int32_t, 4> indices_of(const Sources& sources) {
  InlineList<int32_t, 4> indices;
  for (const Value source : sources) indices.push_back(source.index());
  return indices;
}

}  // namespace

bool dequantizes_weights(Node node) {
  return node.op() == "DequantizeLinear" && is_fixed(node.input(0)) && is_fixed(node.input(1)) &&
         (!node.input(2) || is_fixed(node.input(2)));
}

std::optional<Activation> activation_of(Node node) {
  const std::optional<kit::Activation> found = kit::activation_of(node);
  if (!found) return std::nullopt;
  Activation activation = {found->function, found->alpha, found->beta};
  if (node.op() != "Clip") return activation;
  for (const Value limit : {node.input(1), node.input(2)}) {
    if (limit && !is_fixed(limit)) return std::nullopt;
  }
  // An omitted limit is the type's largest number, but a float16 may be held as a float32.
  if (node.input(0).dtype() != DType::BFloat16) return activation;
  constexpr float kLargest = 0x1.FEp127F;
  if (!node.input(1)) activation.alpha = -kLargest;
  if (!node.input(2)) activation.beta = kLargest;
  return activation;
}

Region::Region(plugin::Graph graph, const Kernels& kernels, const Settings& settings)
    : graph_(graph),
      kernels_(kernels),
      settings_(settings),
      first_reader_(graph.values().size() + 1),
      output_index_(graph.values().size(), -1),
      producer_(graph.values().size(), -1),
      dequantizer_(graph.values().size(), -1),
      activations_(graph.nodes().size()),
      stored_(graph.values().size()) {
  const auto nodes = graph.nodes();
  for (const Node node : nodes) {
    for (const Value input : node.inputs()) {
      if (input) ++first_reader_[input.index()];
    }
    for (const Value output : node.outputs()) {
      if (output) producer_[output.index()] = node.index();
    }
    activations_[node.index()] = activation_of(node);
    if (dequantizes_weights(node)) dequantizer_[node.output().index()] = node.index();
  }
  std::partial_sum(first_reader_.begin(), first_reader_.end(), first_reader_.begin());
  readers_.resize(first_reader_.back());
  for (size_t i = nodes.size(); i-- > 0;) {
    for (const Value input : nodes[i].inputs()) {
      if (input) readers_[--first_reader_[input.index()]] = static_cast<int32_t>(i);
    }
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    output_index_[graph.outputs()[i].index()] = static_cast<int>(i);
  }
}

Region::~Region() {
  for (const std::atomic<Stored*>& first : stored_) {
    std::unique_ptr<Stored> entry(first.load());
    while (entry) entry.reset(entry->next);
  }
}

const void* Region::find_stored(const Layout& layout, const Sources& sources) const {
  const auto indices = indices_of(sources);
  for (const Stored* entry = stored_[indices[0]]; entry != nullptr; entry = entry->next) {
    if (entry->layout.name == layout.name && entry->layout.numbers == layout.numbers &&
        entry->sources == indices) {
      return entry->bytes;
    }
  }
  return nullptr;
}

void Region::remember_stored(const Layout& layout, const Sources& sources,
                             const void* bytes) const {
  std::atomic<Stored*>& first = stored_[sources[0].index()];
  Stored* entry =
      std::make_unique<Stored>(Stored{layout, indices_of(sources), bytes, first}).release();
  while (!first.compare_exchange_weak(entry->next, entry)) continue;
}

}  // namespace tenon::onednn
