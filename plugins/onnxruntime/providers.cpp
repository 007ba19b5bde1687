#include "providers.hpp"

#include <sstream>

namespace tenon::ort {
namespace {

// "CUDA", "cuda" and "CUDAExecutionProvider" are one.
std::string plain_name(std::string_view name) {
  std::string plain;
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0) plain += static_cast<char>(std::tolower(c));
  }
  return plain.substr(0, plain.find("executionprovider"));
}

std::vector<std::string> built_in_providers(const Runtime& runtime) {
  char** names = nullptr;
  int count = 0;
  runtime.check(runtime.api().GetAvailableProviders(&names, &count));
  std::vector<std::string> all(names, names + count);
  runtime.check(runtime.api().ReleaseAvailableProviders(names, count));
  return all;
}

}  // namespace

Providers::Providers(Runtime& runtime, const plugin::OpenContext& context)
    : runtime_(runtime), settings_(kit::read_key_values(context.options(), "provider_options")) {
  const plugin::Options options = context.options();
  const std::string_view library = options.get_string("provider_library").get();
  if (!library.empty())
    runtime.register_provider(std::filesystem::path(context.folder()) / library);
  std::istringstream names{std::string(options.get_string("provider").get()) + ','};
  for (std::string name; std::getline(names, name, ',');) {
    const auto device = static_cast<size_t>(list_.empty() ? options.get_int("device").get() : 0);
    list_.push_back(find(name, device, !library.empty()));
  }
  if (list_[0].name == kCpuProvider && !settings_.empty()) {
    throw plugin::Failure(plugin::fail(
        list_[0].name + " has no option \"" + settings_.begin()->first + "\", nor any other",
        plugin::Code::InvalidArgument));
  }
}

Providers::Provider Providers::find(std::string_view wanted, size_t device,
                                    bool has_library) const {
  const OrtApi& api = runtime_.api();
  const OrtEpDevice* const* devices = nullptr;
  size_t count = 0;
  runtime_.check(api.GetEpDevices(runtime_.env(), &devices, &count));
  std::set<std::string> known;
  std::vector<Provider> fitting;
  for (const OrtEpDevice* each : plugin::Span(devices, count)) {
    const std::string& name = *known.insert(api.EpDevice_EpName(each)).first;
    if (plain_name(name) == plain_name(wanted)) fitting.push_back({name, each});
  }
  for (const std::string& name : built_in_providers(runtime_)) {
    known.insert(name);
    if (fitting.empty() && plain_name(name) == plain_name(wanted)) fitting.push_back({name});
  }
  if (device < fitting.size()) return fitting[device];
  if (!fitting.empty()) {
    throw plugin::Failure(plugin::decline(fitting[0].name + " has no device " +
                                          std::to_string(device) + "; the last is " +
                                          std::to_string(fitting.size() - 1)));
  }
  std::string reason = "ONNX Runtime " + runtime_.version() + " has no provider \"" +
                       std::string(wanted) + (has_library ? "\" with a device here" : "\"");
  const char* separator = ", only ";
  for (const std::string& name : known) reason.append(std::exchange(separator, ", ")).append(name);
  throw plugin::Failure(plugin::decline(reason));
}

std::string Providers::names() const {
  std::string text;
  for (const Provider& provider : list_) text += (text.empty() ? "" : ", ") + provider.name;
  return text;
}

bool Providers::has(std::string_view name) const {
  return std::any_of(list_.begin(), list_.end(), [&](const Provider& provider) {
    return plain_name(provider.name) == plain_name(name);
  });
}

void Providers::append_to(OrtSessionOptions* options) const {
  for (size_t i = 0; i < list_.size() && list_[i].name != kCpuProvider; ++i) {
    append(options, list_[i], i == 0 ? settings_ : kit::KeyValues());
  }
}

void Providers::append(OrtSessionOptions* options, const Provider& provider,
                       const kit::KeyValues& settings) const {
  const OrtApi& api = runtime_.api();
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  // The oldest providers each have a struct of options, and calls of their own.
  const auto through_struct = [&](auto release, auto create, auto update, auto add) {
    const auto own = runtime_.make(release, create);
    runtime_.check(update(own.get(), keys.data(), values.data(), keys.size()));
    runtime_.check(add(options, own.get()));
  };
  const std::string name = plain_name(provider.name);
  if (provider.device != nullptr) {
    runtime_.check(api.SessionOptionsAppendExecutionProvider_V2(
        options, runtime_.env(), &provider.device, 1, keys.data(), values.data(), keys.size()));
  } else if (name == "cuda") {
    through_struct(api.ReleaseCUDAProviderOptions, api.CreateCUDAProviderOptions,
                   api.UpdateCUDAProviderOptions,
                   api.SessionOptionsAppendExecutionProvider_CUDA_V2);
  } else if (name == "tensorrt") {
    through_struct(api.ReleaseTensorRTProviderOptions, api.CreateTensorRTProviderOptions,
                   api.UpdateTensorRTProviderOptions,
                   api.SessionOptionsAppendExecutionProvider_TensorRT_V2);
  } else if (name == "dnnl") {
    through_struct(api.ReleaseDnnlProviderOptions, api.CreateDnnlProviderOptions,
                   api.UpdateDnnlProviderOptions, api.SessionOptionsAppendExecutionProvider_Dnnl);
  } else if (name == "cann") {
    through_struct(api.ReleaseCANNProviderOptions, api.CreateCANNProviderOptions,
                   api.UpdateCANNProviderOptions, api.SessionOptionsAppendExecutionProvider_CANN);
  } else {
    runtime_.check(api.SessionOptionsAppendExecutionProvider(
        options, provider.name.c_str(), keys.data(), values.data(), keys.size()));
  }
}

}  // namespace tenon::ort
