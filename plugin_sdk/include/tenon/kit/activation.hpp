// Functions of one tensor as a code and two numbers, which a kernel can apply on its way out.
#pragma once

#include <limits>
#include <optional>
#include <string_view>
#include <tenon/kit/small_floats.hpp>
#include <tenon/plugin/graph.hpp>
#include <utility>

namespace tenon::kit {

/// Each is ONNX's operator of that name, with its `alpha` and `beta`. The numbers never change.
enum class Function {
  Identity,
  Clamp,  // to [alpha, beta]: Clip and Relu
  LeakyRelu,
  Elu,
  Sigmoid,
  HardSigmoid,
  HardSwish,
  Swish,
  Tanh,
  Gelu,
  GeluTanh,
  Softplus,
  Erf,
  Exp,
  Log,
  Sqrt,
  Neg,
  Abs,
  Reciprocal,
  Floor,
  Ceil,
  Round,
  Sign,
  Sin,
  Cos,
  Softsign,
  Mish,
  Selu,  // beta is its gamma
  Celu,
  ThresholdedRelu,
};

struct Activation {
  Function function = Function::Identity;
  float alpha = 0;
  float beta = 0;
};

namespace detail {

/// Empty unless it is omitted or a floating constant.
inline std::optional<float> clip_limit(plugin::Value limit, float otherwise) {
  if (!limit) return otherwise;
  const plugin::DType dtype = limit.dtype();
  if (!limit.is_constant() || !is_floating(dtype)) return std::nullopt;
  if (dtype == plugin::DType::Float32) return *limit.data<float>();
  if (dtype == plugin::DType::Float64) return static_cast<float>(*limit.data<double>());
  return decode_small_float(dtype, code_at(limit.data(), bit_width(dtype), 0));
}

}  // namespace detail

/// Empty for any other operator, and for a Clip whose limits are integers or come at run time.
/// A backend checks that it has the function.
inline std::optional<Activation> activation_of(const plugin::Node& node) {
  using Limits = std::numeric_limits<float>;
  static constexpr std::pair<std::string_view, Function> kByName[] = {
      {"LeakyRelu", Function::LeakyRelu},
      {"Elu", Function::Elu},
      {"Sigmoid", Function::Sigmoid},
      {"HardSigmoid", Function::HardSigmoid},
      {"HardSwish", Function::HardSwish},
      {"Swish", Function::Swish},
      {"Tanh", Function::Tanh},
      {"Gelu", Function::Gelu},
      {"Softplus", Function::Softplus},
      {"Erf", Function::Erf},
      {"Exp", Function::Exp},
      {"Log", Function::Log},
      {"Sqrt", Function::Sqrt},
      {"Neg", Function::Neg},
      {"Abs", Function::Abs},
      {"Reciprocal", Function::Reciprocal},
      {"Floor", Function::Floor},
      {"Ceil", Function::Ceil},
      {"Round", Function::Round},
      {"Sign", Function::Sign},
      {"Sin", Function::Sin},
      {"Cos", Function::Cos},
      {"Softsign", Function::Softsign},
      {"Mish", Function::Mish},
      {"Celu", Function::Celu},
      {"ThresholdedRelu", Function::ThresholdedRelu}};
  if (!node.domain().empty()) return std::nullopt;
  const std::string_view op = node.op();
  if (op == "Relu") return Activation{Function::Clamp, 0, Limits::infinity()};
  if (op == "Clip") {
    const std::optional<float> low = detail::clip_limit(node.input(1), Limits::lowest());
    const std::optional<float> high = detail::clip_limit(node.input(2), Limits::max());
    if (!low || !high) return std::nullopt;
    return Activation{Function::Clamp, *low, *high};
  }
  if (op == "Selu") {
    return Activation{Function::Selu, node.get_float("alpha"), node.get_float("gamma")};
  }
  if (op == "Gelu" && node.get_string("approximate") == "tanh") {
    return Activation{Function::GeluTanh};
  }
  for (const auto& [name, function] : kByName) {
    if (name == op) return Activation{function, node.get_float("alpha"), node.get_float("beta")};
  }
  return std::nullopt;
}

}  // namespace tenon::kit
