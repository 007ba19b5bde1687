#include "config/manifest.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tenon::parse_manifest({reinterpret_cast<const char*>(data), size}, "/plugins/acme.json");
  return 0;
}
