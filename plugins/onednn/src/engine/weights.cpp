#include "engine/weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tenon::onednn {
namespace {

std::vector<float> all_as_floats(const Kernels& kernels, Value constant) {
  std::vector<float> floats(constant.size());
  if (kit::bit_width(constant.dtype()) >= 8) {
    kernels.widen(constant.dtype(), constant.data(), floats.data(), floats.size());
    return floats;
  }
  for (size_t i = 0; i < floats.size(); ++i) floats[i] = element_as_float(constant, i);
  return floats;
}

std::vector<float> dequantized(const Kernels& kernels, Node node) {
  std::vector<float> values = all_as_floats(kernels, node.input(0));
  const std::vector<float> scales = all_as_floats(kernels, node.input(1));
  std::vector<float> zeros;
  if (node.input(2)) zeros = all_as_floats(kernels, node.input(2));
  zeros.resize(scales.size());

  // As [outer, length, inner]. One scale for all is one row of one block.
  const plugin::Shape shape = node.input(0).shape();
  const bool single = scales.size() == 1;
  const auto axis = static_cast<size_t>(node.get_int("axis"));
  const auto block = static_cast<size_t>(single ? 0 : node.get_int("block_size"));
  const auto length = static_cast<size_t>(single ? 1 : shape[axis]);
  const size_t inner =
      single ? values.size() : plugin::element_count({&shape[axis] + 1, shape.size() - axis - 1});
  // Scales along the last axis make one row of it.
  const bool along_rows = !single && block == 0 && inner == 1;
  const size_t width = along_rows ? length : inner;
  const bool varies = along_rows || block > 0;
  for (size_t row = 0; row * width < values.size(); ++row) {
    size_t first = along_rows ? 0 : row % length;
    if (block > 0) first = ((row / length * divide_up(length, block)) + (first / block)) * inner;
    float* line = &values[row * width];
    kernels.combine(Arithmetic::Subtract, line, true, &zeros[first], varies, line, width);
    kernels.combine(Arithmetic::Multiply, line, true, &scales[first], varies, line, width);
  }
  return values;
}

}  // namespace

FloatWeights::FloatWeights(const Region& region, Value value) {
  const Value own = region.graph().values()[value.index()];
  if (const Node node = region.dequantizer(value)) {
    converted_ = dequantized(region.kernels(), node);
  } else if (own.dtype() == DType::Float32) {
    given_ = own.data<float>();
  } else {
    converted_ = all_as_floats(region.kernels(), own);
  }
}

void drop_subnormals(float* weights, size_t count) {
  constexpr float kLeastNormal = std::numeric_limits<float>::min();
  constexpr float kOrdinary = 1e-10F;
  int found = 0;
#pragma omp simd reduction(| : found)
  for (size_t i = 0; i < count; ++i) {
    found |=
        static_cast<int>(std::abs(weights[i]) < kLeastNormal) & static_cast<int>(weights[i] != 0);
  }
  const auto is_ordinary = [](float weight) { return std::abs(weight) > kOrdinary; };
  if (found == 0 || std::none_of(weights, weights + count, is_ordinary)) return;
  const auto is_tiny = [](float weight) { return std::abs(weight) < kLeastNormal; };
  std::replace_if(weights, weights + count, is_tiny, 0.0F);
}

float element_as_float(Value constant, size_t index) {
  const DType dtype = constant.dtype();
  if (dtype == DType::Float32) return constant.data<float>()[index];
  if (dtype == DType::Int32) return static_cast<float>(constant.data<int32_t>()[index]);
  const int bits = kit::bit_width(dtype);
  const uint32_t code = kit::code_at(constant.data(), bits, static_cast<int64_t>(index));
  if (kit::is_floating(dtype)) return kit::decode_small_float(dtype, code);
  const bool negative = kit::is_signed_integer(dtype) && (code >> (bits - 1)) != 0;
  return static_cast<float>(static_cast<int32_t>(code) - (negative ? 1 << bits : 0));
}

void describe_weights(const Region& region, Value value, std::vector<Value>& constants,
                      std::string& layout) {
  const auto add = [&](Value constant) {
    layout += constant ? " t" + std::to_string(static_cast<int>(constant.dtype())) : " -";
    if (constant) constants.push_back(constant);
  };
  const Node node = value ? region.dequantizer(value) : Node();
  if (!node) return add(value);
  for (const Value input : node.inputs()) add(input);
  layout += " axis " + std::to_string(node.get_int("axis")) + " block " +
            std::to_string(node.get_int("block_size")) + " of";
  for (const int64_t dim : value.shape()) layout += " " + std::to_string(dim);
}

}  // namespace tenon::onednn
