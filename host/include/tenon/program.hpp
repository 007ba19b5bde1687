// A loaded ONNX model or .tenon program.
#pragma once

#include <filesystem>
#include <tenon/host.hpp>
#include <tenon/method.hpp>

namespace tenon {

/// The method of an ONNX file, and the default one of a program.
inline constexpr std::string_view kDefaultMethod = "forward";

struct LoadSettings {
  /// Picks the config's `models` section. If empty, the stored name or else the file's stem.
  std::string name = {};
  /// Partitions a compiled program's graph anew, ignoring its stored regions.
  bool replan = false;
  /// Makes Module::load try the model in workers first, as a reload does.
  bool canary = false;
};

struct ProgramState;

/// A handle: copies share one program. Once it is loaded, its files may be replaced, written to or
/// removed. Programs that are loaded from the same bytes share their weights.
class TENON_API Program {
 public:
  /// Tells ONNX from .tenon by content. Loads no plugin.
  static Result<Program> load(const std::filesystem::path& file);
  /// Copies `bytes`. A model with external data needs its file.
  static Result<Program> from_bytes(std::span<const std::byte> bytes, std::string name = "model");

  const std::string& name() const;
  std::vector<std::string> method_names() const;
  /// `forward`, or else the first method.
  const std::string& default_method() const;
  Result<MethodMeta> method_meta(std::string_view method = kDefaultMethod) const;

  /// Admits and opens backends. A method whose input shapes are fixed is also planned now; others
  /// are planned at the first run of each shape. A failure changes nothing.
  Result<Method> load_method(const Host& host, std::string_view method = kDefaultMethod,
                             const LoadBackendOptionsMap& options = {},
                             const LoadSettings& settings = {}) const;

 private:
  friend struct Access;
  explicit Program(std::shared_ptr<const ProgramState> state) : state_(std::move(state)) {}

  std::shared_ptr<const ProgramState> state_;
};

/// Whether every backend of the method's stored plans is available on this host.
TENON_API bool all_required_backends_present(const MethodMeta& meta, const Host& host);

struct Selection {
  struct PassedOver {
    std::filesystem::path file;
    std::string reason;
  };
  /// The first file that can run here as it is stored; empty if none can.
  std::optional<std::filesystem::path> selected;
  std::vector<PassedOver> passed_over;
};

/// Asks each backend of each program, in order, whether its blobs suit this device.
TENON_API Selection select(const Host& host, const std::vector<std::filesystem::path>& files);

}  // namespace tenon
