// What ONNX Runtime's dynamic quantiser, and its optimiser after it, make of products and LSTMs.
#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

// The scale, zero point and bias that go with the columns of the weights at input 1.
void infer_scaled_product(Inference& op, size_t scale, size_t zero_point, size_t bias) {
  op.expect_min_rank(1, op.has(bias) ? 2 : 1);
  const int64_t columns = op.rank(1) == 1 ? 1 : op.shape(1).back();
  for (const size_t input : {scale, zero_point}) op.expect_one_or_each(input, columns);
  op.expect_shape(bias, {columns});
  op.output(0, matmul_shape(op.shape(0), op.shape(1)), op.dtype(scale));
}

void infer_dynamic_matmul(Inference& op) { infer_scaled_product(op, 2, 3, 4); }

bool dynamic_matmul_parts(Parts& parts) {
  const std::vector<ValueId> a = parts.emit_many(3, "DynamicQuantizeLinear", {parts.input(0)});
  const ValueId y =
      parts.integer_product({a[0], a[1], a[2]}, {parts.input(1), parts.input(2), parts.input(3)});
  parts.finish(0, parts.plus(y, parts.input(4)));
  return true;
}

void infer_matmul_to_float(Inference& op) {
  for (const size_t input : {2, 4}) op.expect_one_element(input);
  infer_scaled_product(op, 3, 5, 6);
}

bool matmul_to_float_parts(Parts& parts) {
  const ValueId y = parts.integer_product({parts.input(0), parts.input(2), parts.input(4)},
                                          {parts.input(1), parts.input(3), parts.input(5)});
  parts.finish(0, parts.plus(y, parts.input(6)));
  return true;
}

// W's scale and zero point follow LSTM's own inputs, and R's follow those.
constexpr size_t kFirstLstmScale = 8;

void infer_dynamic_lstm(Inference& op) {
  infer_lstm(op, WeightOrder::GatesLast);
  const Shape& w = op.shape(1);
  for (size_t input = kFirstLstmScale; input < op.input_count(); ++input) {
    op.expect_shape(input, op.rank(input) == 1 ? Shape{w[0]} : Shape{w[0], w[2]});
  }
}

// ONNX Runtime also rounds the hidden state to 8 bits at each step. LSTM cannot, and is the nearer
// to the model that was quantised.
bool dynamic_lstm_parts(Parts& parts) {
  const auto weights = [&](size_t input) {
    const auto along_gates = [&](size_t parameter) {
      const ValueId value = parts.cast(parts.input(parameter), DType::Float32);
      Shape shape = parts.shape(value);
      shape.resize(3, 1);
      return parts.reshape(value, shape);
    };
    const size_t scale = kFirstLstmScale + (2 * (input - 1));
    const ValueId steps =
        parts.cast(parts.transpose(parts.input(input), {0, 2, 1}), DType::Float32);
    return parts.emit("Mul",
                      {parts.emit("Sub", {steps, along_gates(scale + 1)}), along_gates(scale)});
  };
  std::vector<ValueId> inputs = parts.node().inputs;
  inputs.resize(kFirstLstmScale);
  inputs[0] =
      parts.emit("DequantizeLinear", parts.emit_many(3, "DynamicQuantizeLinear", {inputs[0]}));
  for (const size_t input : {1, 2}) inputs[input] = weights(input);
  const std::vector<ValueId> results =
      parts.emit_many(3, "LSTM", std::move(inputs), parts.node().attributes);
  for (size_t i = 0; i < results.size(); ++i) parts.finish(i, results[i]);
  return true;
}

}  // namespace

Rows microsoft_quantized_rows() {
  return {
      {"com.microsoft::DynamicQuantizeMatMul",
       "A:float32 B:byte b_scale:A b_zero_point?:B bias?:A -> Y", "", infer_dynamic_matmul,
       dynamic_matmul_parts},
      {"com.microsoft::MatMulIntegerToFloat",
       "A:byte B:byte a_scale:float b_scale:a_scale a_zero_point?:A b_zero_point?:B bias?:a_scale "
       "-> Y",
       "", infer_matmul_to_float, matmul_to_float_parts},
      {"com.microsoft::DynamicQuantizeLSTM",
       "X:float32 W:byte R:W B?:X sequence_lens?:int32 initial_h?:X initial_c?:X P?:X W_scale:X "
       "W_zero_point:W R_scale:X R_zero_point:W -> Y? Y_h? Y_c?",
       std::string(kRecurrentAttributes) + "input_forget:flag=0", infer_dynamic_lstm,
       dynamic_lstm_parts},
  };
}

}  // namespace tenon::ops
