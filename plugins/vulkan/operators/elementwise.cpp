// Functions of one tensor, broadcasting arithmetic, comparisons, Cast and Where.
#include <algorithm>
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
              kThresholdedRelu == static_cast<int>(kit::Function::ThresholdedRelu));

constexpr NamedCode kOtherFunctions[] = {
    {"Tan", kTan},   {"Asin", kAsin},   {"Acos", kAcos},   {"Atan", kAtan},   {"Sinh", kSinh},
    {"Cosh", kCosh}, {"Asinh", kAsinh}, {"Acosh", kAcosh}, {"Atanh", kAtanh}, {"IsNaN", kIsNan}};
constexpr NamedCode kArithmetic[] = {
    {"Add", kAdd},         {"Sum", kAdd},          {"Mean", kAdd},   {"Sub", kSub},
    {"Mul", kMul},         {"Div", kDiv},          {"Pow", kPow},    {"Max", kMax},
    {"Min", kMin},         {"PRelu", kPRelu},      {"Mod", kModulo}, {"BitwiseAnd", kBitAnd},
    {"BitwiseOr", kBitOr}, {"BitwiseXor", kBitXor}};
constexpr NamedCode kComparisons[] = {
    {"Equal", kEqual},  {"Less", kLess}, {"LessOrEqual", kLessOrEqual},
    {"Greater", kLess}, {"And", kMin},   {"GreaterOrEqual", kLessOrEqual},
    {"Or", kMax},       {"Not", kEqual}, {"Xor", kNotEqual}};

/// -1 if the list lacks it.
template <size_t Size>
int code_in(const NamedCode (&list)[Size], const Node& node) {
  const auto* found = std::find_if(list, list + Size,
                                   [&](const NamedCode& known) { return known.op == node.op(); });
  return found == list + Size ? -1 : found->code;
}

/// Empty for any other node, and for a Clip whose bounds come at run time.
std::optional<Activation> shader_function_of(const Node& node) {
  if (!kit::is_floating(node.input(0).dtype())) return std::nullopt;
  if (const std::optional<kit::Activation> found = kit::activation_of(node)) {
    return Activation{static_cast<int>(found->function), found->alpha, found->beta};
  }
  if (node.op() == "Shrink") {
    return Activation{kShrink, node.get_float("lambd"), node.get_float("bias")};
  }
  if (node.op() == "IsInf") {
    return Activation{kIsInf, static_cast<float>(node.get_int("detect_negative")),
                      static_cast<float>(node.get_int("detect_positive"))};
  }
  const int code = code_in(kOtherFunctions, node);
  return code < 0 ? std::nullopt : std::optional(Activation{code});
}

/// Whether the two nodes are x * sigmoid(x).
bool is_swish(const Node& sigmoid, const Node& product) {
  return sigmoid.op() == "Sigmoid" && product && product.op() == "Mul";
}

View clip_at_run_time(Lowering& lowering, const Node& node, View x, const Target& target) {
  const bool is_real = is_float(target.format);
  for (const size_t input : {1, 2}) {
    View bound = lowering.view(node.input(input));
    if (!bound && is_real) bound = lowering.scalar(input == 1 ? -FLT_MAX : FLT_MAX);
    if (bound) x = lowering.compute(input == 1 ? kMax : kMin, {x, bound}, target);
  }
  return x;
}

View integer_function(Lowering& lowering, const Node& node, const View& x, const Target& target) {
  const auto negated = [&] { return lowering.compute(kSub, {{}, x}, target); };
  if (node.op() == "Neg") return negated();
  if (node.op() == "Relu") return lowering.compute(kMax, {x}, target);
  if (node.op() == "Sign") return lowering.compute(kCopy, {x}, {x.dims, kInt8}, {kSign});
  require(node.op() == "Abs", "its input is an integer");
  return kit::is_signed_integer(node.output().dtype())
             ? lowering.compute(kMax, {x, negated()}, target)
             : x;
}

}  // namespace

Activation absorb_activation(Lowering& lowering, Value& result) {
  const Node next = lowering.follower();
  std::optional<Activation> activation = next ? shader_function_of(next) : std::nullopt;
  if (!activation) return {};
  lowering.absorb();
  result = next.output();
  if (is_swish(next, lowering.follower())) {
    result = lowering.follower().output();
    lowering.absorb();
    return {kSwish, 1};
  }
  return *activation;
}

void lower_function(Lowering& lowering, const Node& node) {
  Value result = node.output();
  View x = lowering.view(node.input(0));
  std::optional<Activation> activation = shader_function_of(node);
  if (is_swish(node, lowering.follower())) {
    activation = {kSwish, 1};
    result = lowering.follower().output();
    lowering.absorb();
  }
  const Target target = lowering.target(result);
  if (activation) {
    x = lowering.compute(kCopy, {x}, target, *activation);
  } else if (node.op() == "Clip") {
    x = clip_at_run_time(lowering, node, x, target);
  } else {
    x = integer_function(lowering, node, x, target);
    if (format_of(x) != target.format) x = lowering.compute(kCopy, {x}, target);
  }
  lowering.define(result, x);
}

void lower_arithmetic(Lowering& lowering, const Node& node) {
  const int operation = node.get_int("fmod") != 0 ? kRemainder : code_in(kArithmetic, node);
  require(kit::is_floating(node.output().dtype()) || operation < kPow, "its input is an integer");
  const size_t count = node.inputs().size();
  std::vector<std::pair<int, View>> steps;
  for (size_t i = 1; i < count; ++i) steps.emplace_back(operation, lowering.view(node.input(i)));
  if (node.op() == "Mean") steps.emplace_back(kDiv, lowering.scalar(static_cast<float>(count)));

  Value result = node.output();
  View total = lowering.view(node.input(0));
  for (size_t i = 0; i < steps.size(); ++i) {
    const bool is_last = i + 1 == steps.size();
    const Activation activation = is_last ? absorb_activation(lowering, result) : Activation();
    Target target = lowering.target(result);
    if (!is_last && is_float(target.format)) target.format = kFloat32;
    total = lowering.compute(steps[i].first, {total, steps[i].second}, target, activation);
  }
  lowering.define(result, total);
}

void lower_comparison(Lowering& lowering, const Node& node) {
  std::vector<View> inputs = {lowering.view(node.input(0)), lowering.view(node.input(1))};
  if (node.op().substr(0, 7) == "Greater") std::swap(inputs[0], inputs[1]);
  lowering.define(node.output(), lowering.compute(code_in(kComparisons, node), inputs,
                                                  lowering.target(node.output())));
}

void lower_cast(Lowering& lowering, const Node& node) {
  View x = lowering.view(node.input(0));
  Target target = lowering.target(node.output());
  require(bits_of(target.format) >= 8, "it casts to a type of 4 bits");
  // Counts and integer sums soon pass float16's range.
  if (target.format == kClampedFloat16 && !is_float(format_of(x))) target.format = kFloat32;
  const bool rounds = node.output().dtype() == DType::Float16;
  if (rounds) target.format = kFloat16;
  if (rounds ? format_of(x) != kFloat16 : node.input(0).dtype() != node.output().dtype()) {
    x = lowering.compute(target.format == kBool ? kNotEqual : kCopy, {x}, target);
  }
  lowering.define(node.output(), x);
}

void lower_where(Lowering& lowering, const Node& node) {
  const std::vector<View> inputs = {lowering.view(node.input(0)), lowering.view(node.input(1)),
                                    lowering.view(node.input(2))};
  lowering.define(node.output(), lowering.compute(kWhere, inputs, lowering.target(node.output())));
}

}  // namespace tenon::vulkan
