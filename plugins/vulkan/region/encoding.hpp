// Elements on their way to and from the device, which stores float32 or float16.
#pragma once

#include <cstddef>
#include <tenon/plugin/tensor.hpp>

namespace tenon::vulkan {

/// `from` holds float32 or bool. A finite value stays finite in float16.
void encode(const void* from, plugin::DType dtype, size_t count, bool fp16, std::byte* to);
void decode(const std::byte* from, size_t count, bool fp16, float* to);

}  // namespace tenon::vulkan
