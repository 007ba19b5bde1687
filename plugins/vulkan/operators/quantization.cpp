// Quantising, and products of quantised tensors, whose sums are exact.
#include <algorithm>
#include <cstring>
#include <tenon/kit/dtype.hpp>

#include "operators/product.hpp"

namespace tenon::vulkan {
namespace {

/// The operands of kQuantize or kDequantize: the tensor, its scale and its zero point.
std::vector<View> quantization_operands(Lowering& lowering, const Node& node) {
  std::vector<View> operands = {lowering.view(node.input(0)), lowering.view(node.input(1)),
                                lowering.view(node.input(2))};
  const Dims dims = operands[0].dims;
  const auto axis = static_cast<size_t>(node.get_int("axis"));
  const int64_t block = node.get_int("block_size");
  const bool is_even = block > 0 && dims[axis] % block == 0;
  for (size_t i = is_even ? 0 : 1; i < operands.size(); ++i) {
    View& operand = operands[i];
    if (!operand) continue;
    if (block == 0) {
      operand = along_axis(lowering, operand, axis, dims.size());
    } else if (is_even) {  // the axis becomes blocks and places in them
      Dims split = operand.dims;
      split.insert(split.begin() + axis, dims[axis] / block);
      split[axis + 1] = i == 0 ? block : 1;
      operand = lowering.reshape(operand, split);
    } else {
      Dims picks = plain_order(dims[axis]);
      for (int64_t& pick : picks) pick /= block;
      operand = take(lowering, operand, axis, picks);
    }
  }
  return operands;
}

Activation limits_of(Format format) {
  const auto [lowest, highest] = range_of(format);
  return {kIdentity, lowest, highest};
}

bool are_equal_constants(Value a, Value b) {
  if (a == b) return true;
  const auto is_fixed = [](Value value) { return value.is_constant() && !value.is_per_shape(); };
  return is_fixed(a) && is_fixed(b) && a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

/// Whether `next` dequantises just as `node` has quantised.
bool is_undone_by(const Node& node, const Node& next) {
  return next && are_equal_constants(node.input(1), next.input(1)) &&
         are_equal_constants(node.input(2), next.input(2)) &&
         node.get_int("axis") == next.get_int("axis") &&
         node.get_int("block_size") == next.get_int("block_size");
}

bool is_conv(const Node& node) { return node.op().find("Conv") != std::string_view::npos; }

/// A scale or zero point of a product's operand or result, so that it broadcasts to that. A list
/// runs along `axis`, which counts from the back.
View parameter_of(Lowering& lowering, Value value, size_t axis_from_back) {
  View view = lowering.view(value);
  if (!view || (view.rank() > 1 && view.size() > 1)) return view;
  return along_axis(lowering, view, 0, axis_from_back);
}

/// An operand less its zero point.
View centred(Lowering& lowering, Value operand, Value zero, size_t axis_from_back) {
  View x = lowering.view(operand);
  const bool is_zero =
      !zero ||
      (zero.is_constant() && std::all_of(zero.data<uint8_t>(), zero.data<uint8_t>() + zero.size(),
                                         [](uint8_t byte) { return byte == 0; }));
  if (is_zero) return x;
  return lowering.compute(kSub, {x, parameter_of(lowering, zero, axis_from_back)},
                          {x.dims, kInt16});
}

/// The inputs at these places are the two operands and their zero points.
View exact_sums(Lowering& lowering, const Node& node, std::array<size_t, 4> inputs, Value bias) {
  const auto [a, b, a_zero, b_zero] = inputs;
  const auto rank = static_cast<size_t>(node.output().rank());
  Product product;
  product.a = centred(lowering, node.input(a), node.input(a_zero), 2);
  product.b = centred(lowering, node.input(b), node.input(b_zero), is_conv(node) ? rank : 1);
  product.bias = along_axis(lowering, lowering.view(bias), 1, rank);
  product.output = lowering.temporary({dims_of(node.output()), kInt32},
                                      is_conv(node) ? channels_last(node) : Order());
  View sums = product.output;
  is_conv(node) ? emit_conv(lowering, node, std::move(product))
                : emit_matmul(lowering, std::move(product));
  return sums;
}

/// Quantisers give a nearly dead feature a bias at the very end of int32's range.
bool may_wrap_a_sum(Value bias) {
  constexpr int32_t kRoom = 1 << 30;
  return bias && (!bias.is_constant() ||
                  std::any_of(bias.data<int32_t>(), bias.data<int32_t>() + bias.size(),
                              [](int32_t each) { return each > kRoom || each < -kRoom; }));
}

/// Whether `node` dequantises constant bytes with one scale, or one for each entry of `axis`.
bool scales_bytes_along(const Node& node, size_t axis) {
  if (!node || node.op() != "DequantizeLinear" || node.get_int("block_size") != 0) return false;
  const auto is_fixed = [&](size_t i) { return !node.input(i) || node.input(i).is_constant(); };
  return is_fixed(0) && is_fixed(1) && is_fixed(2) && kit::bit_width(node.input(0).dtype()) == 8 &&
         (node.input(1).size() == 1 || node.get_int("axis") == static_cast<int64_t>(axis));
}

}  // namespace

void set_weights(Lowering& lowering, Product& product, Value weights, size_t axis) {
  const Node maker = lowering.maker(weights);
  if (!scales_bytes_along(maker, axis)) {
    product.b = lowering.view(weights);
    return;
  }
  product.b = centred(lowering, maker.input(0), maker.input(2), weights.rank() - axis);
  product.scales = lowering.compute(kCopy, {parameter_of(lowering, maker.input(1), 1)},
                                    {{product.b.dims[axis]}, kFloat32});
}

void lower_quantize(Lowering& lowering, const Node& node) {
  const auto given = static_cast<DType>(node.get_int("precision"));
  const DType precision = given == DType::Undefined ? node.input(1).dtype() : given;
  require(precision == DType::Float32 || precision == DType::Float16,
          "it divides in neither float32 nor float16");
  const std::vector<View> operands = quantization_operands(lowering, node);
  const Activation limits = limits_of(format_of(node.output().dtype()));
  int operation = precision == DType::Float16 ? kQuantizeHalf : kQuantize;
  Value result = node.output();
  if (operation == kQuantize && is_undone_by(node, lowering.follower())) {
    operation = kRequantize;
    result = lowering.follower().output();
    lowering.absorb();
  }
  const View y = lowering.compute(operation, operands,
                                  {operands[0].dims, lowering.target(result).format}, limits);
  lowering.define(result, lowering.reshape(y, dims_of(result)));
}

void lower_dequantize(Lowering& lowering, const Node& node) {
  const std::vector<View> operands = quantization_operands(lowering, node);
  const Target target = lowering.target(node.output());
  const View y = lowering.compute(kDequantize, operands, {operands[0].dims, target.format});
  lowering.define(node.output(), lowering.reshape(y, target.dims));
}

void lower_dynamic_quantize(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const View all = lowering.reshape(x.permuted(x.memory_order()), {x.size()});
  const View low = reduce_rows(lowering, all, {kMin, kNanToZero, {kClip, -kInfinity, 0}}, kFloat32);
  const View high = reduce_rows(lowering, all, {kMax, kNanToZero, {kClip, 0, kInfinity}}, kFloat32);
  const View scale = lowering.compute(kRangeScale, {low, high}, {{}, kFloat32});
  const View zero = lowering.compute(kRangeZero, {low, scale}, {{}, kUInt8}, limits_of(kUInt8));
  lowering.define(node.output(), lowering.compute(kQuantize, {x, scale, zero}, {x.dims, kUInt8},
                                                  limits_of(kUInt8)));
  if (node.output(1)) lowering.define(node.output(1), scale);
  if (node.output(2)) lowering.define(node.output(2), zero);
}

void lower_integer_product(Lowering& lowering, const Node& node) {
  lowering.define(node.output(), exact_sums(lowering, node, {0, 1, 2, 3}, {}));
}

void lower_qlinear_product(Lowering& lowering, const Node& node) {
  require(kit::bit_width(node.input(3).dtype()) == 8, "its weights are not bytes");
  require(node.input(0).rank() > 1 && node.input(3).rank() > 1, "an operand is a vector");
  const Value bias = node.input(8);
  const bool adds_in_floats = may_wrap_a_sum(bias);
  View sums = exact_sums(lowering, node, {0, 3, 2, 5}, adds_in_floats ? Value() : bias);
  if (adds_in_floats) {
    sums = lowering.compute(kAdd, {sums, along_axis(lowering, lowering.view(bias), 1, sums.rank())},
                            {sums.dims, kFloat32});
  }
  const View of_a = parameter_of(lowering, node.input(1), 2);
  const View of_b = parameter_of(lowering, node.input(4), is_conv(node) ? sums.rank() - 1 : 1);
  Dims dims(sums.rank(), 1);
  for (const View& scale : {of_a, of_b}) {
    for (size_t back = 1; back <= scale.rank(); ++back) {
      dims[dims.size() - back] =
          std::max(dims[dims.size() - back], scale.dims[scale.rank() - back]);
    }
  }
  View factor = lowering.compute(kMul, {of_a, of_b}, {dims, kFloat32});
  factor = lowering.compute(kDiv, {factor, lowering.view(node.input(6))}, {dims, kFloat32});
  const Target target = lowering.target(node.output());
  lowering.define(node.output(),
                  lowering.compute(kRescale, {sums, factor, lowering.view(node.input(7))}, target,
                                   limits_of(target.format)));
}

}  // namespace tenon::vulkan
