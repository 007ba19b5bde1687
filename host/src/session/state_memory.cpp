#include "session/state_memory.hpp"

#include <algorithm>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"

namespace tenon {

bool has_plain_elements(DType dtype) {
  return dtype != DType::Undefined && dtype != DType::String && !is_container(dtype) &&
         dtype_bits(dtype) >= 8;
}

Tensor zeros(DType dtype, Shape shape) {
  const std::shared_ptr<std::byte> bytes = allocate_zeroed(byte_size(dtype, shape).get());
  return Tensor::view(dtype, std::move(shape), bytes.get(), bytes).get();
}

Tensor part_of(const Tensor& tensor, int64_t axis, int64_t first, int64_t count) {
  Shape shape = tensor.shape();
  if (axis < 0) axis += std::ssize(shape);
  const size_t length = std::exchange(shape[axis], count);
  Tensor part = allocate_on(device_of(tensor), tensor.dtype(), shape);
  if (part.byte_size() == 0) return part;
  const size_t outer = element_count(std::span(shape).first(axis)).get();
  const size_t inner = tensor.byte_size() / outer / length;
  copy_rows(tensor, {first * inner, length * inner}, part, {0, count * inner}, outer,
            count * inner);
  return part;
}

void copy_cached_rows(const Tensor& from, std::span<const int64_t> lengths, Tensor& to) {
  if (from.byte_size() == 0 || to.byte_size() == 0) return;
  const Shape& shape = from.shape();
  const size_t row = shape[3] * dtype_bits(from.dtype()) / 8;
  const size_t heads = shape[1];
  const size_t source = shape[2] * row;
  const size_t target = to.shape()[2] * row;
  for (size_t b = 0; b < static_cast<size_t>(shape[0]); ++b) {
    copy_rows(from, {b * heads * source, source}, to, {b * heads * target, target}, heads,
              lengths[b] * row);
  }
}

Tensor StateBlock::take(DType dtype, Shape shape) {
  const size_t size = round_up(byte_size(dtype, shape).get());
  if (size > left_) return {};
  left_ -= size;
  return Tensor::view(dtype, std::move(shape), std::exchange(next_, next_ + size), owner_).get();
}

StateBlock StateMemory::block(size_t size) {
  if (!is_shared_) {
    // Not in huge pages: rows that are never filled then cost nothing.
    const std::shared_ptr<std::byte> bytes = allocate_bytes(size);
    return {bytes, bytes.get(), size};
  }
  const auto is_idle = [](const auto& block) { return block.use_count() == 1; };
  auto found = std::ranges::find_if(
      shared_, [&](const auto& block) { return is_idle(block) && block->memory().size >= size; });
  if (found == shared_.end()) {
    std::erase_if(shared_, is_idle);
    // Pages that are never touched cost nothing.
    shared_.push_back(std::make_shared<SharedBlock>(size + (size / 2)));
    found = shared_.end() - 1;
  }
  return {*found, (*found)->memory().bytes.get(), (*found)->memory().size};
}

void StateMemory::require_ours() const {
  if (shared_.empty() || shared_[0]->is_ours()) return;
  raise(ErrorCode::Failed,
        "the session is lost: its state stayed with the process that forked this one; reset it");
}

std::vector<const SharedBlock*> StateMemory::shared_blocks() const {
  std::vector<const SharedBlock*> blocks;
  blocks.reserve(shared_.size());
  for (const auto& block : shared_) blocks.push_back(block.get());
  return blocks;
}

}  // namespace tenon
