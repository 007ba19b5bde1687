// How elements are stored on the device.
#pragma once

#include <tenon/plugin/tensor.hpp>
#include <utility>

#include "kernel.hpp"

namespace tenon::vulkan {

/// One of interface.h's, from kFloat32 to kInt64.
using Format = int;

/// The one with the type's own bytes. Raises Unsupported if there is none.
Format format_of(plugin::DType dtype);
int bits_of(Format format);
inline bool is_float(Format format) { return format <= kClampedFloat16; }
/// An integer format that float32 does not hold exactly.
inline bool is_wide(Format format) { return format > kInt16; }
/// Kernels read whole quads, so it is a multiple of 16.
uint64_t bytes_for(int64_t elements, Format format);
/// The lowest and the highest value of an integer format that is not wide.
std::pair<float, float> range_of(Format format);

/// Neither takes kInt64. An integer format is given whole values in its range.
void decode(const void* from, Format format, size_t count, float* to);
void encode(const float* from, size_t count, Format format, void* to);

}  // namespace tenon::vulkan
