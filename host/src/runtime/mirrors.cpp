#include "runtime/mirrors.hpp"

#include <algorithm>

namespace tenon {

Mirrors::Unchanging::Unchanging(Mirrors& mirrors, std::span<const Tensor> values)
    : mirrors_(mirrors), before_(mirrors.uploads_.size()) {
  mirrors.uploads_.reserve(before_ + values.size());
  for (const Tensor& value : values) {
    if (value.data() == nullptr || !suits_a_device(value.dtype(), value.byte_size())) continue;
    mirrors.uploads_.push_back({value.data(), value.byte_size()});
  }
}

const Tensor* Mirrors::find_download(const Tensor& value) const {
  const auto found = std::ranges::find_if(
      downloads_, [&](const Download& each) { return each.of.lock() == value.owner(); });
  return found == downloads_.end() ? nullptr : &found->copy;
}

const Tensor& Mirrors::on_host(const Tensor& value) {
  if (const Tensor* known = find_download(value)) return *known;
  std::erase_if(downloads_, [](const Download& each) { return each.of.expired(); });
  downloads_.push_back({value.owner(), copy_to(nullptr, value)});
  return downloads_.back().copy;
}

Tensor Mirrors::take_to_host(const Tensor& value) {
  const Tensor* known = find_download(value);
  return known != nullptr ? *known : copy_to(nullptr, value);
}

const Tensor* Mirrors::on_device(const Tensor& value, Backend& device) {
  const auto found = std::ranges::find_if(uploads_, [&](const Upload& each) {
    return each.data == value.data() && each.size == value.byte_size();
  });
  if (found == uploads_.end()) return nullptr;
  if (found->copy.dtype() == DType::Undefined) {
    found->copy = allocate_near(&device, value.dtype(), value.shape());
    const RowsAt whole = {0, found->size};
    if (device_of(found->copy) != nullptr)
      copy_rows(value, whole, found->copy, whole, 1, found->size);
  }
  return device_of(found->copy) == &device ? &found->copy : nullptr;
}

}  // namespace tenon
