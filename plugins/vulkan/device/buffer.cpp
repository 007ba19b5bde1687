#include "device/buffer.hpp"

#include <cstring>
#include <optional>

#include "device/commands.hpp"

namespace tenon::vulkan {
namespace {

void copy_mapped_rows(const DeviceCopy& copy) {
  const auto address = [](const CopySide& side, size_t row) -> void* {
    const Buffer* buffer = side.buffer<Buffer>();
    if (buffer == nullptr) return side.host_row(row);
    return buffer->mapped() + side.offset(row);
  };
  const Buffer* from = copy.from().buffer<Buffer>();
  const Buffer* to = copy.to().buffer<Buffer>();
  if (from != nullptr) from->invalidate();
  if (to != nullptr) to->invalidate();  // a row may share its cache lines with other bytes
  for (size_t row = 0; row < copy.rows(); ++row) {
    std::memcpy(address(copy.to(), row), address(copy.from(), row), copy.row_bytes());
  }
  if (to != nullptr) to->flush();
}

}  // namespace

void Buffer::synchronise(PFN_vkFlushMappedMemoryRanges call) const {
  if (extent_.block->is_coherent) return;
  auto range = tagged<VkMappedMemoryRange>(VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE);
  range.memory = extent_.block->memory.get();
  range.offset = extent_.offset;
  range.size = extent_.size;
  check(call(device_.get(), 1, &range), "synchronising mapped memory");
}

std::unique_ptr<Buffer> Buffer::upload(Device& device, uint64_t size,
                                       const std::function<void(std::byte*)>& fill) {
  auto buffer = std::make_unique<Buffer>(device, size);
  if (device.is_unified()) {
    fill(buffer->mapped());
    buffer->flush();
    return buffer;
  }
  const Buffer staging(device, size, Memory::Staging);
  fill(staging.mapped());
  staging.flush();
  Commands commands(device);
  commands.copy(staging.range(0, size), buffer->range(0, size));
  commands.end();
  commands.run();
  return buffer;
}

void copy_rows(Device& device, const DeviceCopy& copy) {
  if (device.is_unified()) return copy_mapped_rows(copy);
  const size_t size = copy.row_bytes();
  const bool uploads = copy.from().buffer() == nullptr;
  const bool downloads = copy.to().buffer() == nullptr;
  std::optional<Buffer> staging;
  if (uploads || downloads) staging.emplace(device, copy.rows() * size, Memory::Staging);
  const auto range_of = [&](const CopySide& side, size_t row) {
    const Buffer* buffer = side.buffer<Buffer>();
    return buffer != nullptr ? buffer->range(side.offset(row), size)
                             : staging->range(row * size, size);
  };
  std::vector<VkBufferCopy> rows(copy.rows());
  for (size_t row = 0; row < rows.size(); ++row) {
    rows[row] = {range_of(copy.from(), row).offset, range_of(copy.to(), row).offset, size};
    if (uploads) std::memcpy(staging->mapped() + (row * size), copy.from().host_row(row), size);
  }
  if (uploads) staging->flush();
  Commands commands(device);
  device.api().vkCmdCopyBuffer(commands.get(), range_of(copy.from(), 0).buffer,
                               range_of(copy.to(), 0).buffer, rows.size(), rows.data());
  commands.end();
  commands.run();
  if (!downloads) return;
  staging->invalidate();
  for (size_t row = 0; row < rows.size(); ++row) {
    std::memcpy(copy.to().host_row(row), staging->mapped() + (row * size), size);
  }
}

}  // namespace tenon::vulkan
