// What is known about a region at every shape. It is worked out once, and any thread may read it.
#pragma once

#include <atomic>
#include <optional>
#include <tenon/plugin.hpp>
#include <vector>

#include "engine/view.hpp"
#include "kernels/kernels.hpp"

namespace tenon::onednn {

using plugin::Node;
using plugin::Value;

/// Whether it is a constant, and the same one at every shape.
inline bool is_fixed(Value value) { return value.is_constant() && !value.is_per_shape(); }
/// Whether the node dequantises fixed constants, so that its output can be packed as they could.
bool dequantizes_weights(Node node);
/// Empty unless the node is a function of its first input alone.
std::optional<Activation> activation_of(Node node);

/// Names all, but its sources, that the bytes of a stored entry depend on.
struct Layout {
  /// A literal.
  const char* name;
  InlineList<int64_t, 16> numbers = {};
};
using Sources = InlineList<Value, 4>;

class Region {
 public:
  /// The convolutions that go to oneDNN, where it can run them.
  enum class Primitives { None, ForDirect, All };

  struct Settings {
    /// The threads to cut the work for.
    size_t threads = 1;
    bool bfloat16 = false;
    bool winograd = true;
    /// Whether QDQ layers run on bytes. Some CPUs are quicker in floats.
    bool integers = false;
    Primitives primitives = Primitives::None;
  };

  /// `graph` is init's.
  Region(plugin::Graph graph, const Kernels& kernels, const Settings& settings);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  /// Its constants live as long as the delegate, as those of another shape's graph may not.
  plugin::Graph graph() const { return graph_; }
  const Kernels& kernels() const { return kernels_; }
  const Settings& settings() const { return settings_; }

  /// The nodes that read a value, once for each time that they do.
  plugin::Span<int32_t> readers(Value value) const {
    const size_t first = first_reader_[value.index()];
    return {readers_.data() + first, first_reader_[value.index() + 1] - first};
  }
  /// -1 for a value that stays in the region.
  int output_index(Value value) const { return output_index_[value.index()]; }
  /// -1 for a constant or an input.
  int32_t producer(Value value) const { return producer_[value.index()]; }
  /// The node for which dequantizes_weights() holds and that gives this value, if there is one.
  Node dequantizer(Value value) const { return {graph_.raw(), dequantizer_[value.index()]}; }
  const std::optional<Activation>& activation(Node node) const {
    return activations_[node.index()];
  }

  /// The store's entries that any shape has asked for. Null for another.
  const void* find_stored(const Layout& layout, const Sources& sources) const;
  void remember_stored(const Layout& layout, const Sources& sources, const void* bytes) const;

 private:
  struct Stored {
    Layout layout;
    InlineList<int32_t, 4> sources;
    const void* bytes;
    Stored* next;
  };

  plugin::Graph graph_;
  const Kernels& kernels_;
  Settings settings_;
  /// The readers of value i are readers_[first_reader_[i], first_reader_[i + 1]).
  std::vector<int32_t> readers_;
  std::vector<size_t> first_reader_;
  std::vector<int> output_index_;
  std::vector<int32_t> producer_;
  std::vector<int32_t> dequantizer_;
  std::vector<std::optional<Activation>> activations_;
  /// For each value, a list of the entries whose first source it is. Lists only grow.
  mutable std::vector<std::atomic<Stored*>> stored_;
};

}  // namespace tenon::onednn
