#include "base/bytes.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "base/error.hpp"

namespace tenon {
namespace {

constexpr size_t kHugePage = size_t{2} << 20U;

void require_plausible(size_t size) {
  static const size_t machine =
      static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (size <= machine) return;
  raise(ErrorCode::OutOfMemory, "{} MiB are needed at once, and this machine has {} MiB",
        size >> 20U, machine >> 20U);
}

// Huge pages make the first touch of packed weights, and later sweeps over them, cheaper.
std::shared_ptr<std::byte> map_zeroed(size_t size) {
  const size_t unit = size >= kHugePage ? kHugePage : 1;
  const size_t length = size + unit - 1;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(start);
  std::byte* bytes = static_cast<std::byte*>(start) + (round_up(address, unit) - address);
  if (unit > 1) madvise(bytes, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {bytes, [start, length](std::byte*) { munmap(start, length); }};
}

}  // namespace

std::shared_ptr<std::byte> allocate_bytes(size_t size) {
  require_plausible(size);
  constexpr std::align_val_t kAligned{kAlignment};
  return {static_cast<std::byte*>(::operator new(size, kAligned)),
          [](std::byte* bytes) { ::operator delete(bytes, kAligned); }};
}

std::shared_ptr<std::byte> allocate_zeroed(size_t size) {
  require_plausible(size);
  // New pages need no clearing, and the threads that fill them then share the faults.
  constexpr size_t kLeastMapped = size_t{128} << 10U;
  if (size >= kLeastMapped) return map_zeroed(size);
  auto bytes = allocate_bytes(size);
  std::memset(bytes.get(), 0, size);
  return bytes;
}

SharedBytes copy_bytes(const void* data, size_t size) {
  auto bytes = size >= kHugePage ? allocate_zeroed(size) : allocate_bytes(size);
  if (size > 0) std::memcpy(bytes.get(), data, size);
  return {{bytes.get(), size}, bytes};
}

}  // namespace tenon
