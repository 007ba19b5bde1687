#include "graph/literals.hpp"
#include "graph/rewrites/rules.hpp"

namespace tenon::rewrites {
namespace {

std::optional<ScalarStep> with_scalar(const Rewriter& rewriter, const Node& node, bool commutes) {
  for (size_t side = 0; side < (commutes ? 2 : 1); ++side) {
    const ValueId operand = node.inputs[side];
    if (const auto number = scalar_beside(rewriter, node.inputs[1 - side], operand)) {
      return ScalarStep{operand, *number, rewriter.value(node.inputs[1 - side]).dtype, &node};
    }
  }
  return std::nullopt;
}

}  // namespace

ValueId reshaped(Rewriter& rewriter, const Node& origin, ValueId id, const Shape& shape) {
  if (rewriter.value(id).shape == shape) return id;
  return rewriter.emit(origin, "Reshape", {id, rewriter.add_constant(make_ints(shape), true)});
}

bool is_plain_float(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Float16 || dtype == DType::BFloat16;
}

std::optional<double> scalar_beside(const Rewriter& rewriter, ValueId id, ValueId other) {
  const ConstantPtr constant = rewriter.constant(id);
  if (!constant || constant->bytes.size() * 8 != dtype_bits(constant->dtype)) return std::nullopt;
  if (!is_plain_float(constant->dtype)) return std::nullopt;
  if (!constant->shape.empty()) {
    const std::optional<Shape> shape = rewriter.shape(other);
    if (!shape || shape->size() < constant->shape.size()) return std::nullopt;
  }
  return numbers_of(*constant)[0];
}

bool is_power(const Rewriter& rewriter, const Node* node, double exponent) {
  if (node == nullptr || !node->is("Pow")) return false;
  const ConstantPtr given = rewriter.constant(node->inputs[1]);
  if (given && given->shape.empty() && given->dtype == DType::Int64) {
    return numbers_of(*given)[0] == exponent;
  }
  return scalar_beside(rewriter, node->inputs[1], node->inputs[0]) == exponent;
}

bool is_all_zero(const ConstantPtr& constant) {
  return constant && constant->bytes.text().find_first_not_of('\0') == std::string_view::npos;
}

std::optional<ScalarStep> as_scaling(const Rewriter& rewriter, const Node* node) {
  if (node == nullptr) return std::nullopt;
  if (node->is("Mul")) return with_scalar(rewriter, *node, true);
  auto step = node->is("Div") ? with_scalar(rewriter, *node, false) : std::nullopt;
  if (!step || step->number == 0) return std::nullopt;
  step->number = 1 / step->number;
  return step;
}

std::optional<ScalarStep> as_offset(const Rewriter& rewriter, const Node* node) {
  return node != nullptr && node->is("Add") ? with_scalar(rewriter, *node, true) : std::nullopt;
}

}  // namespace tenon::rewrites
