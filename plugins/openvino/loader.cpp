// The library that the host loads. It opens OpenVINO and the part that links it, and hands each
// call on to that.
#include <dlfcn.h>

#include <atomic>
#include <filesystem>
#include <tenon/plugin.hpp>

namespace tenon::openvino {
namespace {

namespace fs = std::filesystem;

const TenonHostApi* host_api = nullptr;
std::atomic<const TenonPluginApi*> backend_api = nullptr;

void* open_library(const fs::path& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) return library;
  throw plugin::Failure(
      plugin::decline(std::string("OpenVINO " OPENVINO_RELEASE " cannot be loaded: ") + dlerror()));
}

void open_runtime_in(const fs::path& folder) {
  if (exists(folder / OPENVINO_SONAME)) {
    open_library(folder / OPENVINO_SONAME);
    return;
  }
  std::string found = "no " OPENVINO_SONAME;
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    if (name.rfind("libopenvino.so.", 0) == 0) found = name + ", of another release";
  }
  throw plugin::Failure(plugin::decline("the plugin is built for OpenVINO " OPENVINO_RELEASE
                                        ", and " +
                                        folder.native() + " has " + found));
}

TenonCode load_backend(const TenonOpenContext* raw, const TenonSink* error) {
  return plugin::detail::guarded(error, [&] {
    const plugin::OpenContext context(raw);
    const fs::path folder = context.folder();
    const std::string_view chosen = context.options().get_string("library_dir").get();
    if (!chosen.empty()) open_runtime_in(folder / chosen);
    void* library = open_library(folder / "openvino/libtenon_openvino_backend.so");
    void* entry = dlsym(library, "tenon_plugin_entry");
    if (entry == nullptr) return plugin::decline(dlerror());
    backend_api = reinterpret_cast<decltype(&tenon_plugin_entry)>(entry)(host_api);
    return plugin::accept();
  });
}

// The calls that come with no backend open.
template <auto Call, class... Rest>
TenonCode load_and_call(const TenonOpenContext* context, Rest... rest) {
  const TenonCode code = load_backend(context, std::get<const TenonSink*>(std::tuple(rest...)));
  return code == TENON_OK ? (backend_api.load()->*Call)(context, rest...) : code;
}

template <auto Call, class Outcome, class... Arguments>
Outcome call(Arguments... arguments) {
  return (backend_api.load()->*Call)(arguments...);
}

constexpr TenonPluginApi kTable = {sizeof(TenonPluginApi),
                                   load_and_call<&TenonPluginApi::is_available>,
                                   load_and_call<&TenonPluginApi::open>,
                                   call<&TenonPluginApi::close>,
                                   call<&TenonPluginApi::describe>,
                                   call<&TenonPluginApi::patterns>,
                                   call<&TenonPluginApi::check>,
                                   call<&TenonPluginApi::init>,
                                   call<&TenonPluginApi::destroy>,
                                   call<&TenonPluginApi::execute>,
                                   call<&TenonPluginApi::compile>,
                                   call<&TenonPluginApi::accepts_blob>,
                                   call<&TenonPluginApi::choose>,
                                   nullptr,  // no device memory
                                   nullptr,
                                   nullptr};

}  // namespace
}  // namespace tenon::openvino

extern "C" const TenonPluginApi* tenon_plugin_entry(const TenonHostApi* host) {
  tenon::openvino::host_api = host;
  return &tenon::openvino::kTable;
}
