// Gelu, spelled out: 0.5 * x * (1 + f(p(x))), in any order, where f is Erf or Tanh. The polynomial
// p is written in many ways, so it is multiplied out and its coefficients are compared.
#include <array>
#include <cmath>
#include <numbers>

#include "graph/rewrites/rules.hpp"

namespace tenon::rewrites {
namespace {

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> multiplied(const Cubic& a, const Cubic& b) {
  Cubic product = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (i + j < product.size())
        product[i + j] += a[i] * b[j];
      else if (a[i] * b[j] != 0)
        return std::nullopt;
    }
  }
  return product;
}

std::optional<Cubic> as_cubic(const Rewriter& rewriter, ValueId id, ValueId x, int depth,
                              Nodes& passed) {
  if (id == x) return Cubic{0, 1, 0, 0};
  if (const auto number = scalar_beside(rewriter, id, x)) return Cubic{*number, 0, 0, 0};
  const Node* node = rewriter.producer(id);
  if (node == nullptr || depth == 0) return std::nullopt;
  passed.push_back(node);
  if (is_power(rewriter, node, 3) && node->inputs[0] == x) return Cubic{0, 0, 0, 1};
  if (is_power(rewriter, node, 2) && node->inputs[0] == x) return Cubic{0, 0, 1, 0};
  const auto operand = [&](ValueId input) {
    return as_cubic(rewriter, input, x, depth - 1, passed);
  };
  if (const auto scaling = as_scaling(rewriter, node)) {
    const auto scaled = operand(scaling->operand);
    return scaled ? multiplied(*scaled, {scaling->number, 0, 0, 0}) : std::nullopt;
  }
  if (!node->is("Add") && !node->is("Mul")) return std::nullopt;
  std::optional<Cubic> a = operand(node->inputs[0]);
  const std::optional<Cubic> b = a ? operand(node->inputs[1]) : std::nullopt;
  if (!b) return std::nullopt;
  if (node->is("Mul")) return multiplied(*a, *b);
  for (size_t i = 0; i < a->size(); ++i) (*a)[i] += (*b)[i];
  return a;
}

bool has_gelu_coefficients(const Cubic& found, bool is_tanh, DType dtype) {
  constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Cubic wanted = is_tanh ? Cubic{0, kRootOfTwoOverPi, 0, kRootOfTwoOverPi * 0.044715}
                               : Cubic{0, 1 / std::numbers::sqrt2, 0, 0};
  // As far as the constants' own type, or five written digits, can be off.
  const double tolerance = dtype == DType::Float32 ? 2e-5 : dtype == DType::Float16 ? 1e-3 : 8e-3;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!(std::abs(found[i] - wanted[i]) <= tolerance * wanted[i])) return false;
  }
  return true;
}

// Whether `x` times `gate` is twice its Gelu; if so, `node` is replaced.
bool replace_by_gelu(Rewriter& rewriter, const Node& node, ValueId x, ValueId gate, Nodes passed) {
  constexpr int kDeepestPolynomial = 6;
  const auto plus_one = as_offset(rewriter, rewriter.producer(gate));
  const Node* curve =
      plus_one && plus_one->number == 1 ? rewriter.producer(plus_one->operand) : nullptr;
  if (curve == nullptr || !(curve->is("Erf") || curve->is("Tanh"))) return false;
  passed.insert(passed.end(), {plus_one->node, curve});
  const auto argument = as_cubic(rewriter, curve->inputs[0], x, kDeepestPolynomial, passed);
  if (!argument || !has_gelu_coefficients(*argument, curve->is("Tanh"), plus_one->dtype))
    return false;
  rewriter.replace(node, "Gelu", {x},
                   {string_attribute("approximate", curve->is("Tanh") ? "tanh" : "none")}, passed);
  return true;
}

}  // namespace

bool fuse_gelu(Rewriter& rewriter, const Node& node) {
  const auto halving = [&](const Node* candidate) {
    const auto scaling = as_scaling(rewriter, candidate);
    return scaling && scaling->number == 0.5 ? scaling : std::nullopt;
  };
  const auto last = halving(&node);
  const Node* product = last ? rewriter.producer(last->operand) : &node;
  if (product == nullptr || !product->is("Mul")) return false;
  for (size_t side = 0; side < 2; ++side) {
    const ValueId x = product->inputs[side];
    const ValueId gate = product->inputs[1 - side];
    if (last) {
      if (replace_by_gelu(rewriter, node, x, gate, {product})) return true;
      continue;
    }
    const auto half_x = halving(rewriter.producer(x));
    if (half_x && replace_by_gelu(rewriter, node, half_x->operand, gate, {half_x->node}))
      return true;
    const auto half_gate = halving(rewriter.producer(gate));
    if (half_gate && replace_by_gelu(rewriter, node, x, half_gate->operand, {half_gate->node}))
      return true;
  }
  return false;
}

}  // namespace tenon::rewrites
