// Functions of one tensor, broadcasting arithmetic, and Where.
#include <cfloat>
#include <tenon/kit/activation.hpp>

#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

struct NamedCode {
  std::string_view op;
  int code;
};

// The shaders number their functions as the kit does.
static_assert(kClip == static_cast<int>(kit::Function::Clamp) &&
              kGeluTanh == static_cast<int>(kit::Function::GeluTanh) &&
              kCeil == static_cast<int>(kit::Function::Ceil));

constexpr NamedCode kArithmetic[] = {{"Add", kAdd}, {"Sum", kAdd},     {"Sub", kSub},
                                     {"Mul", kMul}, {"Div", kDiv},     {"Pow", kPow},
                                     {"Max", kMax}, {"PRelu", kPRelu}, {"Min", kMin}};

std::optional<Activation> shader_function_of(const Node& node) {
  const std::optional<kit::Activation> found = kit::activation_of(node);
  if (!found || found->function > kit::Function::Ceil) return std::nullopt;
  return Activation{static_cast<int>(found->function), found->alpha, found->beta};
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

Activation absorb_activation(Lowering& lowering, Value& result) {
  const Node next = lowering.follower();
  const std::optional<Activation> activation = next ? shader_function_of(next) : std::nullopt;
  if (!activation) return {};
  lowering.absorb();
  result = next.output();
  return *activation;
}

void lower_function(Lowering& lowering, const Node& node) {
  View x = lowering.view(node.input(0));
  if (const std::optional<Activation> activation = shader_function_of(node)) {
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
