#include "region/encoding.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <tenon/kit/small_floats.hpp>

namespace tenon::vulkan {

void encode(const void* from, plugin::DType dtype, size_t count, bool fp16, std::byte* to) {
  const bool is_bool = dtype == plugin::DType::Bool;
  if (!is_bool && !fp16) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    const float value = is_bool ? static_cast<float>(static_cast<const uint8_t*>(from)[i] != 0)
                                : static_cast<const float*>(from)[i];
    if (fp16) {
      reinterpret_cast<uint16_t*>(to)[i] = kit::float_to_float16(
          // Storage saturates: a mask's lowest float32 must stay finite.
          std::isinf(value) ? value : std::clamp(value, -65504.0F, 65504.0F));
    } else {
      reinterpret_cast<float*>(to)[i] = value;
    }
  }
}

void decode(const std::byte* from, size_t count, bool fp16, float* to) {
  if (!fp16) {
    std::memcpy(to, from, count * sizeof(float));
    return;
  }
  for (size_t i = 0; i < count; ++i)
    to[i] = kit::float16_to_float(reinterpret_cast<const uint16_t*>(from)[i]);
}

}  // namespace tenon::vulkan
