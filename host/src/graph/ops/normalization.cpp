// Normalisation layers.
#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

DType stash_type(const Inference& op) {
  const DType type = op.type_attribute("stash_type");
  if (!is_float(type)) fail("attribute \"stash_type\" is {}; expected a float", dtype_name(type));
  return type;
}

void infer_batch_norm(Inference& op) {
  op.expect_min_rank(0, 1);
  const Shape channels = {op.rank(0) == 1 ? 1 : op.shape(0)[1]};
  for (size_t input = 1; input < op.input_count(); ++input) op.expect_shape(input, channels);
  if (op.node().outputs.size() > 1 && op.node().get_int("training_mode") == 0) {
    fail("has running statistics as outputs, but training_mode is 0");
  }
  like_input(op);
  op.output(1, channels, op.dtype(3));
  op.output(2, channels, op.dtype(3));
}

void infer_layer_norm(Inference& op) {
  const int64_t axis = op.axis(op.rank(0));
  op.expect_broadcast(1, op.shape(0));
  op.expect_broadcast(2, op.shape(0));
  // ONNX Runtime's own LayerNormalization, from before opset 17, gives the scale's type.
  if (op.dtype(1) != op.dtype(0)) op.node().domain = kPartsDomain;
  op.output(0, op.shape(0), op.dtype(1));
  const DType stash = stash_type(op);
  if (op.node().outputs.size() == 1) return;
  Shape statistics = op.shape(0);
  std::fill(statistics.begin() + axis, statistics.end(), 1);
  op.output(1, statistics, stash);
  op.output(2, statistics, stash);
}

struct Standardised {
  ValueId values;
  ValueId mean;
  ValueId deviation;
};

ValueId root_mean_square(Parts& parts, ValueId x, const Ints& axes, double epsilon) {
  const ValueId mean_square = parts.reduce("ReduceMean", parts.emit("Mul", {x, x}), axes);
  return parts.emit("Sqrt", {parts.with_number("Add", mean_square, epsilon)});
}

Standardised standardise(Parts& parts, ValueId input, const Ints& axes, double epsilon) {
  const ValueId x = parts.widened(input);
  const ValueId mean = parts.reduce("ReduceMean", x, axes);
  const ValueId centred = parts.emit("Sub", {x, mean});
  const ValueId deviation = root_mean_square(parts, centred, axes, epsilon);
  return {parts.emit("Div", {centred, deviation}), mean, deviation};
}

Ints axes_from_attribute(const Parts& parts) {
  return counting(parts.node().get_int("axis"), std::ssize(parts.shape(parts.input(0))));
}

bool layer_norm_parts(Parts& parts) {
  const ValueId x = parts.input(0);
  const auto stash = static_cast<DType>(parts.node().get_int("stash_type"));
  const Standardised result =
      standardise(parts, x, axes_from_attribute(parts), parts.node().get_float("epsilon"));
  const ValueId y = parts.emit("Mul", {parts.cast(result.values, parts.dtype(x)), parts.input(1)});
  parts.finish(0, parts.plus(y, parts.input(2)));
  if (parts.wants(1)) parts.finish(1, parts.cast(result.mean, stash));
  if (parts.wants(2)) {
    parts.finish(2, parts.cast(parts.emit("Reciprocal", {result.deviation}), stash));
  }
  return true;
}

bool mixed_layer_norm_parts(Parts& parts) {
  const Node& node = parts.node();
  const DType type = parts.dtype(parts.input(1));
  const bool is_double = type == DType::Float64 || parts.dtype(parts.input(0)) == DType::Float64;
  const DType wide = is_double ? DType::Float64 : DType::Float32;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) input = parts.cast(input, wide);
  const std::vector<ValueId> results =
      parts.emit_many(node.outputs.size(), node.op, std::move(inputs), node.attributes);
  parts.finish(0, parts.cast(results[0], type));
  for (size_t i = 1; i < results.size(); ++i) parts.finish(i, results[i]);
  return true;
}

void infer_rms_norm(Inference& op) {
  op.axis(op.rank(0));
  stash_type(op);
  op.expect_broadcast(1, op.shape(0));
  op.output(0, op.shape(0), op.dtype(1));
}

bool rms_norm_parts(Parts& parts) {
  const ValueId x = parts.widened(parts.input(0));
  const ValueId scale = parts.input(1);
  const ValueId rms =
      root_mean_square(parts, x, axes_from_attribute(parts), parts.node().get_float("epsilon"));
  const ValueId y = parts.cast(parts.emit("Div", {x, rms}), parts.dtype(scale));
  parts.finish(0, parts.emit("Mul", {y, scale}));
  return true;
}

void infer_instance_norm(Inference& op) {
  op.expect_min_rank(0, 2);
  op.expect_shape(1, {op.shape(0)[1]});
  op.expect_shape(2, {op.shape(0)[1]});
  like_input(op);
}

void infer_group_norm(Inference& op) {
  infer_instance_norm(op);
  stash_type(op);
  const int64_t groups = op.positive("num_groups");
  if (op.shape(0)[1] % groups != 0) {
    fail("{} channels do not divide into {}", op.shape(0)[1], counted(groups, "group"));
  }
}

// InstanceNormalization is the case of one group for each channel. Each group is one row of a
// LayerNormalization, which backends do in a single pass.
bool group_norm_parts(Parts& parts) {
  const ValueId x = parts.input(0);
  const Shape shape = parts.shape(x);
  if (product(shape) == 0) {
    parts.finish(0, x);
    return true;
  }
  const int64_t rows = shape[0] * parts.node().get_int("num_groups", shape[1]);
  const int64_t length = product(shape) / rows;
  const ValueId normalised =
      parts.emit("LayerNormalization",
                 {parts.reshape(x, {rows, length}), parts.filled(parts.dtype(x), {length}, 1)},
                 {float_attribute("epsilon", parts.node().get_float("epsilon"))});
  Shape channels(shape.size() - 1, 1);
  channels[0] = shape[1];
  const ValueId y = parts.emit(
      "Mul", {parts.reshape(normalised, shape), parts.reshape(parts.input(1), channels)});
  parts.finish(0, parts.plus(y, parts.reshape(parts.input(2), channels)));
  return true;
}

void infer_mean_variance_norm(Inference& op) {
  op.axes(op.rank(0));
  like_input(op);
}

bool mean_variance_norm_parts(Parts& parts) {
  const Dims given = parts.node().get_ints("axes");
  const Ints axes(given.begin(), given.end());
  const ValueId x = parts.widened(parts.input(0));
  const ValueId centred = parts.emit("Sub", {x, parts.reduce("ReduceMean", x, axes)});
  // Unlike the other layers, this one adds its epsilon after the square root.
  const ValueId deviation =
      parts.with_number("Add", root_mean_square(parts, centred, axes, 0), 1e-9);
  parts.finish(0, parts.cast(parts.emit("Div", {centred, deviation}), parts.dtype(parts.input(0))));
  return true;
}

void infer_lp_norm(Inference& op) {
  op.axis(op.rank(0));
  if (const int64_t p = op.node().get_int("p"); p != 1 && p != 2) {
    fail("attribute \"p\" is {}; expected 1 or 2", p);
  }
  like_input(op);
}

bool lp_norm_parts(Parts& parts) {
  const ValueId x = parts.widened(parts.input(0));
  const ValueId norm = parts.reduce(parts.node().get_int("p") == 1 ? "ReduceL1" : "ReduceL2", x,
                                    {parts.node().get_int("axis")});
  // Zeros stay zeros.
  const ValueId divisor =
      parts.emit("Where", {parts.with_number("Equal", norm, 0), parts.scalar_like(x, 1), norm});
  parts.finish(0, parts.cast(parts.emit("Div", {x, divisor}), parts.dtype(parts.input(0))));
  return true;
}

void infer_lrn(Inference& op) {
  op.expect_min_rank(0, 2);
  op.positive("size");
  like_input(op);
}

}  // namespace

Rows normalization_rows() {
  const char* layer_ports = "X:float Scale:float B?:Scale -> Y Mean? InvStdDev?";
  const std::string layer = "axis:int=-1 epsilon:float=1e-5 stash_type:int=1";
  return {
      {"BatchNormalization",
       "X:float scale:float B:scale input_mean:float input_var:input_mean "
       "-> Y running_mean? running_var?",
       "epsilon:float=1e-5 momentum:float=0.9 training_mode:flag=0", infer_batch_norm},
      {"LayerNormalization", layer_ports, layer, infer_layer_norm, layer_norm_parts},
      {"tenon::LayerNormalization", layer_ports, layer, infer_layer_norm, mixed_layer_norm_parts},
      {"RMSNormalization", "X:float scale:float -> Y", layer, infer_rms_norm, rms_norm_parts},
      {"InstanceNormalization", "input:float scale:input B:input -> output", "epsilon:float=1e-5",
       infer_instance_norm, group_norm_parts},
      {"GroupNormalization", "X:float scale:X bias:X -> Y",
       "num_groups:int! epsilon:float=1e-5 stash_type:int=1", infer_group_norm, group_norm_parts},
      {"MeanVarianceNormalization", "X:float -> Y", "axes:ints=0,2,3", infer_mean_variance_norm,
       mean_variance_norm_parts},
      {"LpNormalization", "input:float -> output", "axis:int=-1 p:int=2", infer_lp_norm,
       lp_norm_parts},
      {"LRN", "X:float -> Y", "size:int! alpha:float=0.0001 beta:float=0.75 bias:float=1",
       infer_lrn},
  };
}

}  // namespace tenon::ops
