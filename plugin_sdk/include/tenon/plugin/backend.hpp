// The two classes that a plugin derives from. Any of their functions may throw.
#pragma once

#include <memory>
#include <string>
#include <tenon/plugin/context.hpp>
#include <vector>

namespace tenon::plugin {

/// See TenonPattern for the grammar and the fields.
struct Pattern {
  std::string name;
  std::string expression;
  std::vector<DType> dtypes = {};
  int64_t priority = 0;
  double tolerance = 0;
};

struct Description {
  std::string text;
  /// Differs whenever blobs or stored constants could.
  std::string fingerprint = {};
  /// One delegate serves every shape of its region: see ExecuteContext::graph().
  bool dynamic_shapes = false;
  /// One delegate may execute on several threads at once.
  bool reentrant = false;
  /// For one region, after which runs queue; 0 for no limit.
  uint64_t max_delegates = 0;
  /// With `dynamic_shapes`: see TENON_BACKEND_CHECK_IGNORES_SHAPES.
  bool check_ignores_shapes = false;
  /// It may be offered nodes with DType::String: see TENON_BACKEND_STRINGS.
  bool strings = false;
  /// It extends a key-value cache where it lies: see TENON_BACKEND_IN_PLACE.
  bool in_place = false;
  /// With `allocate` and `copy`: see TENON_BACKEND_DEVICE_MEMORY.
  bool device_memory = false;
  /// It serves only where the config names it: see TENON_BACKEND_ONLY_WHEN_NAMED.
  bool only_when_named = false;
  /// With `dynamic_shapes`: see TENON_BACKEND_DECLINES_SHAPES.
  bool declines_shapes = false;
  /// It keeps float16 values as float32: see TENON_BACKEND_WIDE_FLOAT16.
  bool wide_float16 = false;
};

struct Compiled {
  std::string blob;
  std::string tag = {};
};

/// One region, ready to run. Used by one thread at a time unless the backend is reentrant.
class Delegate {
 public:
  Delegate() = default;
  Delegate(const Delegate&) = delete;
  Delegate& operator=(const Delegate&) = delete;
  virtual ~Delegate() = default;

  virtual Status execute(const ExecuteContext& context) = 0;
  /// The memory that it holds outside the constant store.
  virtual size_t kept_bytes() const { return 0; }
};

/// One opened device, called from many threads at once. Its constructor takes an OpenContext or
/// nothing. A derived class may also declare:
///
///     static Verdict is_available(const OpenContext&);
///     Result<Compiled> compile(const CompileContext&);
///     Verdict accepts_blob(std::string_view tag);
///     Result<std::unique_ptr<DeviceBuffer>> allocate(size_t size);
///     Status copy(const DeviceCopy&);
///     std::vector<Verdict> choose(const CompileContext&);  // one for each match, in place of
///     check
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual Description describe() const { return {}; }
  virtual std::vector<Pattern> patterns() const = 0;
  virtual Verdict check(const Match& /*match*/, const CompileContext& /*context*/) const {
    return accept();
  }
  virtual Result<std::unique_ptr<Delegate>> init(const BackendInitContext& context) = 0;
};

}  // namespace tenon::plugin
