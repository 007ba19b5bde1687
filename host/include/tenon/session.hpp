// A method with state, for streams: speech, video, or a language model's tokens.
#pragma once

#include <tenon/method.hpp>

namespace tenon {

struct SessionSettings {
  /// For each output that is state, the input that it becomes in the next run.
  std::map<std::string, std::string> carry;
  /// Outputs of shape [batch, positions, n], such as logits, that are wanted for the last position
  /// alone. The layer that makes one is then computed for no other.
  std::vector<std::string> last_position = {};
  /// How many runs rewind() can undo. Fewer if their states together pass 32 MiB.
  size_t history = 256;
  /// For the first state: the sizes of its named axes that no input has.
  std::map<std::string, int64_t> sizes = {};
};

class SessionState;

/// A handle: copies share one session, whose calls take turns. Different sessions of a method run
/// at once, and share its weights. A call that fails or is stopped leaves the state as it was.
class TENON_API Session {
 public:
  /// The method's, less the inputs and outputs that are carried.
  const MethodMeta& meta() const;
  /// The whole method's.
  const MethodMeta& method_meta() const;

  /// Inputs and outputs are in the order of meta(). State starts as zeros, or empty if it grows.
  Result<std::vector<Tensor>> run(std::span<const Tensor> inputs,
                                  const RunOptions& options = {}) const;
  /// A carried input that is named here replaces the state, and ends the history.
  Result<std::vector<Tensor>> run(const NamedTensors& inputs, const RunOptions& options = {}) const;

  /// A copy of the state, by the inputs' names. Empty before the first run.
  Result<NamedTensors> state() const;
  /// The positions that its key-value caches, or other state that grows, hold.
  int64_t length() const;
  /// The carried inputs that are key-value caches with room to grow in place.
  std::vector<std::string> caches() const;

  /// Forgets the state and the history.
  void reset() const;
  /// Undoes the last runs.
  Status rewind(size_t runs = 1) const;
  /// Keeps the first `length` positions, and ends the history. All of the state must be of the kind
  /// that grows.
  Status truncate(int64_t length) const;
  /// A session that goes on from the same state and history, on its own.
  Result<Session> clone() const;

 private:
  friend struct Access;
  explicit Session(std::shared_ptr<SessionState> state) : state_(std::move(state)) {}

  std::shared_ptr<SessionState> state_;
};

}  // namespace tenon
