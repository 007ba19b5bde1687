// The normalisations.
#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

/// Defines the node's output as `x * scale + shift` for each channel, with any fused activation.
void scale_channels(Lowering& lowering, const Node& node, const View& x, const View& scale,
                    const View& shift) {
  Value result = node.output();
  const Activation activation = absorb_activation(lowering, result);
  const std::vector<View> inputs = {x, along_axis(lowering, scale, 1, x.rank()),
                                    along_axis(lowering, shift, 1, x.rank())};
  lowering.define(result,
                  lowering.compute(kScaleShift, inputs, lowering.target(result), activation));
}

}  // namespace

View along_axis(Lowering& lowering, const View& list, size_t axis, size_t rank) {
  if (!list) return {};
  Dims dims(list.size() == 1 ? 0 : rank - axis, 1);
  if (!dims.empty()) dims[0] = list.size();
  return lowering.reshape(list, dims);
}

void lower_layer_norm(Lowering& lowering, const Node& node) {
  require(!node.output(1) && !node.output(2), "it also outputs its statistics");
  const Target target = lowering.target(node.output());
  const Dims& dims = target.dims;
  Dims row_dims(dims.begin(), dims.begin() + node.get_int("axis"));
  row_dims.push_back(product_of(dims) / product_of(row_dims));

  Operands operands;
  for (size_t i = 0; i < 3; ++i) {
    const View input = lowering.view(node.input(i));
    if (input) operands[i] = lowering.reshape(input.broadcast_to(dims), row_dims);
  }
  operands.back() = lowering.temporary({row_dims, target.format});
  emit_normalise(lowering, node.op() == "RMSNormalization" ? kRmsNorm : kLayerNorm, operands,
                 node.get_float("epsilon"));
  lowering.define(node.output(), lowering.reshape(operands.back(), dims));
}

void lower_batch_norm(Lowering& lowering, const Node& node) {
  require(node.get_int("training_mode") == 0, "it is in training mode");
  const auto input = [&](size_t i) { return lowering.view(node.input(i)); };
  const Target list = {dims_of(node.input(1)), kFloat32};
  const View epsilon = lowering.scalar(node.get_float("epsilon"));
  const View spread = lowering.compute(kAdd, {input(4), epsilon}, list, {kSqrt});
  const View scale = lowering.compute(kDiv, {input(1), spread}, list);
  const View centre = lowering.compute(kMul, {input(3), scale}, list);
  scale_channels(lowering, node, input(0), scale, lowering.compute(kSub, {input(2), centre}, list));
}

void lower_group_norm(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const int64_t groups = node.get_int("num_groups", x.dims[1]);
  const Dims dims = {x.dims[0], groups, x.size() / (x.dims[0] * groups)};
  const View rows = lowering.reshape(x, dims);
  const View normal = lowering.temporary({dims, lowering.inner_format()}, rows.memory_order());
  emit_normalise(lowering, kLayerNorm, {rows, {}, {}, normal}, node.get_float("epsilon"));
  scale_channels(lowering, node, lowering.reshape(normal, x.dims), lowering.view(node.input(1)),
                 lowering.view(node.input(2)));
}

void lower_local_response(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const int64_t size = node.get_int("size");
  require(size <= (1 << 14), "its window is out of range");
  Dims dims = x.dims;
  dims[1] += size - 1;
  const View padded = lowering.temporary({dims, kFloat32}, x.memory_order());
  lowering.elementwise(kCopy, {View()}, padded);
  lowering.elementwise(kCopy, {x}, padded.sliced(1, (size - 1) / 2, x.dims[1]));
  // Each channel's window is one more axis over the same memory.
  View windows = padded.sliced(1, 0, x.dims[1]);
  windows.dims.push_back(size);
  windows.strides.push_back(padded.strides[1]);
  const float weight = node.get_float("alpha") / static_cast<float>(size);
  const View sums = reduce_rows(lowering, windows, {kAdd, kSquare, {}, weight}, kFloat32);
  const Target whole = {x.dims, kFloat32};
  View divisor = lowering.compute(
      kAdd, {lowering.reshape(sums, x.dims), lowering.scalar(node.get_float("bias"))}, whole);
  divisor = lowering.compute(kPow, {divisor, lowering.scalar(node.get_float("beta"))}, whole);
  lowering.define(node.output(),
                  lowering.compute(kDiv, {x, divisor}, lowering.target(node.output())));
}

}  // namespace tenon::vulkan
