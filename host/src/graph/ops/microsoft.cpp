// The fusions that ONNX Runtime's optimiser leaves in a model, but for attention. Each one's parts
// are the largest standard operators that express it.
#include <algorithm>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

void infer_bias_gelu(Inference& op) {
  if (op.has(1)) {
    op.expect_min_rank(0, 1);
    op.expect_shape(1, {op.shape(0).back()});
  }
  like_input(op);
}

bool bias_gelu_parts(Parts& parts) {
  const bool fast = parts.node().op == "FastGelu";
  parts.finish(0, parts.emit("Gelu", {parts.plus(parts.input(0), parts.input(1))},
                             {string_attribute("approximate", fast ? "tanh" : "none")}));
  return true;
}

bool quick_gelu_parts(Parts& parts) {
  parts.finish(0, parts.emit("Swish", {parts.input(0)}, parts.attributes({"alpha"})));
  return true;
}

// How FusedMatMul orders the axes of its left (0) or right (1) operand.
Ints operand_order(const Node& node, size_t input, int64_t rank) {
  Ints order = counting(0, rank);
  if (node.get_int(input == 0 ? "transBatchA" : "transBatchB") != 0) {
    if (rank < 3) fail("an operand of rank {} has no batch to transpose", rank);
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (node.get_int(input == 0 ? "transA" : "transB") != 0 && rank > 1) {
    std::swap(order[rank - 2], order[rank - 1]);
  }
  return order;
}

void infer_fused_matmul(Inference& op) {
  const auto operand = [&](size_t input) {
    Shape shape = operand_order(op.node(), input, op.rank(input));
    for (int64_t& axis : shape) axis = op.shape(input)[axis];
    return shape;
  };
  op.output(0, matmul_shape(operand(0), operand(1)));
}

bool fused_matmul_parts(Parts& parts) {
  const float alpha = parts.node().get_float("alpha");
  const auto operand = [&](size_t input) {
    // Alpha may be what brings the product back within a 16-bit float's range.
    const ValueId value = alpha == 1 ? parts.input(input) : parts.widened(parts.input(input));
    Ints order = operand_order(parts.node(), input, std::ssize(parts.shape(value)));
    return std::ranges::is_sorted(order) ? value : parts.transpose(value, std::move(order));
  };
  const ValueId y = parts.emit("MatMul", {operand(0), operand(1)});
  parts.finish(0, parts.cast(parts.scaled(y, alpha), parts.dtype(parts.input(0))));
  return true;
}

void infer_fused_conv(Inference& op) {
  const std::string_view activation = op.node().get_string("activation");
  const size_t needed = activation == "Clip" || activation == "HardSigmoid" ? 2
                        : activation == "LeakyRelu"                         ? 1
                                                                            : 0;
  if (op.node().get_floats("activation_params").size() < needed) {
    fail("activation {} needs {} in activation_params", activation, counted(needed, "value"));
  }
  Shape shape = convolution_shape(op, op.shape(0), 1);
  op.expect_shape(2, {shape[1]});
  op.expect_shape(3, shape);
  op.output(0, std::move(shape));
}

bool fused_conv_parts(Parts& parts) {
  const ValueId conv =
      parts.emit("Conv", {parts.input(0), parts.input(1), parts.input(2)},
                 parts.attributes({"kernel_shape", "strides", "dilations", "pads", "group"}));
  ValueId y = parts.plus(conv, parts.input(3));
  const std::string activation(parts.node().get_string("activation"));
  const auto values = parts.node().get_floats("activation_params");
  if (activation == "Clip") {
    y = parts.emit("Clip", {y, parts.scalar_like(y, values[0]), parts.scalar_like(y, values[1])});
  } else if (activation == "HardSigmoid") {
    y = parts.emit(activation, {y},
                   {float_attribute("alpha", values[0]), float_attribute("beta", values[1])});
  } else if (activation == "LeakyRelu") {
    y = parts.emit(activation, {y}, {float_attribute("alpha", values[0])});
  } else if (activation != "Identity") {
    y = parts.emit(activation, {y});
  }
  parts.finish(0, y);
  return true;
}

bool fused_gemm_parts(Parts& parts) {
  ValueId y = parts.emit("Gemm", parts.node().inputs,
                         parts.attributes({"alpha", "beta", "transA", "transB"}));
  const std::string activation(parts.node().get_string("activation"));
  std::vector<Attribute> settings;
  for (const AttributeForm& form : find_operator({.op = activation})->attributes) {
    const std::string& name = form.attribute.name;
    const float value = parts.node().get_float("activation_" + name, form.attribute.floats[0]);
    settings.push_back(float_attribute(name, value));
  }
  if (activation != "Identity") y = parts.emit(activation, {y}, std::move(settings));
  parts.finish(0, y);
  return true;
}

void infer_skip_layer_norm(Inference& op) {
  op.expect_min_rank(0, 1);
  Shape shape = op.shape(0);
  op.expect_broadcast(1, shape);
  for (size_t input = 2; input < op.input_count(); ++input) op.expect_shape(input, {shape.back()});
  like_input(op);
  op.output(3, shape);
  shape.back() = 1;
  op.output(1, shape, DType::Float32);
  op.output(2, shape, DType::Float32);
}

// The statistics serve only training, and ONNX Runtime does not compute them either.
std::string_view skip_layer_norm_obstacle(const Graph& /*graph*/, const Node& node) {
  return node.output(1) != kNone || node.output(2) != kNone ? "statistics as outputs" : "";
}

bool skip_layer_norm_parts(Parts& parts) {
  const bool simplified = parts.node().op == "SkipSimplifiedLayerNormalization";
  const DType type = parts.dtype(parts.input(0));
  // The sum may pass the largest float16.
  const auto operand = [&](size_t input) {
    const bool narrow = parts.has(input) && type == DType::Float16;
    return narrow ? parts.widened(parts.input(input)) : parts.input(input);
  };
  // The bias first: it usually belongs to the matrix product just before.
  const ValueId x = operand(0);
  const ValueId biased = parts.plus(x, operand(simplified ? 3 : 4));
  const ValueId sum = parts.plus(biased, operand(1));
  const ValueId y =
      parts.emit(simplified ? "RMSNormalization" : "LayerNormalization",
                 {sum, operand(2), simplified ? kNone : operand(3)}, parts.attributes({"epsilon"}));
  parts.finish(0, parts.cast(y, type));
  if (parts.wants(3)) parts.finish(3, parts.cast(sum, type));
  return true;
}

enum EmbedInput : size_t {
  kWordIds,
  kSegmentIds,
  kWordTable,
  kPositionTable,
  kSegmentTable,
  kEmbedScale,
  kEmbedBias,
  kTokenMask,
  kPositionIds,
};

// In place of positions, QEmbedLayerNormalization has a scale for each input from the word table
// to the bias, and then a zero point for each.
bool is_quantised_embedding(const Node& node) { return node.op == "QEmbedLayerNormalization"; }
size_t embedding_scale(size_t input) { return kPositionIds + input - kWordTable; }
size_t embedding_zero_point(size_t input) {
  return embedding_scale(input) + kTokenMask - kWordTable;
}

bool has_position_ids(const Node& node) {
  return !is_quantised_embedding(node) && node.input(kPositionIds) != kNone;
}

void infer_embed_layer_norm(Inference& op) {
  for (const size_t input : {kWordIds, kWordTable, kPositionTable, kSegmentTable}) {
    op.expect_rank(input, 2);
  }
  const Shape& tokens = op.shape(kWordIds);
  const int64_t hidden = op.shape(kWordTable)[1];
  if (op.has(kSegmentIds) != op.has(kSegmentTable)) {
    fail("segment_ids and segment_embedding go together");
  }
  for (const size_t input : {kSegmentIds, kTokenMask}) op.expect_shape(input, tokens);
  for (const size_t input : {kEmbedScale, kEmbedBias}) op.expect_shape(input, {hidden});
  for (const size_t input : {kPositionTable, kSegmentTable}) {
    if (op.has(input)) op.expect_shape(input, {op.shape(input)[0], hidden});
  }
  if (has_position_ids(op.node())) {
    op.expect_broadcast(kPositionIds, tokens);
  } else if (tokens[1] > op.shape(kPositionTable)[0]) {
    fail("a sequence of {} is longer than the {} that have a position embedding",
         counted(tokens[1], "token"), op.shape(kPositionTable)[0]);
  }
  const Shape shape = {tokens[0], tokens[1], hidden};
  const DType type =
      op.dtype(is_quantised_embedding(op.node()) ? embedding_scale(kWordTable) : kWordTable);
  op.output(0, shape, type);
  op.output(1, {tokens[0]}, DType::Int32);
  op.output(2, shape, type);
}

void infer_quantised_embedding(Inference& op) {
  for (size_t input = kPositionIds; input < op.input_count(); ++input) op.expect_one_element(input);
  if (op.has(kSegmentTable) && !op.has(embedding_scale(kSegmentTable))) {
    fail("segment_embedding has no scale");
  }
  infer_embed_layer_norm(op);
}

bool embed_layer_norm_parts(Parts& parts) {
  const Shape tokens = parts.shape(parts.input(kWordIds));
  const auto real = [&](size_t input, ValueId value) {
    if (!is_quantised_embedding(parts.node())) return value;
    return parts.dequantized(
        {value, parts.input(embedding_scale(input)), parts.input(embedding_zero_point(input))});
  };
  const auto look_up = [&](size_t table, ValueId ids) {
    return real(table, parts.emit("Gather", {parts.input(table), ids}));
  };
  const ValueId positions =
      has_position_ids(parts.node()) ? parts.input(kPositionIds) : parts.iota({tokens[1]});
  ValueId sum = look_up(kWordTable, parts.input(kWordIds));
  sum = parts.plus(sum, look_up(kPositionTable, positions));
  if (parts.has(kSegmentIds))
    sum = parts.plus(sum, look_up(kSegmentTable, parts.input(kSegmentIds)));
  const ValueId gamma = real(kEmbedScale, parts.input(kEmbedScale));
  const ValueId beta = real(kEmbedBias, parts.input(kEmbedBias));
  parts.finish(0,
               parts.emit("LayerNormalization", {sum, gamma, beta}, parts.attributes({"epsilon"})));
  parts.finish(2, sum);
  if (!parts.wants(1)) return true;
  if (parts.has(kTokenMask)) {
    const ValueId kept = parts.with_number("Equal", parts.input(kTokenMask), 1);
    const ValueId lengths = parts.reduce("ReduceSum", parts.cast(kept, DType::Int32), {1});
    parts.finish(1, parts.reshape(lengths, {tokens[0]}));
  } else {
    parts.finish(1, parts.filled(DType::Int32, {tokens[0]}, 0));
  }
  return true;
}

}  // namespace

Rows microsoft_rows() {
  return {
      {"com.microsoft::Gelu", "X:float -> Y", "", like_input, bias_gelu_parts},
      {"com.microsoft::BiasGelu", "A:float B:A -> C", "", infer_bias_gelu, bias_gelu_parts},
      {"com.microsoft::FastGelu", "X:float bias?:X -> Y", "", infer_bias_gelu, bias_gelu_parts},
      {"com.microsoft::QuickGelu", "X:float -> Y", "alpha:float=1.702", like_input,
       quick_gelu_parts},
      {"com.microsoft::FusedMatMul com.microsoft::TransposeMatMul", "A:float B:A -> Y",
       "alpha:float=1 transA:flag=0 transB:flag=0 transBatchA:flag=0 transBatchB:flag=0",
       infer_fused_matmul, fused_matmul_parts},
      {"com.microsoft::FusedConv", "X:float W:X B?:X Z?:X -> Y",
       std::string(kConvAttributes) +
           "activation:string=Identity|Relu|Tanh|Sigmoid|LeakyRelu|Clip|HardSigmoid|HardSwish "
           "activation_params:floats",
       infer_fused_conv, fused_conv_parts},
      {"com.microsoft::FusedGemm", "A:float B:A C?:A -> Y",
       "alpha:float=1 beta:float=1 transA:flag=0 transB:flag=0 "
       "activation:string=Identity|Relu|Tanh|Sigmoid|LeakyRelu|HardSigmoid|Elu|Selu|Softplus|"
       "Softsign|ThresholdedRelu activation_alpha:float activation_beta:float "
       "activation_gamma:float",
       infer_gemm, fused_gemm_parts},
      {"com.microsoft::SkipLayerNormalization",
       "input:float skip:input gamma:input beta?:input bias?:input "
       "-> output mean? inv_std_var? input_skip_bias_sum?",
       "epsilon:float=1e-12", infer_skip_layer_norm, skip_layer_norm_parts,
       skip_layer_norm_obstacle},
      {"com.microsoft::SkipSimplifiedLayerNormalization",
       "input:float skip:input gamma:input bias?:input "
       "-> output mean? inv_std_var? input_skip_bias_sum?",
       "epsilon:float=1e-12", infer_skip_layer_norm, skip_layer_norm_parts,
       skip_layer_norm_obstacle},
      {"com.microsoft::EmbedLayerNormalization",
       "input_ids:index segment_ids?:index word_embedding:float position_embedding:word_embedding "
       "segment_embedding?:word_embedding gamma:word_embedding beta:word_embedding mask?:index "
       "position_ids?:index -> output mask_index? embedding_sum?",
       "epsilon:float=1e-12 mask_index_type:int", infer_embed_layer_norm, embed_layer_norm_parts},
      {"com.microsoft::QEmbedLayerNormalization",
       "input_ids:index segment_ids?:index word:byte position:word segment?:word gamma:word "
       "beta:word mask?:index word_scale:float32 position_scale:float32 segment_scale?:float32 "
       "gamma_scale:float32 beta_scale:float32 word_zero:word position_zero:word "
       "segment_zero?:word gamma_zero:word beta_zero:word -> output mask_index?",
       "epsilon:float=1e-12 mask_index_type:int", infer_quantised_embedding,
       embed_layer_norm_parts},
  };
}

}  // namespace tenon::ops
