#include "graph/constant.hpp"

#include <algorithm>
#include <random>

#include "base/hash.hpp"
#include "platform/files.hpp"

namespace tenon {
namespace {

// Not a counter: ids are stored in programs, and must not meet those of another process.
uint64_t random_constant_id() {
  thread_local std::random_device device;
  return (uint64_t{device()} << 32U) | device();
}

}  // namespace

ConstantPtr make_constant(DType dtype, Shape shape, SharedBytes bytes, uint64_t large_id) {
  const size_t element = std::max<size_t>(dtype_bits(dtype) / 8, 1);
  if (reinterpret_cast<uintptr_t>(bytes.data()) % element != 0) {
    const SharedBytes misaligned = std::exchange(bytes, copy_bytes(bytes.data(), bytes.size()));
    release_mapped_pages(misaligned);
  }
  uint64_t id = large_id;
  if (bytes.size() <= kSmallConstantBytes) {
    id = Hasher().add(dtype).add_all(shape).add_all(bytes.span).digest().low;
  } else if (id == 0) {
    id = random_constant_id();
  }
  return std::make_shared<const Constant>(
      Constant{std::max<uint64_t>(id, 1), dtype, std::move(shape), std::move(bytes)});
}

}  // namespace tenon
