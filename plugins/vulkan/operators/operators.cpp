#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

/// What a family's kernel can also do on the way out.
enum class Fuses { Nothing, Activation, SumsAndActivation };

struct Family {
  const char* pattern;
  const char* operators;
  void (*lower)(Lowering&, const Node&);
  Fuses fuses = Fuses::Nothing;
  DType first_input = DType::Float32;
};

constexpr const char* kFusedActivations =
    "Relu|Clip|LeakyRelu|Gelu|Sigmoid|Tanh|HardSigmoid|HardSwish|Swish";

constexpr Family kFamilies[] = {
    {"conv", "Conv", lower_conv, Fuses::SumsAndActivation},
    {"matmul", "MatMul", lower_matmul, Fuses::SumsAndActivation},
    {"gemm", "Gemm", lower_gemm, Fuses::SumsAndActivation},
    {"attention", "Attention", lower_attention},
    {"pool", "MaxPool|AveragePool", lower_pool},
    {"arithmetic", "Add|Sub|Mul|Div|Pow|PRelu|Sum|Max|Min", lower_arithmetic, Fuses::Activation},
    {"function",
     "Relu|Clip|LeakyRelu|Elu|Gelu|Sigmoid|Tanh|HardSigmoid|HardSwish|Swish|Softplus|Erf|Exp|Log|"
     "Sqrt|Neg|Abs|Reciprocal|Floor|Ceil",
     lower_function},
    {"where", "Where", lower_where, Fuses::Nothing, DType::Bool},
    {"softmax", "Softmax|LogSoftmax", lower_softmax},
    {"norm", "LayerNormalization|RMSNormalization", lower_norm},
    {"reduce",
     "ReduceSum|ReduceMean|ReduceMax|ReduceMin|ReduceProd|ReduceL1|ReduceL2|ReduceSumSquare|"
     "ReduceLogSum|GlobalAveragePool|GlobalMaxPool",
     lower_reduce},
    {"reshape", "Reshape|Flatten|Squeeze|Unsqueeze|Identity", lower_reshape},
    {"transpose", "Transpose", lower_transpose},
    {"expand", "Expand", lower_expand},
    {"slice", "Slice", lower_slice},
    {"split", "Split", lower_split},
    {"gather", "Gather", lower_gather},
    {"concat", "Concat", lower_concat},
    {"pad", "Pad", lower_pad},
};

std::string expression_of(const Family& family) {
  std::string term = family.operators;
  if (family.fuses == Fuses::SumsAndActivation) term = "Add?{Add?{" + term + ", first}, second}";
  if (family.fuses != Fuses::Nothing) term = kFusedActivations + ("?(" + term + ")");
  return term;
}

}  // namespace

std::vector<Pattern> all_patterns(double tolerance) {
  std::vector<Pattern> patterns;
  for (const Family& family : kFamilies) {
    const int64_t priority = family.fuses == Fuses::SumsAndActivation ? 1 : 0;
    patterns.push_back(
        {family.pattern, expression_of(family), {family.first_input}, priority, tolerance});
  }
  return patterns;
}

void lower_node(Lowering& lowering, const Node& node) {
  const std::string name = "|" + std::string(node.op()) + "|";
  for (const Family& family : kFamilies) {
    if (("|" + std::string(family.operators) + "|").find(name) == std::string::npos) continue;
    family.lower(lowering, node);
    return;
  }
  raise(Code::Unsupported, "there is no kernel for " + std::string(node.op()));
}

}  // namespace tenon::vulkan
