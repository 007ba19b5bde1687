// A backend as the rest of the host sees it, whether it runs in this process or in a worker.
// Errors carry the plugin's own message, made printable; the caller adds backend and region.
#pragma once

#include <tenon/plugin_abi.h>

#include <functional>
#include <tenon/dtype.hpp>

#include "bridge/option_view.hpp"
#include "services/constant_store.hpp"

namespace tenon {

struct RestartCount;
struct Services;
class SharedBlock;

struct PatternSpec {
  std::string name;
  std::string expression;
  std::vector<DType> dtypes = {};
  int64_t priority = 0;
  double tolerance = 0;
};

/// What `describe` and `patterns` said.
struct BackendTraits {
  std::string description;
  std::string fingerprint;
  bool dynamic_shapes = false;
  bool reentrant = false;
  uint64_t max_delegates = 0;
  /// Whether the plugin has these two optional calls.
  bool compiles = false;
  bool judges_blobs = false;
  std::vector<PatternSpec> patterns;
  /// Implies `dynamic_shapes`.
  bool check_ignores_shapes = false;
  bool in_place = false;
  /// Whether the plugin has `choose`.
  bool chooses = false;
  bool takes_strings = false;
  bool device_memory = false;
  bool only_when_named = false;
  bool declines_shapes = false;
  bool wide_float16 = false;
};

struct OpenRequest {
  std::string backend_id;
  std::string folder;
  /// The open stage's.
  OptionViewPtr options;
  std::shared_ptr<Services> services;
  bool compile_only = false;
};

/// Empty for yes, else the reason for no.
using Refusal = std::optional<std::string>;

/// A plugin is shown only the kinds of value that it has asked for.
Refusal unknown_kind_in(const TenonGraph& graph, bool takes_strings);

struct Blob {
  /// Aligned to kAlignment.
  SharedBytes bytes;
  std::string tag;
};

struct InitRequest {
  /// Keeps the graph and its constants alive.
  std::shared_ptr<const TenonGraph> graph;
  OptionViewPtr options;
  std::string model_name = {};
  std::string method_name = {};
  std::optional<Blob> blob = {};
  size_t threads = 1;
  /// May offer a constant-store entry that a program saved, which spares filling it.
  std::function<std::optional<SharedBytes>(const Digest& key)> find_saved = {};
  /// May be told the constants from which an entry was just filled.
  std::function<void(std::span<const uint64_t> ids)> on_filled = {};
};

/// What a backend may ask for during one execute.
class RunMemory {
 public:
  /// From any thread.
  virtual bool should_stop() const { return false; }
  /// The block that holds a tensor's bytes, if a worker can map them and needs no copy.
  virtual const SharedBlock* block_of(const void* /*data*/) const { return nullptr; }
  /// These throw on failure.
  virtual void* scratch(size_t size) = 0;
  virtual void* allocate_output(size_t index, DType dtype, std::span<const int64_t> dims) = 0;

 protected:
  ~RunMemory() = default;
};

struct ExecuteRequest {
  std::span<const TenonTensor> inputs;
  std::span<const TenonTensor> outputs;
  const TenonGraph& graph;
  uint64_t shape_id;
  const OptionView& options;
  size_t threads;
  RunMemory& memory;
};

/// Keeps its backend open.
class Delegate {
 public:
  Delegate() = default;
  Delegate(const Delegate&) = delete;
  Delegate& operator=(const Delegate&) = delete;
  virtual ~Delegate() = default;

  /// BackendLost or TimedOut, with Backend::usable() then false, means that the run may be done
  /// again elsewhere.
  virtual Status execute(const ExecuteRequest& request) = 0;
  /// Outside the constant store.
  virtual size_t kept_bytes() const = 0;
  /// The constant-store entries that it holds.
  virtual std::vector<StoredConstantPtr> stored_constants() const = 0;
};

/// One opened device. Safe to call from any thread.
class Backend : public std::enable_shared_from_this<Backend> {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual const BackendTraits& traits() const = 0;
  virtual bool is_isolated() const { return false; }
  /// False once its device is lost, and while its worker waits to restart. Cheap: each run asks.
  virtual bool usable() const = 0;
  /// How often it has been lost so far.
  virtual uint64_t losses() const { return usable() ? 0 : 1; }
  virtual std::string why_unusable() const { return "its device was lost"; }
  /// Null unless it has a worker.
  virtual std::shared_ptr<const RestartCount> restart_count() const { return nullptr; }

  /// A check that fails is a refusal too.
  virtual Refusal check(const TenonGraph& match, const OptionView& options) = 0;
  /// Only if traits().chooses, and for a graph with no unknown kind. One for each match.
  virtual std::vector<Refusal> choose(const TenonGraph& offered, const OptionView& options) = 0;
  /// Only if traits().compiles.
  virtual Result<Blob> compile(const TenonGraph& region, const OptionView& options) = 0;
  /// Only if traits().judges_blobs.
  virtual Refusal accepts_blob(const std::string& tag) = 0;
  virtual Result<std::unique_ptr<Delegate>> init(const InitRequest& request) = 0;

  /// Whether values can stay on its device. A worker's cannot, since they would end with it.
  bool holds_values() const { return traits().device_memory && !is_isolated(); }
  /// Only if holds_values(), and through device_memory.hpp.
  virtual Result<TenonBuffer*> allocate(size_t /*size*/) {
    return Error{ErrorCode::Unsupported, "it has no device memory"};
  }
  virtual void free(TenonBuffer* /*buffer*/) noexcept {}
  virtual Status copy(const TenonCopy& /*copy*/) {
    return Error{ErrorCode::Unsupported, "it has no device memory"};
  }
};

}  // namespace tenon
