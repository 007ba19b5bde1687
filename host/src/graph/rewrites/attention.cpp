// Attention, spelled out: softmax(scale * Q K^T, masked) V.
#include <algorithm>
#include <array>
#include <cmath>
#include <tenon/kit/attention_mask.hpp>

#include "graph/literals.hpp"
#include "graph/rewrites/rules.hpp"
#include "graph/rewrites/strided_view.hpp"

namespace tenon::rewrites {
namespace {

constexpr std::array<int64_t, 4> kSwapHeadsAndLength = {0, 2, 1, 3};
constexpr std::array<int64_t, 4> kSwapLastTwo = {0, 1, 3, 2};

/// An Add or a Where on the scores.
struct Masking {
  const Node* node;
  /// Which of its inputs the scores are.
  size_t side;
};

/// The way from Q K^T to the weights of V. Every value on it has one reader.
struct ScorePath {
  const Node* product = nullptr;
  double scale = 1;
  /// The last one first.
  std::vector<Masking> maskings = {};
  /// Whether PyTorch's guard makes zeros of a row that sees no key.
  bool is_guarded = false;
  Nodes passed = {};
};

const Shape& shape_in(const Rewriter& rewriter, ValueId id) { return *rewriter.value(id).shape; }

const Node* sole_producer(const Rewriter& rewriter, ValueId id) {
  const Node* node = rewriter.producer(id);
  return node != nullptr && rewriter.is_private(id) && rewriter.is_inferred(*node) ? node : nullptr;
}

// Some models put batch and heads in one axis for the products, and in two for the mask.
bool keeps_matrices(const Rewriter& rewriter, const Node& node) {
  if (!is_reshape(node)) return false;
  const Shape& from = shape_in(rewriter, node.inputs[0]);
  const Shape& to = shape_in(rewriter, node.outputs[0]);
  return std::min(from.size(), to.size()) >= 3 &&
         std::equal(from.end() - 2, from.end(), to.end() - 2);
}

bool can_mask_by_adding(const Rewriter& rewriter, const Masking& masking) {
  const Node& node = *masking.node;
  const ValueId scores = node.inputs[masking.side];
  if (shape_in(rewriter, scores) != shape_in(rewriter, node.outputs[0])) return false;
  if (node.is("Add")) return true;
  // Attention replaces a score only with a mask this low.
  const auto dtype = static_cast<plugin::DType>(rewriter.value(scores).dtype);
  const auto fill = scalar_beside(rewriter, node.inputs[3 - masking.side], scores);
  return fill && *fill <= kit::hiding_limit(dtype);
}

std::optional<ScorePath> trace_scores(const Rewriter& rewriter, ValueId id, ScorePath path,
                                      bool is_scaled) {
  const Node* node = sole_producer(rewriter, id);
  if (node == nullptr || path.passed.size() > kLongestLookBack + 2) return std::nullopt;
  path.passed.push_back(node);
  if (node->is("MatMul")) {
    path.product = node;
    return path;
  }
  if (keeps_matrices(rewriter, *node))
    return trace_scores(rewriter, node->inputs[0], std::move(path), is_scaled);
  if (const auto scaling = as_scaling(rewriter, node)) {
    path.scale *= scaling->number;
    return trace_scores(rewriter, scaling->operand, std::move(path), true);
  }
  constexpr size_t kMostMasks = 3;
  if (is_scaled || path.maskings.size() == kMostMasks || !(node->is("Add") || node->is("Where")))
    return std::nullopt;
  for (size_t side = node->inputs.size() - 2; side < node->inputs.size(); ++side) {
    if (!can_mask_by_adding(rewriter, {node, side})) continue;
    ScorePath masked = path;
    masked.maskings.push_back({node, side});
    if (auto traced = trace_scores(rewriter, node->inputs[side], std::move(masked), false))
      return traced;
  }
  return std::nullopt;
}

// Steps back over a Cast between float16 and float32, if that is what makes the value.
ValueId before_cast(const Rewriter& rewriter, ValueId id, DType from, ScorePath& path) {
  const Node* node = sole_producer(rewriter, id);
  if (node == nullptr || !node->is("Cast") || rewriter.value(node->inputs[0]).dtype != from)
    return id;
  path.passed.push_back(node);
  return node->inputs[0];
}

std::optional<ScorePath> trace_weights(const Rewriter& rewriter, ValueId weights_in) {
  ScorePath path;
  // A float16 model may take its softmax in float32.
  const bool is_half = rewriter.value(weights_in).dtype == DType::Float16;
  const ValueId id = is_half ? before_cast(rewriter, weights_in, DType::Float32, path) : weights_in;
  const Node* node = sole_producer(rewriter, id);
  if (node == nullptr || !(node->is("Softmax") || node->is("Where") || is_reshape(*node)))
    return std::nullopt;
  if (keeps_matrices(rewriter, *node)) {
    path.passed.push_back(node);
    node = sole_producer(rewriter, node->inputs[0]);
  }
  if (node != nullptr && node->is("Where")) {
    const ValueId weights = node->inputs[2];
    const Node* is_nan = sole_producer(rewriter, node->inputs[0]);
    if (is_nan == nullptr || !is_nan->is("IsNaN") || is_nan->inputs[0] != weights ||
        scalar_beside(rewriter, node->inputs[1], weights) != 0 ||
        rewriter.reader_count(weights) != 2) {
      return std::nullopt;
    }
    path.is_guarded = true;
    path.passed.insert(path.passed.end(), {node, is_nan});
    node = rewriter.producer(weights);
  }
  if (node == nullptr || !node->is("Softmax") ||
      node->get_int("axis") != std::ssize(shape_in(rewriter, node->outputs[0])) - 1) {
    return std::nullopt;
  }
  path.passed.push_back(node);
  ValueId scores = node->inputs[0];
  if (id != weights_in) {
    scores = before_cast(rewriter, scores, DType::Float16, path);
    if (scores == node->inputs[0]) return std::nullopt;
  }
  return trace_scores(rewriter, scores, std::move(path), false);
}

/// Q, K or V as [batch, heads, length, size], short of a factor.
struct Operand {
  StridedView view;
  double scale = 1;
};

/// The earliest tensors from which an operand can be read in each of Attention's two forms.
struct Sources {
  /// As the product had it.
  Operand given;
  /// [batch, length, heads * size]
  std::optional<Operand> packed = {};
  std::optional<Operand> by_head = {};
};

Sources trace_operand(const Rewriter& rewriter, const StridedView& view, bool may_scale) {
  Sources sources{{view}};
  Operand operand{view};
  for (int steps = 0; steps < kLongestLookBack; ++steps) {
    if (operand.view.is_dense()) sources.by_head = operand;
    if (operand.view.transposed(kSwapHeadsAndLength).is_dense()) sources.packed = operand;
    const auto scaling =
        may_scale ? as_scaling(rewriter, rewriter.producer(operand.view.source)) : std::nullopt;
    if (scaling && scaling->number > 0 && rewriter.is_inferred(*scaling->node)) {
      operand.scale *= scaling->number;
      operand.view.source = scaling->operand;
      operand.view.passed.push_back(scaling->node);
    } else if (!operand.view.step_back(rewriter)) {
      break;
    }
  }
  return sources;
}

// [batch, heads, queries, keys], if no operand is broadcast and all masks agree on it.
std::optional<Shape> shape_of_scores(const Rewriter& rewriter, const ScorePath& path,
                                     const Node& last) {
  for (const Node* product : {path.product, &last}) {
    const Shape& a = shape_in(rewriter, product->inputs[0]);
    const Shape& b = shape_in(rewriter, product->inputs[1]);
    if (a.size() < 3 || a.size() > 4 || a.size() != b.size() ||
        !std::equal(a.begin(), a.end() - 2, b.begin()) ||
        std::ranges::count(a, 0) + std::ranges::count(b, 0) != 0) {
      return std::nullopt;
    }
  }
  Shape scores = shape_in(
      rewriter, (path.maskings.empty() ? path.product : path.maskings[0].node)->outputs[0]);
  for (const Masking& masking : path.maskings) {
    if (shape_in(rewriter, masking.node->outputs[0]) != scores) return std::nullopt;
  }
  if (scores.size() == 3) scores.insert(scores.begin() + 1, 1);
  return scores.size() == 4 ? std::optional(scores) : std::nullopt;
}

bool is_surely_finite(const Rewriter& rewriter, ValueId id) {
  for (int steps = 0; steps < kLongestLookBack; ++steps) {
    const Node* node = rewriter.producer(id);
    if (node == nullptr) break;
    if (node->is("Where")) {
      const auto is_finite = [&](ValueId branch) {
        const auto number = scalar_beside(rewriter, branch, id);
        return number && std::isfinite(*number);
      };
      return is_finite(node->inputs[1]) && is_finite(node->inputs[2]);
    }
    if (!is_reshape(*node) && !node->is("Expand") && !node->is("Slice")) return false;
    id = node->inputs[0];
  }
  const ConstantPtr constant = rewriter.constant(id);
  const auto is_finite = [](auto x) { return std::isfinite(x); };
  if (!constant) return false;
  return constant->dtype == DType::Float32
             ? std::ranges::all_of(constant->elements<float>(), is_finite)
             : std::ranges::all_of(numbers_of(*constant), is_finite);
}

// All the maskings as one tensor to add; kNone if that would add nothing.
ValueId emit_mask(Rewriter& rewriter, const ScorePath& path, const Shape& scores) {
  ValueId mask = kNone;
  for (auto masking = path.maskings.rbegin(); masking != path.maskings.rend(); ++masking) {
    const Node& node = *masking->node;
    std::vector<ValueId> inputs = node.inputs;
    if (mask == kNone && node.is("Add")) {
      mask = inputs[1 - masking->side];
      continue;
    }
    inputs[masking->side] =
        mask == kNone ? rewriter.add_constant(make_scalar(rewriter.value(node.outputs[0]).dtype, 0))
                      : mask;
    mask = rewriter.emit(node, node.op, std::move(inputs));
  }
  if (mask == kNone || is_all_zero(rewriter.constant(mask))) return kNone;

  const Node origin{.name = path.maskings[0].node->name};
  if (!path.is_guarded && !is_surely_finite(rewriter, mask)) {
    // For a row of -inf, Softmax gives NaN and Attention gives zeros. Its maximum less itself is
    // NaN there, and 0 in every other row.
    const ValueId last_axis = rewriter.add_constant(make_ints({-1}));
    const ValueId most = shape_in(rewriter, mask).empty()
                             ? mask
                             : rewriter.emit(origin, "ReduceMax", {mask, last_axis});
    mask = rewriter.emit(origin, "Add", {mask, rewriter.emit(origin, "Sub", {most, most})});
  }
  Shape shape = shape_in(rewriter, mask);
  if (shape.size() == 3 && shape_in(rewriter, path.maskings[0].node->outputs[0]).size() == 3) {
    shape.insert(shape.begin() + 1, 1);
    mask = reshaped(rewriter, origin, mask, shape);
  }
  if (shape.size() >= 2 && shape.back() == scores[3]) return mask;
  // Attention pads a short last axis instead of broadcasting it.
  return rewriter.emit(origin, "Expand",
                       {mask, rewriter.add_constant(make_ints({1, scores[3]}), true)});
}

}  // namespace

bool fuse_attention(Rewriter& rewriter, const Node& node) {
  if (!node.is("MatMul")) return false;
  const DType dtype = rewriter.value(node.outputs[0]).dtype;
  const bool is_half = dtype == DType::Float16 && rewriter.revision() >= 2;
  if (dtype != DType::Float32 && !is_half) return false;
  std::optional<ScorePath> path = trace_weights(rewriter, node.inputs[0]);
  // The sum of two masks may not fit in float16.
  if (is_half && path && path->maskings.size() > 1) return false;
  const auto scores =
      path && rewriter.is_inferred(node) ? shape_of_scores(rewriter, *path, node) : std::nullopt;
  if (!scores) return false;
  const auto [batch, heads, queries, keys] =
      std::tuple((*scores)[0], (*scores)[1], (*scores)[2], (*scores)[3]);
  const std::vector<ValueId>& factors = path->product->inputs;
  const int64_t size = shape_in(rewriter, factors[0]).back();
  const int64_t value_size = shape_in(rewriter, node.inputs[1]).back();
  const std::array sources = {
      trace_operand(rewriter, StridedView::dense(factors[0], {batch, heads, queries, size}), true),
      trace_operand(
          rewriter,
          StridedView::dense(factors[1], {batch, heads, size, keys}).transposed(kSwapLastTwo),
          true),
      trace_operand(rewriter, StridedView::dense(node.inputs[1], {batch, heads, keys, value_size}),
                    false)};
  const bool is_packed =
      std::ranges::all_of(sources, [](const Sources& found) { return found.packed.has_value(); });
  const auto chosen = [&](const Sources& found) -> const Operand& {
    if (is_packed) return *found.packed;
    return found.by_head ? *found.by_head : found.given;
  };
  const auto scale =
      static_cast<float>(path->scale * chosen(sources[0]).scale * chosen(sources[1]).scale);
  if (!(scale > 0) || !std::isfinite(scale)) return false;  // Attention takes its square root

  // What only rearranges operands stands for none of the file's nodes.
  const Node glue{.name = node.name};
  const auto permuted = [&](ValueId id, const std::array<int64_t, 4>& order) {
    return rewriter.emit(glue, "Transpose", {id},
                         {ints_attribute("perm", {order.begin(), order.end()})});
  };
  std::vector<ValueId> inputs;
  for (const Sources& found : sources) {
    const StridedView& view = chosen(found).view;
    path->passed.insert(path->passed.end(), view.passed.begin(), view.passed.end());
    if (is_packed) {
      inputs.push_back(
          reshaped(rewriter, glue, view.source, {batch, view.shape[2], heads * view.shape[3]}));
    } else if (found.by_head) {
      inputs.push_back(reshaped(rewriter, glue, view.source, view.shape));
    } else {  // only K can be so
      inputs.push_back(permuted(reshaped(rewriter, glue, view.source, {batch, heads, size, keys}),
                                kSwapLastTwo));
    }
  }
  inputs.push_back(emit_mask(rewriter, *path, *scores));
  std::vector attributes = {float_attribute("scale", scale), int_attribute("q_num_heads", heads),
                            int_attribute("kv_num_heads", heads)};
  // A Where replaces a NaN score, which adding to it would not.
  const auto is_where = [](const Masking& masking) { return masking.node->is("Where"); };
  if (rewriter.revision() >= 2 && inputs.back() != kNone &&
      std::ranges::any_of(path->maskings, is_where)) {
    attributes.push_back(int_attribute("mask_hides", 1));
  }
  if (rewriter.revision() >= 2 && path->is_guarded) {
    attributes.push_back(int_attribute("nan_guard", 1));
  }
  ValueId result = rewriter.emit(node, "Attention", std::move(inputs), std::move(attributes));
  rewriter.absorb(result, path->passed);
  // The model's own merging of the heads then cancels these.
  if (is_packed)
    result = permuted(reshaped(rewriter, glue, result, {batch, queries, heads, value_size}),
                      kSwapHeadsAndLength);
  rewriter.forward(node,
                   reshaped(rewriter, glue, result, Shape(shape_in(rewriter, node.outputs[0]))));
  return true;
}

}  // namespace tenon::rewrites
