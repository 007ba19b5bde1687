// What ONNX Runtime finds when it registers this library.
#include "provider.hpp"
#include "status.hpp"

namespace tenon::provider {
namespace {

// Tensors cross in host memory whatever device a backend uses, so the one device is the CPU.
OrtStatus* offer_device(OrtEpFactory* factory, const OrtHardwareDevice* const* devices,
                        size_t count, OrtEpDevice** offered, size_t room, size_t* made) noexcept {
  *made = 0;
  return status_of([&] {
    for (const OrtHardwareDevice* device : std::span(devices, count)) {
      if (room == 0 || Ort::ConstHardwareDevice(device).Type() != OrtHardwareDeviceType_CPU)
        continue;
      Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, offered));
      *made = 1;
      return;
    }
  });
}

OrtEpFactory make_factory() {
  OrtEpFactory factory = {};
  factory.ort_version_supported = ORT_API_VERSION;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Tenon"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept {
    static const std::string text(version());
    return text.c_str();
  };
  factory.GetSupportedDevices = offer_device;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* options,
                        const OrtLogger* logger, OrtEp** made) noexcept {
    return status_of([&] { *made = std::make_unique<Provider>(options, logger).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    const std::unique_ptr<Provider> owned(static_cast<Provider*>(provider));
  };
  // ONNX Runtime calls these without a test for null.
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** made) noexcept -> OrtStatus* {
    *made = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** made) noexcept -> OrtStatus* {
    *made = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace tenon::provider

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(
    const char* /*registered_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/,
    OrtEpFactory** factories, size_t room, size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string message = std::string("this is ONNX Runtime ") + base->GetVersionString() +
                                ", and Tenon's provider needs 1." +
                                std::to_string(ORT_API_VERSION) + " or later";
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  // The C++ API keeps one table for the whole library.
  static const OrtApi* const first = (Ort::InitApi(api), api);
  if (first != api) {
    return api->CreateStatus(ORT_FAIL, "another ONNX Runtime in this process has Tenon's provider");
  }
  *count = std::min<size_t>(room, 1);
  return tenon::provider::status_of([&] {
    if (room > 0)
      factories[0] = std::make_unique<OrtEpFactory>(tenon::provider::make_factory()).release();
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  const std::unique_ptr<OrtEpFactory> owned(factory);
  return nullptr;
}
