#include "runtime.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <map>

namespace tenon::ort {
namespace {

namespace fs = std::filesystem;

/// Of release 1.24, the first that tells where it put each node.
constexpr uint32_t kApiVersion = 24;

[[noreturn]] void refuse(std::string reason) {
  throw plugin::Failure(plugin::decline(std::move(reason)));
}

fs::path library_at(const fs::path& path) {
  if (!exists(path)) refuse("ONNX Runtime is missing: there is no " + path.native());
  if (!is_directory(path)) return canonical(path);
  // A wheel has only a name with the whole version.
  std::set<fs::path> found;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const std::string name = entry.path().filename();
    if (name.rfind("libonnxruntime.so", 0) == 0 && entry.exists()) found.insert(entry.path());
  }
  if (found.empty()) {
    refuse("ONNX Runtime is missing: " + path.native() +
           " has no libonnxruntime.so; name one in the option \"library\"");
  }
  return canonical(*found.begin());
}

// Providers pass on their drivers' words, and have no code for it.
bool tells_of_lost_device(std::string message) {
  for (char& c : message) c = c == '_' ? ' ' : static_cast<char>(std::tolower(c));
  for (const char* sign : {"device lost", "device is lost", "device was lost", "device removed",
                           "device hung", "illegal memory access", "unspecified launch failure",
                           "uncorrectable ecc", "fallen off the bus", "ssr detected"}) {
    if (message.find(sign) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

std::string cause_in(std::string_view message) {
  std::string text(message);
  // As in "/src/kernel.cc:12 void Check(int) const cause".
  for (const char* ending : {".cc:", ".h:"}) {
    const size_t file = text.find(ending);
    const size_t call = text.find(") ", file);
    if (call == std::string::npos || text.find('(', file) > call) continue;
    const size_t start = text.rfind(' ', file) + 1;
    text.erase(start, call + 2 - start);
    if (text.compare(start, 6, "const ") == 0) text.erase(start, 6);
  }
  text.erase(text.find_last_not_of(" \n") + 1);
  for (char& c : text) c = c == '\n' ? ' ' : c;
  return text;
}

Runtime& Runtime::at(const fs::path& path) {
  static std::mutex mutex;
  static auto* const loaded = std::make_unique<std::map<fs::path, Runtime*>>().release();
  const fs::path file = library_at(path);
  const std::lock_guard lock(mutex);
  Runtime*& runtime = (*loaded)[file];
  if (runtime == nullptr) runtime = new Runtime(file);
  return *runtime;
}

Runtime::Runtime(const fs::path& file) {
  // It is read as the library starts, and no call of the API can take its place.
  setenv("ORT_DISABLE_TELEMETRY", "1", 1);
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) refuse(std::string("ONNX Runtime cannot be loaded: ") + dlerror());
  void* entry = dlsym(library, "OrtGetApiBase");
  if (entry == nullptr) refuse(file.native() + " is not ONNX Runtime: it has no OrtGetApiBase");
  const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  version_ = base->GetVersionString();
  api_ = base->GetApi(kApiVersion);
  if (api_ == nullptr) {
    refuse(file.native() + " is ONNX Runtime " + version_ + ", and the plugin needs 1.24 or later");
  }
  // Failures come back as statuses, and each session has a log of its own.
  check(api_->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "tenon", &env_));
  check(api_->DisableTelemetryEvents(env_));
  check(api_->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host_memory_));
}

void Runtime::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api_->ReleaseStatus);
  const std::string cause = cause_in(api_->GetErrorMessage(status));
  if (tells_of_lost_device(cause)) {
    throw plugin::Failure(plugin::fail("the device was lost: " + cause, plugin::Code::DeviceLost));
  }
  const bool is_bad_input = api_->GetErrorCode(status) == ORT_INVALID_ARGUMENT;
  throw plugin::Failure(plugin::fail("ONNX Runtime: " + cause, is_bad_input
                                                                   ? plugin::Code::InvalidArgument
                                                                   : plugin::Code::Failed));
}

void Runtime::register_provider(const fs::path& library) {
  if (!exists(library)) refuse("the provider's library is missing: " + library.native());
  const fs::path file = canonical(library);
  const std::lock_guard lock(mutex_);
  if (providers_.count(file) > 0) return;
  // Some providers take their name from this one.
  std::string name = file.stem();
  const std::string_view prefix = "libonnxruntime_providers_";
  if (name.rfind(prefix, 0) == 0) name.erase(0, prefix.size());
  OrtStatus* status = api_->RegisterExecutionProviderLibrary(env_, name.c_str(), file.c_str());
  // The application may use this very library, and so this environment.
  const std::string_view message = status == nullptr ? "" : api_->GetErrorMessage(status);
  if (message.find("already registered") != std::string_view::npos) {
    api_->ReleaseStatus(std::exchange(status, nullptr));
  }
  check(status);
  providers_.insert(file);
}

}  // namespace tenon::ort
