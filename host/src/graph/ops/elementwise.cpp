// Arithmetic, logic, activations and casts.
#include <numbers>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

Shape broadcast_inputs(const Inference& op) {
  Shape shape = op.shape(0);
  for (size_t i = 1; i < op.input_count(); ++i) {
    if (op.shape(i) != shape) shape = broadcast(shape, op.shape(i));
  }
  return shape;
}

void infer_broadcast(Inference& op) { op.output(0, broadcast_inputs(op)); }

void infer_predicate(Inference& op) { op.output(0, broadcast_inputs(op), DType::Bool); }

void infer_where(Inference& op) { op.output(0, broadcast_inputs(op), op.dtype(1)); }

void infer_prelu(Inference& op) {
  op.expect_broadcast(1, op.shape(0));
  like_input(op);
}

void infer_clip(Inference& op) {
  op.expect_optional_element(1);
  op.expect_optional_element(2);
  like_input(op);
}

void infer_cast(Inference& op) {
  const bool to_text = op.node().get_int("to") == static_cast<int64_t>(DType::String);
  op.output(0, op.shape(0), to_text ? DType::String : op.type_attribute("to"));
}

// Once it is a Cast it no longer waits for its second input, and so a constant one folds.
void infer_cast_like(Inference& op) {
  Node& node = op.node();
  node.attributes.insert(node.attributes.begin(),
                         int_attribute("to", static_cast<int64_t>(op.dtype(1))));
  node.op = "Cast";
  node.inputs.pop_back();
  infer_cast(op);
}

void infer_bit_cast(Inference& op) {
  const DType target = op.type_attribute("to");
  if (dtype_bits(target) != dtype_bits(op.dtype(0))) {
    fail("{} and {} differ in width", dtype_name(op.dtype(0)), dtype_name(target));
  }
  op.output(0, op.shape(0), target);
}

void infer_dropout(Inference& op) {
  op.expect_optional_element(1);
  op.expect_optional_element(2);
  like_input(op);
  op.output(1, op.shape(0), DType::Bool);
}

std::string_view dropout_obstacle(const Graph& graph, const Node& node) {
  const auto is_set = [&](size_t input, bool otherwise) {
    if (node.input(input) == kNone) return otherwise;
    const ConstantPtr& constant = graph.value(node.inputs[input]).constant;
    // By its bytes, since its type is not checked yet.
    return constant && constant->bytes.text().find_first_not_of('\0') != std::string_view::npos;
  };
  return is_set(2, false) && is_set(1, true) ? "training mode" : "";
}

bool dropout_parts(Parts& parts) {
  const ValueId x = parts.input(0);
  parts.finish(0, x);
  if (parts.wants(1)) parts.finish(1, parts.filled(DType::Bool, parts.shape(x), 1));
  return true;
}

bool gelu_parts(Parts& parts) {
  const ValueId x = parts.widened(parts.input(0));
  ValueId curve = kNone;
  if (parts.node().get_string("approximate") == "tanh") {
    const ValueId cube = parts.emit("Mul", {parts.emit("Mul", {x, x}), x});
    const ValueId inner = parts.plus(x, parts.scaled(cube, 0.044715));
    curve =
        parts.emit("Tanh", {parts.scaled(inner, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  } else {
    curve = parts.emit("Erf", {parts.scaled(x, 1 / std::numbers::sqrt2)});
  }
  const ValueId gate = parts.scaled(parts.with_number("Add", curve, 1), 0.5);
  parts.finish(0, parts.cast(parts.emit("Mul", {x, gate}), parts.dtype(parts.input(0))));
  return true;
}

bool hard_swish_parts(Parts& parts) {
  const ValueId x = parts.input(0);
  const ValueId gate = parts.emit("HardSigmoid", {x}, {float_attribute("alpha", 1.0F / 6)});
  parts.finish(0, parts.emit("Mul", {x, gate}));
  return true;
}

bool swish_parts(Parts& parts) {
  const ValueId x = parts.input(0);
  const ValueId gate = parts.emit("Sigmoid", {parts.scaled(x, parts.node().get_float("alpha"))});
  parts.finish(0, parts.emit("Mul", {x, gate}));
  return true;
}

}  // namespace

Rows elementwise_rows() {
  return {
      {"Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Floor Log Mish Reciprocal Round "
       "Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh",
       "X:float -> Y; elementwise", "", like_input},
      {"Abs Erf Sign", "X:number -> Y; elementwise", "", like_input},
      {"Neg Relu", "X:float|signed -> Y; elementwise", "", like_input},
      {"Not", "X:bool -> Y; elementwise", "", like_input},
      {"BitwiseNot", "X:integer -> Y; elementwise", "", like_input},
      {"Celu Elu ThresholdedRelu", "X:float -> Y; elementwise", "alpha:float=1", like_input},
      {"LeakyRelu", "X:float -> Y; elementwise", "alpha:float=0.01", like_input},
      {"Selu", "X:float -> Y; elementwise", "alpha:float=1.67326319 gamma:float=1.05070102",
       like_input},
      {"HardSigmoid", "X:float -> Y; elementwise", "alpha:float=0.2 beta:float=0.5", like_input},
      {"Shrink", "X:number -> Y; elementwise", "bias:float=0 lambd:float=0.5", like_input},
      {"Gelu", "X:float -> Y; elementwise", "approximate:string=none|tanh", like_input, gelu_parts},
      {"HardSwish", "X:float -> Y; elementwise", "", like_input, hard_swish_parts},
      {"Swish", "X:float -> Y; elementwise", "alpha:float=1", like_input, swish_parts},
      {"PRelu", "X:number slope:X -> Y; elementwise", "", infer_prelu},
      {"Clip", "X:number min?:X max?:X -> Y; elementwise", "", infer_clip},
      {"IsNaN", "X:float|minifloat -> Y; elementwise", "", infer_predicate},
      {"IsInf", "X:float|minifloat -> Y; elementwise",
       "detect_negative:flag=1 detect_positive:flag=1", infer_predicate},
      {"Add Sub Mul Div", "A:number B:A -> C; elementwise", "", infer_broadcast},
      {"Mod", "A:number B:A -> C; elementwise", "fmod:flag=0", infer_broadcast},
      {"Pow", "X:float|index Y:number -> Z; elementwise", "", infer_broadcast},
      {"And Or Xor", "A:bool B:A -> C; elementwise", "", infer_broadcast},
      {"BitwiseAnd BitwiseOr BitwiseXor", "A:integer B:A -> C; elementwise", "", infer_broadcast},
      {"BitShift", "X:integer Y:X -> Z; elementwise", "direction:string!=LEFT|RIGHT",
       infer_broadcast},
      {"Equal", "A:number|bool|string B:A -> C; elementwise", "", infer_predicate},
      {"Greater GreaterOrEqual Less LessOrEqual", "A:number B:A -> C; elementwise", "",
       infer_predicate},
      {"Max Min", "inputs*:number -> Y; elementwise", "", infer_broadcast},
      {"Mean Sum", "inputs*:float -> Y; elementwise", "", infer_broadcast},
      {"Where", "condition:bool X:any Y:X -> output; elementwise", "", infer_where},
      {"Cast", "input:any -> output; elementwise",
       "to:int! saturate:flag=1 round_mode:string=up|down|nearest", infer_cast},
      {"CastLike", "input:any target_type:any -> output; replaced",
       "saturate:flag=1 round_mode:string=up|down|nearest", infer_cast_like},
      {"BitCast", "input:any -> output; elementwise", "to:int!", infer_bit_cast},
      {"Dropout",
       "data:float|minifloat $ratio?:float|minifloat $training_mode?:bool -> output mask?; random",
       "seed:int", infer_dropout, dropout_parts, dropout_obstacle},
  };
}

}  // namespace tenon::ops
