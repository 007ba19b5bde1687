// Runs several requests as one, joined along the first axis.
#pragma once

#include <atomic>
#include <mutex>
#include <tenon/deployment.hpp>
#include <tenon/method.hpp>

#include "server/log.hpp"

namespace tenon::server {

using Outputs = Result<std::vector<Tensor>>;

/// What one request asks of a method.
struct Call {
  std::vector<Tensor> inputs;
  RunOptions options;
};

/// One version of a model, and how its requests may be joined. Safe to use from any thread.
///
/// Nothing in a model says that its rows are independent. So some batches are checked against their
/// requests run alone, and one that differs switches batching off for this version.
class Batcher {
 public:
  /// `log` must outlive it.
  Batcher(std::string model, Method method, std::optional<Batching> settings, const Log& log);

  const Method& method() const { return method_; }
  /// Nothing if batching was not asked for, or is off.
  std::optional<Batching> settings() const { return is_on_ ? settings_ : std::nullopt; }
  /// Empty unless it was asked for and is off.
  std::string why_off() const;

  /// Equal for calls that can be joined. Empty for one that must run alone.
  std::string key_of(const Call& call) const;
  /// For calls of one key, in one run. Empty if each must run alone after all.
  std::vector<Outputs> run_together(std::span<const Call* const> calls);

 private:
  std::vector<std::vector<Tensor>> split(std::span<const Tensor> outputs,
                                         std::span<const Call* const> calls);
  bool passes_check(std::span<const Call* const> calls,
                    const std::vector<std::vector<Tensor>>& answers, const RunOptions& options);
  void switch_off(const std::string& why);

  std::string model_;
  Method method_;
  std::optional<Batching> settings_;
  const Log& log_;
  std::atomic<bool> is_on_;
  /// The batches of equal requests, and of unequal ones, that have passed or needed no check.
  std::atomic<uint64_t> equal_batches_ = 0;
  std::atomic<uint64_t> unequal_batches_ = 0;
  mutable std::mutex mutex_;
  std::string why_off_;
};

/// The length of the first axis, for a call that has a key.
inline int64_t rows_of(const Call& call) { return call.inputs[0].shape()[0]; }

}  // namespace tenon::server
