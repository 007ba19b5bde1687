// What ONNX Runtime's optimisers write in image and diffusion models, mostly with channels last.
#include <string>
#include <utility>

#include "graph/ops/channels_last.hpp"

namespace tenon::ops {
namespace {

Shape image_shape(const Inference& op, size_t input) {
  op.expect_min_rank(input, 3);
  return with_channels(op.shape(input), Channels::First);
}

void infer_nhwc_pool(Inference& op) {
  op.output(0, with_channels(pool_shape(op, image_shape(op, 0)), Channels::Last));
}

bool nhwc_pool_parts(Parts& parts) {
  const ValueId y =
      parts.emit("MaxPool", {with_channels(parts, parts.input(0), Channels::First)},
                 parts.attributes({"kernel_shape", "strides", "dilations", "pads", "ceil_mode"}));
  parts.finish(0, with_channels(parts, y, Channels::Last));
  return true;
}

void infer_nhwc_conv(Inference& op) {
  op.expect_rank(1, op.rank(0));
  const Shape shape = convolution_shape(op, image_shape(op, 0), image_shape(op, 1));
  op.expect_shape(2, {shape[1]});
  op.output(0, with_channels(shape, Channels::Last));
}

bool nhwc_conv_parts(Parts& parts) {
  const ValueId x = with_channels(parts, parts.input(0), Channels::First);
  const ValueId w = with_channels(parts, parts.input(1), Channels::First);
  const ValueId y =
      parts.emit("Conv", {x, w, parts.input(2)},
                 parts.attributes({"kernel_shape", "strides", "dilations", "pads", "group"}));
  parts.finish(0, with_channels(parts, y, Channels::Last));
  return true;
}

enum GroupNormInput : size_t { kGroupScale = 1, kGroupShift, kGroupSkip, kGroupBias };

void infer_fused_group_norm(Inference& op) {
  op.expect_rank(0, 4);
  const Shape& x = op.shape(0);
  const int64_t channels = x[op.node().get_int("channels_last") != 0 ? 3 : 1];
  if (const int64_t groups = op.positive("groups"); channels % groups != 0) {
    fail("{} channels do not divide into {}", channels, counted(groups, "group"));
  }
  for (const size_t input : {kGroupScale, kGroupShift, kGroupBias}) {
    op.expect_shape(input, {channels});
  }
  if (op.has(kGroupSkip) && op.rank(kGroupSkip) == 2) {
    op.expect_shape(kGroupSkip, {x[0], channels});
  } else if (op.has(kGroupSkip)) {
    op.expect_rank(kGroupSkip, 4);
    op.expect_broadcast(kGroupSkip, x);
  }
  like_input(op);
  op.output(1, x);
}

bool fused_group_norm_parts(Parts& parts) {
  const Node& node = parts.node();
  const bool is_last = node.get_int("channels_last") != 0;
  // In float32, since the scale's type need not be the image's.
  const auto operand = [&](size_t input) {
    if (!parts.has(input)) return kNone;
    const ValueId value = parts.cast(parts.input(input), DType::Float32);
    Shape shape = parts.shape(value);
    if (shape.size() == 4 && is_last) return with_channels(parts, value, Channels::First);
    if (shape.size() == 4 || input < kGroupSkip) return value;
    return parts.reshape(value, joined(shape, Shape{1, 1}));
  };
  const auto finish = [&](size_t output, ValueId value) {
    if (is_last) value = with_channels(parts, value, Channels::Last);
    parts.finish(output, parts.cast(value, parts.dtype(parts.input(0))));
  };
  const ValueId x = operand(0);
  const ValueId skipped = parts.plus(x, operand(kGroupSkip));
  const ValueId sum = parts.plus(skipped, operand(kGroupBias));
  const ValueId y =
      parts.emit("GroupNormalization", {sum, operand(kGroupScale), operand(kGroupShift)},
                 {int_attribute("num_groups", node.get_int("groups")),
                  float_attribute("epsilon", node.get_float("epsilon"))});
  finish(0, node.get_int("activation") != 0 ? parts.emit("Swish", {y}) : y);
  if (parts.wants(1)) finish(1, sum);
  return true;
}

void infer_bias_add(Inference& op) {
  op.expect_min_rank(0, 1);
  op.expect_shape(1, {op.shape(0).back()});
  op.expect_shape(2, op.shape(0));
  like_input(op);
}

bool bias_add_parts(Parts& parts) {
  parts.finish(0, parts.plus(parts.plus(parts.input(0), parts.input(1)), parts.input(2)));
  return true;
}

void infer_bias_split_gelu(Inference& op) {
  op.expect_min_rank(0, 1);
  Shape shape = op.shape(0);
  op.expect_shape(1, {shape.back()});
  if (shape.back() % 2 != 0) fail("a last axis of {} has no two halves", shape.back());
  shape.back() /= 2;
  op.output(0, std::move(shape));
}

bool bias_split_gelu_parts(Parts& parts) {
  const ValueId x = parts.plus(parts.input(0), parts.input(1));
  const Shape shape = parts.shape(x);
  const int64_t axis = std::ssize(shape) - 1;
  const int64_t half = shape.back() / 2;
  const ValueId gate = parts.emit("Gelu", {parts.slice(x, axis, half, 2 * half)});
  parts.finish(0, parts.emit("Mul", {parts.slice(x, axis, 0, half), gate}));
  return true;
}

}  // namespace

Rows microsoft_images_rows() {
  const char* group_norm = "groups:int! activation:flag! epsilon:float=1e-5 channels_last:flag=1";
  return {
      {"com.microsoft::NhwcMaxPool", "x:byte -> y",
       "kernel_shape:ints! strides:ints dilations:ints pads:ints "
       "auto_pad:string=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode:flag=0",
       infer_nhwc_pool, nhwc_pool_parts},
      {"com.microsoft::NhwcConv", "X:float W:X B?:X -> Y", std::string(kConvAttributes),
       infer_nhwc_conv, nhwc_conv_parts},
      {"com.microsoft::GroupNorm", "X:float16|float32 gamma:float16|float32 beta:gamma -> Y",
       group_norm, infer_fused_group_norm, fused_group_norm_parts},
      {"com.microsoft::SkipGroupNorm",
       "X:float16|float32 gamma:float16|float32 beta:gamma skip:X bias?:X -> Y S?", group_norm,
       infer_fused_group_norm, fused_group_norm_parts},
      {"com.microsoft::BiasAdd", "X:float bias:X skip:X -> Y", "", infer_bias_add, bias_add_parts},
      {"com.microsoft::BiasSplitGelu", "X:float bias:X -> Y", "", infer_bias_split_gelu,
       bias_split_gelu_parts},
  };
}

}  // namespace tenon::ops
