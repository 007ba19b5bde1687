// Conversions to and from float32.
// Highway includes this once for each target, hence the toggling guard.
#if defined(TENON_ONEDNN_CONVERT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_ONEDNN_CONVERT_INL
#undef TENON_ONEDNN_CONVERT_INL
#else
#define TENON_ONEDNN_CONVERT_INL
#endif

#include <cstdint>
#include <stdexcept>
#include <tenon/kit/small_floats.hpp>

#include "kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::onednn::HWY_NAMESPACE {

/// Where Highway's float16 is the CPU's own. Its stand-in mishandles NaN and infinity.
inline constexpr bool kConvertsFloat16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

template <class From, class To>
void cast_all(const void* input, void* output, size_t count) {
  const auto* from = static_cast<const From*>(input);
  auto* to = static_cast<To*>(output);
#pragma omp simd
  for (size_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

inline void widen_float16(const uint16_t* input, float* output, size_t count) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  const auto* codes = reinterpret_cast<const hwy::float16_t*>(input);
  size_t done = 0;
  for (; kConvertsFloat16 && done + kLanes <= count; done += kLanes) {
    store(hn::PromoteTo(Floats(), hn::LoadU(halves, codes + done)), output + done);
  }
#pragma omp simd
  for (size_t i = done; i < count; ++i) output[i] = kit::float16_to_float(input[i]);
}

inline void widen(DType dtype, const void* input, float* output, size_t count) {
  const auto* codes = static_cast<const uint16_t*>(input);
  switch (dtype) {
    case DType::Float16:
      return widen_float16(codes, output, count);
    case DType::BFloat16:
#pragma omp simd
      for (size_t i = 0; i < count; ++i) output[i] = kit::bfloat16_to_float(codes[i]);
      return;
    case DType::Float32:
      return cast_all<float, float>(input, output, count);
    case DType::Bool:
    case DType::UInt8:
      return cast_all<uint8_t, float>(input, output, count);
    case DType::Int8:
      return cast_all<int8_t, float>(input, output, count);
    case DType::UInt16:
      return cast_all<uint16_t, float>(input, output, count);
    case DType::Int16:
      return cast_all<int16_t, float>(input, output, count);
    case DType::Int32:
      return cast_all<int32_t, float>(input, output, count);
    case DType::Int64:
      return cast_all<int64_t, float>(input, output, count);
    default:
      throw std::invalid_argument("onednn cannot read this type");
  }
}

template <auto Encode>
void encode_all(const float* input, uint16_t* codes, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) codes[i] = Encode(input[i]);
}

inline void narrow(const float* input, DType dtype, void* output, size_t count) {
  auto* codes = static_cast<uint16_t*>(output);
  switch (dtype) {
    case DType::Float16:
      return encode_all<kit::float_to_float16>(input, codes, count);
    case DType::BFloat16:
      return encode_all<kit::float_to_bfloat16>(input, codes, count);
    case DType::Bool:
    case DType::UInt8:
      return cast_all<float, uint8_t>(input, output, count);
    case DType::Int8:
      return cast_all<float, int8_t>(input, output, count);
    case DType::UInt16:
      return cast_all<float, uint16_t>(input, output, count);
    case DType::Int16:
      return cast_all<float, int16_t>(input, output, count);
    default:
      throw std::invalid_argument("onednn cannot write this type");
  }
}

}  // namespace tenon::onednn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
