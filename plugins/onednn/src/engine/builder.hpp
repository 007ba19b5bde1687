// What operators use to turn a region, at one shape, into a Program.
#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include "engine/journal.hpp"

namespace tenon::onednn {

/// A value may be held in another type than the graph gives it: arithmetic is done in float32, and
/// its result is rounded only where it leaves the region. A dequantised value may still be bytes.
class Builder {
 public:
  /// `team` packs any weights that the store lacks.
  Builder(const Region& region, plugin::Graph graph, plugin::ConstantStore store, const Team& team);

  const Region& region() const { return region_; }
  const Region::Settings& settings() const { return region_.settings(); }
  const Kernels& kernels() const { return region_.kernels(); }
  const Team& team() const { return team_; }
  /// How many threads to cut a step of this many multiplications for.
  size_t threads_for(size_t work) const;

  Node node(int32_t index) const { return {graph_.raw(), index}; }
  bool is_output(Value value) const { return region_.output_index(value) >= 0; }
  /// False unless one node reads the value, once, and it stays in the region.
  Node only_reader(Value value) const;

  using Lower = std::function<void(Builder&, Node)>;
  /// A builder does one of these, once. The first calls `lower` for each node that no earlier one
  /// has absorbed, and gives the journal of that, which holds the program.
  std::shared_ptr<const Journal> lower_all(const Lower& lower);
  /// Lowers only what differs from the base's shape. False if that is most, or does not fit in.
  bool lower_changes(const std::shared_ptr<const Journal>& base, const Lower& lower);
  /// After lower_changes().
  Program finish();

  void absorb(Node node) {
    if (std::exchange(journal_->group_of[node.index()], group_) != group_) ++absorbed_count_;
  }
  bool is_absorbed(Node node) const { return journal_->group_of[node.index()] >= 0; }

  /// Whether its elements are known now and are the same at every shape, so that it can be packed.
  bool is_weights(Value value) const {
    return is_fixed(value) || (value && region_.dequantizer(value));
  }
  /// The elements of such a value, for as long as the delegate lives. Null for an omitted one.
  const float* floats(Value weights);

  /// Whether the steps so far have computed it.
  bool is_ready(Value value) const;
  /// In whatever type it is held.
  const View& held(Value value);
  /// In float32.
  View view(Value value);
  /// In the type that the graph gives it.
  View exact(Value value);
  /// Call this after emitting the steps that write the view.
  void define(Value value, const View& view);

  View allocate(const Dims& dims, DType dtype = DType::Float32);
  /// With its axes in this order in memory.
  View allocate(const Dims& dims, const Dims& order, DType dtype = DType::Float32);
  /// The same with the type and the coding of another place.
  View allocate_like(Place place, const Dims& dims, const Dims& order);
  /// A scalar that lives as long as the program.
  View scalar(float value);
  Place byte(float value);
  View constant(const void* data, const Dims& dims, DType dtype = DType::Float32);

  /// Each of these copies the elements only if it has to.
  View row_major(const View& view);
  View reshaped(const View& view, const Dims& dims);
  Matrix matrix(const View& view, size_t columns);
  /// An [N, C, ...] value as a row-major [N, ..., C].
  View channels_last(Value value);
  /// Row-major, and with room after it for kernels of bytes to read.
  View with_slack(const View& view);
  /// Makes that room after the place's buffer. False if the buffer is not the arena's.
  bool give_slack(Place place);

  /// `places` are all that the step reads or writes, and `workspace` is in bytes for each worker.
  /// The closure must hold no Node or Value, since their graph ends with this call of the backend.
  template <class Closure>
  void emit(const char* kind, std::initializer_list<Place> places, size_t workspace,
            const Closure& closure) {
    for (const Place place : places) use(place);
    workspace_ = std::max(workspace_, workspace);
    const auto call = [](const void* erased, const Run& run) {
      (*static_cast<const Closure*>(erased))(run);
    };
    add_step({kind, current_node_, false, call, new (table<Closure>(1)) Closure(closure)});
  }
  /// Adds a place to those of the next step.
  void use(Place place);

  /// Uninitialised memory that lives as long as the program.
  template <class T>
  T* table(size_t count) {
    static_assert(std::is_trivially_destructible_v<T>, "give it to own()");
    program_.kept_bytes += count * sizeof(T);
    return static_cast<T*>(program_.memory->allocate(count * sizeof(T), alignof(T)));
  }
  void own(std::shared_ptr<const void> object, size_t bytes);

  /// An entry of the constant store, which `fill(T*)` makes from zeros. The sources are weights,
  /// and all but the first may be omitted.
  template <class T, class Fill>
  const T* stored(const Layout& layout, const Sources& sources, size_t count, const Fill& fill) {
    const void* bytes = region_.find_stored(layout, sources);
    if (bytes == nullptr) {
      bytes = ask_store(layout, sources, count * sizeof(T),
                        [&](void* zeros) { fill(static_cast<T*>(zeros)); });
    }
    return static_cast<const T*>(bytes);
  }

 private:
  void add_step(const Step& step);
  Place add_buffer(const Buffer& buffer, DType dtype);
  const View& hold(Value value, const View& view);
  bool holds_alike(plugin::Span<Journal::Hold> before, const std::vector<bool>& changed) const;
  const void* ask_store(const Layout& layout, const Sources& sources, size_t bytes,
                        const std::function<void(void*)>& fill) const;

  const Region& region_;
  plugin::Graph graph_;
  plugin::ConstantStore store_;
  Team team_;

  std::shared_ptr<Journal> journal_;
  /// For each value, or null. The views never move.
  std::vector<const View*> views_;
  int32_t group_ = 0;
  uint32_t absorbed_count_ = 0;
  size_t next_step_ = 0;
  /// The buffers that the group had at the base's shape, and has not yet taken again.
  size_t next_buffer_ = 0;
  size_t end_buffer_ = 0;
  int32_t current_node_ = 0;
  size_t workspace_ = 0;
  Program program_;
};

inline Dims dims_of(Value value) { return {value.shape().begin(), value.shape().end()}; }

}  // namespace tenon::onednn
