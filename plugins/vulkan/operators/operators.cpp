#include "operators/operators.hpp"

#include <unordered_map>

namespace tenon::vulkan {
namespace {

/// What a family's kernel can also do on the way out.
enum class Fuses { Nothing, Activation, SumsAndActivation };
/// Of the first input.
enum class Takes { Floats, Float32, Bytes, Quantized, Integers, Bool, Numbers, Anything };

struct Family {
  const char* pattern;
  std::string_view operators;
  Lower* lower;
  Takes takes = Takes::Floats;
  Fuses fuses = Fuses::Nothing;
};

constexpr const char* kFusedActivations =
    "Relu|Clip|LeakyRelu|Gelu|Sigmoid|Tanh|HardSigmoid|HardSwish|Swish";

constexpr Family kFamilies[] = {
    {"conv", "Conv", lower_conv, Takes::Floats, Fuses::SumsAndActivation},
    {"conv_transpose", "ConvTranspose", lower_conv_transpose, Takes::Floats,
     Fuses::SumsAndActivation},
    {"matmul", "MatMul", lower_matmul, Takes::Floats, Fuses::SumsAndActivation},
    {"gemm", "Gemm", lower_gemm, Takes::Floats, Fuses::SumsAndActivation},
    {"attention", "Attention", lower_attention},
    {"grouped_attention", "com.microsoft::GroupQueryAttention", lower_grouped_attention},
    {"pool", "MaxPool|AveragePool", lower_pool, Takes::Numbers},
    {"resize", "Resize", lower_resize, Takes::Anything},
    {"arithmetic", "Add|Sub|Mul|Div|Pow|PRelu|Sum|Mean|Max|Min", lower_arithmetic, Takes::Numbers,
     Fuses::Activation},
    {"integer", "Mod|BitwiseAnd|BitwiseOr|BitwiseXor", lower_arithmetic, Takes::Integers},
    {"function",
     "Relu|Clip|LeakyRelu|Elu|Selu|Celu|Gelu|Sigmoid|Tanh|HardSigmoid|HardSwish|Swish|Mish|"
     "Softplus|Softsign|ThresholdedRelu|Shrink|Erf|Exp|Log|Sqrt|Neg|Abs|Sign|Reciprocal|Floor|Ceil|"
     "Round|Sin|Cos|Tan|Asin|Acos|Atan|Sinh|Cosh|Asinh|Acosh|Atanh|IsNaN|IsInf",
     lower_function, Takes::Numbers},
    {"comparison", "Equal|Less|LessOrEqual|Greater|GreaterOrEqual|And|Or|Xor|Not", lower_comparison,
     Takes::Anything},
    {"cast", "Cast", lower_cast, Takes::Anything},
    {"where", "Where", lower_where, Takes::Bool},
    {"softmax", "Softmax|LogSoftmax", lower_softmax},
    {"norm", "LayerNormalization|RMSNormalization", lower_layer_norm},
    {"batch_norm", "BatchNormalization", lower_batch_norm, Takes::Floats, Fuses::Activation},
    {"group_norm", "InstanceNormalization|GroupNormalization", lower_group_norm, Takes::Floats,
     Fuses::Activation},
    {"local_response", "LRN", lower_local_response},
    {"reduce",
     "ReduceSum|ReduceMean|ReduceMax|ReduceMin|ReduceProd|ReduceL1|ReduceL2|ReduceSumSquare|"
     "ReduceLogSum|ReduceLogSumExp|GlobalAveragePool|GlobalMaxPool",
     lower_reduce, Takes::Anything},
    {"arg", "ArgMax|ArgMin", lower_arg, Takes::Numbers},
    {"running_total", "CumSum|CumProd", lower_running_total, Takes::Numbers},
    {"reshape", "Reshape|Flatten|Squeeze|Unsqueeze|Identity", lower_reshape, Takes::Anything},
    {"transpose", "Transpose", lower_transpose, Takes::Anything},
    {"expand", "Expand", lower_expand, Takes::Anything},
    {"tile", "Tile", lower_tile, Takes::Anything},
    {"slice", "Slice", lower_slice, Takes::Anything},
    {"split", "Split", lower_split, Takes::Anything},
    {"concat", "Concat", lower_concat, Takes::Anything},
    {"pad", "Pad", lower_pad, Takes::Anything},
    {"trilu", "Trilu", lower_trilu, Takes::Anything},
    {"gather", "Gather", lower_gather, Takes::Anything},
    {"gather_elements", "GatherElements", lower_gather_elements, Takes::Anything},
    {"gather_nd", "GatherND", lower_gather_nd, Takes::Anything},
    {"quantize", "QuantizeLinear", lower_quantize},
    {"dequantize", "DequantizeLinear", lower_dequantize, Takes::Quantized},
    {"dynamic_quantize", "DynamicQuantizeLinear", lower_dynamic_quantize, Takes::Float32},
    {"integer_product", "MatMulInteger|ConvInteger", lower_integer_product, Takes::Bytes},
    {"qlinear_product", "QLinearMatMul|QLinearConv", lower_qlinear_product, Takes::Bytes},
    {"block_product", "com.microsoft::MatMulNBits", lower_block_product, Takes::Floats,
     Fuses::SumsAndActivation},
    {"block_gather", "com.microsoft::GatherBlockQuantized", lower_block_gather, Takes::Quantized},
};

std::vector<DType> types_of(Takes takes) {
  std::vector<DType> types;
  const auto add = [&](bool wanted, std::initializer_list<DType> more) {
    if (wanted) types.insert(types.end(), more);
  };
  const bool numbers = takes == Takes::Numbers || takes == Takes::Anything;
  const bool integers = numbers || takes == Takes::Integers;
  add(numbers || takes == Takes::Floats || takes == Takes::Float32, {DType::Float32});
  add(numbers || takes == Takes::Floats, {DType::Float16});
  add(integers, {DType::Int64, DType::UInt32});
  add(integers || takes == Takes::Quantized || takes == Takes::Bytes, {DType::UInt8, DType::Int8});
  add(integers || takes == Takes::Quantized, {DType::Int32, DType::UInt16, DType::Int16});
  add(takes == Takes::Quantized, {DType::UInt4, DType::Int4});
  add(takes == Takes::Anything || takes == Takes::Bool, {DType::Bool});
  return types;
}

std::string expression_of(const Family& family) {
  std::string term(family.operators);
  if (family.fuses == Fuses::SumsAndActivation) term = "Add?{Add?{" + term + ", first}, second}";
  if (family.fuses != Fuses::Nothing) term = kFusedActivations + ("?(" + term + ")");
  return term;
}

/// By operator, without its domain: only what a pattern has matched is looked up.
std::unordered_map<std::string_view, Lower*> index_families() {
  std::unordered_map<std::string_view, Lower*> index;
  for (const Family& family : kFamilies) {
    std::string_view rest = family.operators.substr(family.operators.rfind(':') + 1);
    while (!rest.empty()) {
      const size_t end = std::min(rest.find('|'), rest.size());
      index.emplace(rest.substr(0, end), family.lower);
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
  }
  return index;
}

}  // namespace

std::vector<Pattern> all_patterns(double tolerance) {
  std::vector<Pattern> patterns;
  for (const Family& family : kFamilies) {
    const int64_t priority = family.fuses == Fuses::SumsAndActivation ? 1 : 0;
    patterns.push_back(
        {family.pattern, expression_of(family), types_of(family.takes), priority, tolerance});
  }
  const std::vector<DType> floats = types_of(Takes::Floats);
  patterns.push_back({"conv_swish", "Mul{c=Conv, Sigmoid(c)}", floats, 2, tolerance});
  patterns.push_back({"swish", "Mul{Sigmoid(x), x}", floats, 0, tolerance});
  patterns.push_back({"requantize", "DequantizeLinear(QuantizeLinear)", floats, 0, tolerance});
  return patterns;
}

void lower_node(Lowering& lowering, const Node& node) {
  static const auto index = index_families();
  index.at(node.op())(lowering, node);
}

}  // namespace tenon::vulkan
