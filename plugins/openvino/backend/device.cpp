#include "device.hpp"

#include <algorithm>
#include <openvino/runtime/properties.hpp>
#include <sstream>
#include <tenon/kit/key_values.hpp>

namespace tenon::openvino {
namespace {

template <class Names>
std::string listed(const Names& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return text;
}

// "GPU" stands for "GPU.0".
void require_device(const ov::Core& core, const std::string& name) {
  const std::vector<std::string> present = core.get_available_devices();
  for (const std::string& device : present) {
    if (device == name || device == name + ".0" || device + ".0" == name) return;
  }
  throw plugin::Failure(
      plugin::decline("OpenVINO finds no device \"" + name + "\" here, only " + listed(present)));
}

}  // namespace

void throw_cause(const std::exception& exception) {
  std::string cause;
  std::istringstream lines(exception.what());
  for (std::string line; std::getline(lines, line);) {
    const bool is_place = line.rfind("Exception from ", 0) == 0 ||
                          line.rfind("FrontEnd API failed", 0) == 0 ||
                          line.rfind("To facilitate the conversion", 0) == 0;
    if (!line.empty() && !is_place) cause += (cause.empty() ? "" : " ") + line;
  }
  // Level Zero's word for it, and OpenCL's two.
  for (const char* sign : {"DEVICE_LOST", "CL_DEVICE_NOT_AVAILABLE", "CL_OUT_OF_RESOURCES"}) {
    if (cause.find(sign) == std::string::npos) continue;
    throw plugin::Failure(plugin::fail("the device was lost: " + cause, plugin::Code::DeviceLost));
  }
  // What comes before this is a place in OpenVINO's sources.
  if (const size_t at = cause.find("No conversion rule"); at != std::string::npos)
    cause.erase(0, at);
  throw plugin::Failure(plugin::fail("OpenVINO: " + cause));
}

Device::Device(const plugin::Options& options) : name_(options.get_string("device").get()) {
  if (!is_cpu() && !is_list()) require_device(core_, name_);
  const std::string precision(options.get_string("precision").get());
  const std::string hint(options.get_string("performance_hint").get());
  properties_[ov::hint::performance_mode.name()] = hint == "latency" ? "LATENCY" : "THROUGHPUT";
  // Otherwise the CPU also rounds activations to 8 bits beside quantised weights.
  if (precision == "f32") properties_[ov::hint::execution_mode.name()] = "ACCURACY";
  if (precision == "bf16" || precision == "f16") {
    properties_[ov::hint::inference_precision.name()] = precision;
  }
  settings_ = "precision " + precision + "\nhint " + hint + "\nproperties";
  for (const auto& [key, value] : kit::read_key_values(options, "properties")) {
    require_known(key);
    properties_[key] = value;
    settings_.append(" ").append(key).append("=").append(value);
  }
}

void Device::require_known(const std::string& property) const {
  if (property == ov::cache_dir.name() || property == ov::device::properties.name()) return;
  if (is_list()) return;  // its devices judge it when they compile
  std::vector<std::string> settable;
  for (const ov::PropertyName& known : core_.get_property(name_, ov::supported_properties)) {
    if (known == property) return;
    if (known.is_mutable()) settable.push_back(known);
  }
  throw plugin::Failure(plugin::fail("OpenVINO's device " + name_ + " has no property \"" +
                                         property + "\"; it has " + listed(settable),
                                     plugin::Code::InvalidArgument));
}

std::string Device::description() const {
  if (is_list()) return name_;
  std::string full = core_.get_property(name_, ov::device::full_name);
  full.erase(full.find_last_not_of(' ') + 1);
  return name_ + " (" + full + ")";
}

std::string Device::tag() const {
  std::string device = description();
  // One name may cover several instruction sets, as under a hypervisor.
  if (is_cpu()) device += ' ' + listed(core_.get_property(name_, ov::device::capabilities));
  return "OpenVINO " + std::string(ov::get_openvino_version().buildNumber) + "\ndevice " + device +
         '\n' + settings_;
}

bool Device::has_capability(std::string_view capability) const {
  const std::vector<std::string> all = core_.get_property(name_, ov::device::capabilities);
  return std::count(all.begin(), all.end(), capability) > 0;
}

bool Device::may_use(std::string_view kind) const {
  return name_ == "AUTO" || name_.find(kind) != std::string::npos;
}

ov::AnyMap Device::properties_for(size_t threads) const {
  ov::AnyMap all = properties_;
  if (!may_use("CPU")) return all;
  ov::AnyMap of_cpu;
  ov::AnyMap& into = is_cpu() ? all : of_cpu;
  const auto asked = all.find(ov::inference_num_threads.name());
  const int wanted = asked == all.end() ? 0 : asked->second.as<int>();
  const int budget = static_cast<int>(threads);
  into[ov::inference_num_threads.name()] = wanted > 0 ? std::min(wanted, budget) : budget;
  // Pinning would also move the application's own thread.
  into.emplace(ov::hint::enable_cpu_pinning.name(), false);
  if (!is_cpu()) all.insert(ov::device::properties("CPU", of_cpu));
  return all;
}

std::shared_ptr<ov::Model> Device::read(const std::string& onnx) const {
  return core_.read_model(onnx, ov::Tensor());
}

ov::SupportedOpsMap Device::query(const std::shared_ptr<ov::Model>& model) const {
  return core_.query_model(model, name_, properties_for(1));
}

ov::CompiledModel Device::compile(const std::shared_ptr<ov::Model>& model, size_t threads) {
  return core_.compile_model(model, name_, properties_for(threads));
}

ov::CompiledModel Device::import(std::string_view blob, size_t threads) {
  const ov::Tensor bytes(ov::element::u8, {blob.size()}, static_cast<const void*>(blob.data()));
  return core_.import_model(bytes, name_, properties_for(threads));
}

}  // namespace tenon::openvino
