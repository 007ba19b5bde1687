// What operators use to turn a region into a Program.
#pragma once

#include <initializer_list>

#include "engine/program.hpp"

namespace tenon::onednn {

using plugin::Node;
using plugin::Value;

class Builder {
 public:
  Builder(const plugin::BackendInitContext& context, const Kernels& kernels);

  const Kernels& kernels() const { return kernels_; }
  /// The threads to pack weights on, and to cut the work for.
  const Team& team() const { return team_; }
  bool allows_bfloat16() const { return bfloat16_; }
  bool allows_winograd() const { return winograd_; }

  /// The nodes that read a value, once for each time that they do.
  plugin::Span<int32_t> readers(Value value) const;
  Node node(int32_t index) const { return graph_.nodes()[index]; }
  bool is_output(Value value) const { return output_index_[value.index()] >= 0; }
  /// False unless one node reads the value, once, and it stays in the region.
  Node only_reader(Value value) const;

  /// Starts on a node. False if an earlier one has absorbed it.
  bool begin(Node node);
  void absorb(Node node) { absorbed_[node.index()] = true; }
  bool is_absorbed(Node node) const { return absorbed_[node.index()]; }

  /// Whether the steps so far have computed it.
  bool is_ready(Value value) const;
  const View& view(Value value);
  /// Call this after emitting the steps that write the view.
  void define(Value value, View view);

  View allocate(Dims dims);
  /// With its axes in this order in memory.
  View allocate(const Dims& dims, const Dims& order);
  /// A scalar that lives as long as the program.
  View scalar(float value);
  View constant(const void* data, Dims dims);

  /// Each of these copies the elements only if it has to.
  View row_major(const View& view);
  View reshaped(const View& view, const Dims& dims);
  Matrix matrix(const View& view, size_t columns);
  /// An [N, C, ...] value as a row-major [N, ..., C].
  View channels_last(Value value);

  /// `places` are all that the step reads or writes, and `workspace` is in floats for each worker.
  void emit(const char* kind, std::initializer_list<Place> places, size_t workspace,
            std::function<void(const Run&)> run);
  /// Counts memory that a step holds.
  void keep(size_t bytes) { other_bytes_ += bytes; }

  /// An entry of the constant store.
  const float* stored(const std::string& layout, const std::vector<Value>& sources, size_t floats,
                      const std::function<void(float*)>& fill) const;

  std::unique_ptr<plugin::Delegate> finish();

 private:
  Place add_buffer(const Buffer& buffer);

  const plugin::BackendInitContext& context_;
  plugin::Graph graph_;
  const Kernels& kernels_;
  Team team_;
  bool bfloat16_;
  bool winograd_;

  /// The readers of value i are readers_[first_reader_[i], first_reader_[i + 1]).
  std::vector<int32_t> readers_;
  std::vector<size_t> first_reader_;
  std::vector<int> output_index_;
  std::vector<View> views_;
  std::vector<bool> absorbed_;
  std::string_view current_node_;

  std::vector<Step> steps_;
  std::vector<Buffer> buffers_;
  size_t workspace_ = 0;
  size_t other_bytes_ = 0;
};

inline Dims dims_of(Value value) { return value.shape().to_vector(); }

}  // namespace tenon::onednn
