// What a Session holds: the state, and enough of the earlier ones to go back.
#pragma once

#include <deque>

#include "session/session_form.hpp"
#include "session/state_memory.hpp"

namespace tenon {

/// Safe to use from any thread. Every function throws on failure, and then changes nothing.
class SessionState {
 public:
  explicit SessionState(std::shared_ptr<const SessionForm> form);

  const SessionForm& form() const { return *form_; }
  /// `inputs` are all of the method's; a carried one is default-constructed unless it is given.
  std::vector<Tensor> run(std::vector<Tensor> inputs, const RunOptions& options);
  NamedTensors values();
  int64_t length();
  void reset();
  void rewind(size_t runs);
  void truncate(int64_t length);
  std::shared_ptr<SessionState> clone();

 private:
  /// What the caches hold. Their tensors have more rows, whose contents do not count.
  struct Filled {
    std::vector<int64_t> lengths;
    /// As a run without a session would have returned them.
    int64_t rows = 0;
  };
  struct State {
    /// One for each of the form's carried(), or none before the first run.
    std::vector<Tensor> values;
    Filled filled;
  };
  /// The state before a run. Of what grows it keeps only the size.
  struct Snapshot {
    std::vector<Tensor> replaced;
    std::vector<int64_t> appended;
    Filled filled;
    size_t bytes = 0;
  };

  /// Puts the given and the first values in `state`. True if any was given.
  bool take_given(std::span<const Tensor> inputs, State& state) const;
  void shape_empty_caches(const CacheStep& step, State& state) const;
  /// True if the run will write over rows that count; those are then a copy.
  bool make_room(const CacheStep& step, State& state);
  void move_caches(State& state, int64_t capacity);
  std::vector<Tensor> execute(std::span<const Tensor> inputs, const Filled& filled,
                              const RunOptions& options);
  /// Fails if the state is in memory that this process can no longer use.
  void require_state() const;
  Snapshot snapshot_of(const State& state) const;
  void remember(Snapshot snapshot);
  int64_t length_of(const State& state) const;

  std::shared_ptr<const SessionForm> form_;
  std::mutex mutex_;
  StateMemory memory_;
  State state_;
  std::deque<Snapshot> history_;
  /// What the last run wanted of shared memory for its outputs.
  size_t shared_bytes_ = 0;
};

}  // namespace tenon
