// What a session works out once about its method: how each part of the state changes, and the
// graphs to run.
#pragma once

#include <tenon/session.hpp>

#include "runtime/method_state.hpp"

namespace tenon {

struct Carried {
  enum class Kind : uint8_t {
    /// Each run makes it anew.
    Replaced,
    /// Each run adds to it along `axis`, so that its earlier values are its first parts.
    Appended,
    /// Only a GroupQueryAttention reads it, which takes any number of unused rows after the rest.
    Cache,
  };

  size_t output = 0;
  size_t input = 0;
  Kind kind = Kind::Replaced;
  /// The axis along which it grows, if any is known, and its size there at first.
  std::optional<int64_t> axis = {};
  int64_t first_size = 0;
  /// Of a cache.
  int64_t heads = 0;
};

/// How a run will extend the caches.
struct CacheStep {
  /// For each sequence, its length afterwards and the position of its first new row.
  std::vector<int64_t> lengths;
  std::vector<int64_t> firsts;
  /// The rows that the model asks a cache to have.
  int64_t rows = 0;
  int64_t head_size = 0;
};

/// Never changes. Every function throws on failure.
class SessionForm {
 public:
  SessionForm(std::shared_ptr<MethodState> method, const SessionSettings& settings);

  MethodState& method() const { return *method_; }
  const Routine& routine() const { return *routine_; }
  /// Without what is carried.
  const MethodMeta& meta() const { return meta_; }
  const std::vector<Carried>& carried() const { return carried_; }
  const std::string& name_of(const Carried& state) const {
    return method_->meta().inputs()[state.input].name;
  }
  /// Where meta()'s inputs and outputs are among the method's.
  const std::vector<size_t>& given() const { return given_; }
  const std::vector<size_t>& returned() const { return returned_; }
  const std::vector<size_t>& last_position() const { return last_position_; }
  size_t history() const { return history_; }
  bool has_caches() const { return probe_ != nullptr; }

  /// Runs the few nodes that give the lengths. `inputs` are all of the method's.
  CacheStep cache_step(std::span<const Tensor> inputs, const RunOptions& options) const;
  /// Zeros, in the shape that suits the given `inputs`. A cache has no rows, and no sizes yet.
  Tensor first_value(const Carried& state, std::span<const Tensor> inputs) const;

 private:
  void read_settings(const SessionSettings& settings);
  /// Returns the nodes whose caches are carried.
  std::vector<size_t> find_kinds(bool with_caches);
  void make_routines(const std::vector<size_t>& cache_nodes);

  std::shared_ptr<MethodState> method_;
  size_t history_;
  std::map<std::string, int64_t> sizes_;
  std::vector<Carried> carried_;
  std::vector<size_t> given_;
  std::vector<size_t> returned_;
  std::vector<size_t> last_position_;
  MethodMeta meta_;
  const Routine* routine_ = nullptr;
  const Routine* probe_ = nullptr;
  /// How many heads the probed node's first input holds.
  int64_t query_heads_ = 0;
};

}  // namespace tenon
