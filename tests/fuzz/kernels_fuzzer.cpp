#include "running.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tenon::fuzz::run(tenon::copy_bytes(data, size));
  return 0;
}
