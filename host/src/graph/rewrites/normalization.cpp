// LayerNormalization and RMSNormalization, spelled out: d / sqrt(mean(d * d) + epsilon), where d is
// x - mean(x) or x itself. The division becomes one with a scale of ones; then the Mul and the Add
// after it are taken in, one at a time.
#include <algorithm>

#include "graph/literals.hpp"
#include "graph/rewrites/rules.hpp"

namespace tenon::rewrites {
namespace {

// How many trailing axes a mean covers, keeping them as 1; 0 if `mean` is anything else.
int64_t trailing_axes_of(const Rewriter& rewriter, const Node* mean) {
  if (mean == nullptr || !(mean->is("ReduceMean") || mean->is("GlobalAveragePool"))) return 0;
  const std::optional<Shape> shape = rewriter.shape(mean->inputs[0]);
  if (!shape) return 0;
  const int64_t rank = std::ssize(*shape);
  if (mean->is("GlobalAveragePool")) return std::max<int64_t>(rank - 2, 0);
  const ConstantPtr listed = rewriter.constant(mean->input(1));
  if (!listed || listed->dtype != DType::Int64 || mean->get_int("keepdims") == 0) return 0;
  std::vector<int64_t> axes = integers_of(*listed);
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  const int64_t count = std::ssize(axes);
  for (int64_t i = 0; i < count; ++i) {
    if (axes[i] < 0 || axes[i] != rank - count + i) return 0;
  }
  return count;
}

/// numerator / sqrt(radicand).
struct OverRoot {
  ValueId numerator;
  ValueId radicand;
  Nodes nodes;
};

std::optional<OverRoot> as_division_by_root(const Rewriter& rewriter, const Node& node) {
  if (node.is("Div")) {
    const Node* root = rewriter.producer(node.inputs[1], "Sqrt");
    return root == nullptr ? std::nullopt
                           : std::optional(OverRoot{node.inputs[0], root->inputs[0], {root}});
  }
  for (size_t side = 0; side < 2 && node.is("Mul"); ++side) {
    const Node* inverse = rewriter.producer(node.inputs[1 - side]);
    if (inverse == nullptr) continue;
    if (is_power(rewriter, inverse, -0.5))
      return OverRoot{node.inputs[side], inverse->inputs[0], {inverse}};
    const bool inverts = inverse->is("Reciprocal") ||
                         (inverse->is("Div") &&
                          scalar_beside(rewriter, inverse->inputs[0], inverse->inputs[1]) == 1);
    const Node* root = inverts ? rewriter.producer(inverse->inputs.back(), "Sqrt") : nullptr;
    if (root != nullptr) return OverRoot{node.inputs[side], root->inputs[0], {inverse, root}};
  }
  return std::nullopt;
}

ConstantPtr ones(DType dtype, const Shape& shape) {
  const ConstantPtr one = make_scalar(dtype, 1);
  const size_t size = byte_size(dtype, shape).get();
  std::string bytes(one->bytes.text());
  while (bytes.size() < size) bytes.append(bytes, 0, size - bytes.size());
  // Named by its contents, so that each plan finds what a backend made of it.
  return make_constant(dtype, shape, copy_bytes(bytes.data(), bytes.size()),
                       Hasher().add(one->id).add_all(shape).digest().low);
}

// The normalised axes' sizes, if they are known and of a plausible size.
std::optional<Shape> normalised_shape(const Rewriter& rewriter, ValueId x, int64_t axis) {
  constexpr size_t kMostElements = size_t{1} << 20U;
  const std::optional<Shape> shape = rewriter.shape(x);
  if (!shape || axis < -std::ssize(*shape) || axis >= std::ssize(*shape)) return std::nullopt;
  const Shape sizes((axis < 0 ? shape->end() : shape->begin()) + axis, shape->end());
  const Result<size_t> count = element_count(sizes);
  return count && *count > 0 && *count <= kMostElements ? std::optional(sizes) : std::nullopt;
}

}  // namespace

bool fuse_normalization(Rewriter& rewriter, const Node& node) {
  std::optional<OverRoot> division = as_division_by_root(rewriter, node);
  const auto epsilon =
      division ? as_offset(rewriter, rewriter.producer(division->radicand)) : std::nullopt;
  const Node* variance = epsilon ? rewriter.producer(epsilon->operand) : nullptr;
  const int64_t axes = trailing_axes_of(rewriter, variance);
  if (axes == 0) return false;
  ValueId x = division->numerator;
  const Node* square = rewriter.producer(variance->inputs[0]);
  if (square == nullptr || square->input(0) != x ||
      !(is_power(rewriter, square, 2) || (square->is("Mul") && square->inputs[1] == x))) {
    return false;
  }
  const std::optional<Shape> sizes = normalised_shape(rewriter, x, -axes);
  if (!sizes) return false;

  Nodes& absorbed = division->nodes;
  absorbed.insert(absorbed.end(), {epsilon->node, variance, square});
  const Node* centre = rewriter.producer(x, "Sub");
  const Node* mean = centre == nullptr ? nullptr : rewriter.producer(centre->inputs[1]);
  const bool is_centred =
      trailing_axes_of(rewriter, mean) == axes && mean->inputs[0] == centre->inputs[0];
  if (is_centred) {
    x = centre->inputs[0];
    absorbed.insert(absorbed.end(), {centre, mean});
  }
  const ValueId scale =
      rewriter.add_constant(ones(epsilon->dtype, *sizes), rewriter.is_inferred(node));
  rewriter.replace(node, is_centred ? "LayerNormalization" : "RMSNormalization", {x, scale},
                   {int_attribute("axis", -axes),
                    float_attribute("epsilon", static_cast<float>(epsilon->number))},
                   absorbed);
  return true;
}

bool fuse_normalization_affine(Rewriter& rewriter, const Node& node) {
  const bool is_scale = node.is("Mul");
  for (size_t side = 0; side < 2 && (is_scale || node.is("Add")); ++side) {
    const Node* norm = rewriter.producer(node.inputs[side]);
    if (norm == nullptr ||
        !(norm->is("LayerNormalization") || (is_scale && norm->is("RMSNormalization"))) ||
        norm->inputs.size() != 2 || norm->outputs.size() != 1 ||
        !rewriter.is_private(node.inputs[side])) {
      continue;
    }
    const ValueId operand = node.inputs[1 - side];
    const ConstantPtr given = rewriter.constant(operand);
    const ConstantPtr scale = rewriter.constant(norm->inputs[1]);
    if (!given || !scale || given->dtype != scale->dtype || given->shape != scale->shape ||
        given->shape != normalised_shape(rewriter, norm->inputs[0], norm->get_int("axis"))) {
      continue;
    }
    std::vector<ValueId> inputs = norm->inputs;
    if (is_scale) {
      if (!is_plain_float(scale->dtype) ||
          scale->bytes.text() != ones(scale->dtype, scale->shape)->bytes.text())
        continue;
      inputs.pop_back();
    }
    inputs.push_back(operand);
    rewriter.replace({.name = norm->name, .outputs = node.outputs, .origins = node.origins},
                     norm->op, std::move(inputs), norm->attributes, {norm});
    return true;
  }
  return false;
}

bool name_global_pool(Rewriter& rewriter, const Node& node) {
  if (!node.is("ReduceMean") || !rewriter.is_inferred(node)) return false;
  const Value& image = rewriter.value(node.inputs[0]);
  if (image.dtype != DType::Float32 || image.shape->size() != 4 ||
      std::ranges::count(*image.shape, 0) != 0 || trailing_axes_of(rewriter, &node) != 2) {
    return false;
  }
  rewriter.replace(node, "GlobalAveragePool", {node.inputs[0]});
  return true;
}

}  // namespace tenon::rewrites
