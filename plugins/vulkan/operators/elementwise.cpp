// Functions of one tensor, broadcasting arithmetic, and Where.
#include <cfloat>

#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

struct NamedCode {
  std::string_view op;
  int code;
};

constexpr NamedCode kFunctions[] = {{"LeakyRelu", kLeakyRelu},
                                    {"Elu", kElu},
                                    {"Sigmoid", kSigmoid},
                                    {"HardSigmoid", kHardSigmoid},
                                    {"HardSwish", kHardSwish},
                                    {"Swish", kSwish},
                                    {"Tanh", kTanh},
                                    {"Gelu", kGelu},
                                    {"Softplus", kSoftplus},
                                    {"Erf", kErf},
                                    {"Exp", kExp},
                                    {"Log", kLog},
                                    {"Sqrt", kSqrt},
                                    {"Neg", kNeg},
                                    {"Abs", kAbs},
                                    {"Reciprocal", kReciprocal},
                                    {"Floor", kFloor},
                                    {"Ceil", kCeil}};

constexpr NamedCode kArithmetic[] = {{"Add", kAdd}, {"Sum", kAdd},     {"Sub", kSub},
                                     {"Mul", kMul}, {"Div", kDiv},     {"Pow", kPow},
                                     {"Max", kMax}, {"PRelu", kPRelu}, {"Min", kMin}};

std::optional<Activation> clip_of(const Node& node) {
  const Value low = node.input(1);
  const Value high = node.input(2);
  if ((low && !low.is_constant()) || (high && !high.is_constant())) return std::nullopt;
  require(node.input(0).dtype() == DType::Float32, "an input is not float32");
  return Activation{kClip, low ? *low.data<float>() : -FLT_MAX,
                    high ? *high.data<float>() : FLT_MAX};
}

/// The result keeps the layout of its first full-size input, so that chains need no transposes.
View compute(Lowering& lowering, int operation, const std::vector<View>& inputs, const Dims& dims,
             Activation activation = {}) {
  Order order;
  for (const View& input : inputs) {
    if (order.empty() && input.dims == dims && !lowering.is_weight(input)) {
      order = input.memory_order();
    }
  }
  View result = lowering.temporary(dims, order);
  lowering.elementwise(operation, inputs, result, activation);
  return result;
}

}  // namespace

std::optional<Activation> activation_of(const Node& node) {
  if (node.op() == "Relu") return Activation{kClip, 0, kInfinity};
  if (node.op() == "Clip") return clip_of(node);
  if (node.get_string("approximate") == "tanh") return Activation{kGeluTanh};
  for (const NamedCode& function : kFunctions) {
    if (function.op != node.op()) continue;
    return Activation{function.code, node.get_float("alpha", 1), node.get_float("beta")};
  }
  return std::nullopt;
}

Activation absorb_activation(Lowering& lowering, Value& result) {
  const Node next = lowering.follower();
  const std::optional<Activation> activation = next ? activation_of(next) : std::nullopt;
  if (!activation) return {};
  lowering.absorb();
  result = next.output();
  return *activation;
}

void lower_function(Lowering& lowering, const Node& node) {
  View x = lowering.view(node.input(0));
  if (const std::optional<Activation> activation = activation_of(node)) {
    x = compute(lowering, kCopy, {x}, x.dims, *activation);
  } else {  // a Clip whose bounds come at run time
    if (const View low = lowering.view(node.input(1)))
      x = compute(lowering, kMax, {x, low}, x.dims);
    if (const View top = lowering.view(node.input(2)))
      x = compute(lowering, kMin, {x, top}, x.dims);
    if (!node.input(1)) x = compute(lowering, kCopy, {x}, x.dims, {kClip, -FLT_MAX, kInfinity});
    if (!node.input(2)) x = compute(lowering, kCopy, {x}, x.dims, {kClip, -kInfinity, FLT_MAX});
  }
  lowering.define(node.output(), x);
}

void lower_arithmetic(Lowering& lowering, const Node& node) {
  int operation = kCopy;
  for (const NamedCode& known : kArithmetic) {
    if (known.op == node.op()) operation = known.code;
  }
  Value result = node.output();
  View total = lowering.view(node.input(0));
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const bool is_last = i + 1 == node.inputs().size();
    const Activation activation = is_last ? absorb_activation(lowering, result) : Activation();
    total = compute(lowering, operation, {total, lowering.view(node.input(i))}, dims_of(result),
                    activation);
  }
  lowering.define(result, total);
}

void lower_where(Lowering& lowering, const Node& node) {
  const std::vector<View> inputs = {lowering.condition(node.input(0)), lowering.view(node.input(1)),
                                    lowering.view(node.input(2))};
  lowering.define(node.output(), compute(lowering, kWhere, inputs, dims_of(node.output())));
}

}  // namespace tenon::vulkan
