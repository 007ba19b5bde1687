#include "onnx/import.hpp"
#include "planning.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tenon::Result<tenon::Model> model = tenon::import_onnx(tenon::copy_bytes(data, size), {});
  if (model) tenon::fuzz::plan(std::move(model->graph), true);
  return 0;
}
