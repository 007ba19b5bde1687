// One libonnxruntime. The C++ API keeps its table in a global, and configs may name two libraries.
#pragma once

#include <onnxruntime_c_api.h>

#include <filesystem>
#include <memory>
#include <mutex>
#include <set>
#include <tenon/plugin.hpp>

namespace tenon::ort {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Never unloaded, as its threads may outlive any session. Safe to use from any thread.
class Runtime {
 public:
  /// `path` is the library or its folder. Throws if it is missing, or of a release that is too old.
  static Runtime& at(const std::filesystem::path& path);

  const OrtApi& api() const { return *api_; }
  OrtEnv* env() const { return env_; }
  const OrtMemoryInfo* host_memory() const { return host_memory_; }
  const std::string& version() const { return version_; }

  /// Throws a failure as a plugin::Failure.
  void check(OrtStatus* status) const;

  /// Calls one of the API's functions whose last parameter receives an object to be released.
  template <class T, class Create, class... Arguments>
  Owned<T> make(void (*release)(T*), Create create, Arguments... arguments) const {
    T* made = nullptr;
    check(create(arguments..., &made));
    return {made, release};
  }

  /// Does nothing the second time.
  void register_provider(const std::filesystem::path& library);

 private:
  explicit Runtime(const std::filesystem::path& file);

  const OrtApi* api_ = nullptr;
  OrtEnv* env_ = nullptr;
  OrtMemoryInfo* host_memory_ = nullptr;
  std::string version_;
  std::mutex mutex_;
  std::set<std::filesystem::path> providers_;
};

/// Without the source file and the function that ONNX Runtime puts before a message.
std::string cause_in(std::string_view message);

}  // namespace tenon::ort
