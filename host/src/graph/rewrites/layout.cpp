// Reshapes and transposes.
#include <algorithm>

#include "graph/literals.hpp"
#include "graph/rewrites/rules.hpp"
#include "graph/rewrites/strided_view.hpp"

namespace tenon::rewrites {
namespace {

// The perm of the one Transpose that gives the view from its source, if there is one.
std::optional<Shape> order_of(const StridedView& view, const Shape& source_shape) {
  if (source_shape.size() != view.shape.size()) return std::nullopt;
  StridedView unused = StridedView::dense(view.source, source_shape);
  Shape order;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const auto fits = [&](size_t from) {
      return unused.shape[from] == view.shape[axis] &&
             (view.shape[axis] == 1 || unused.strides[from] == view.strides[axis]);
    };
    size_t from = 0;
    while (from < source_shape.size() && !fits(from)) ++from;
    if (from == source_shape.size()) return std::nullopt;
    unused.shape[from] = kUnknownDim;
    order.push_back(static_cast<int64_t>(from));
  }
  return order;
}

void replace_by_reshape(Rewriter& rewriter, const Node& node, const StridedView& view) {
  if (rewriter.value(view.source).shape != view.shape) {
    rewriter.replace(node, "Reshape",
                     {view.source, rewriter.add_constant(make_ints(view.shape), true)}, {},
                     view.passed);
    return;
  }
  // Merging the heads is part of what a fused Attention stands for.
  if (rewriter.producer(view.source, "Attention") != nullptr)
    rewriter.absorb(view.source, view.passed, node.origins);
  rewriter.forward(node, view.source);
}

}  // namespace

bool merge_layout_changes(Rewriter& rewriter, const Node& node) {
  const bool is_transpose = node.is("Transpose");
  if ((!is_transpose && !is_reshape(node)) || !rewriter.is_inferred(node)) return false;
  const Shape& input_shape = *rewriter.value(node.inputs[0]).shape;
  const Shape& output_shape = *rewriter.value(node.outputs[0]).shape;
  if (std::ranges::count(output_shape, 0) != 0) return false;

  StridedView view = StridedView::dense(node.inputs[0], is_transpose ? input_shape : output_shape);
  if (is_transpose) view = view.transposed(node.get_ints("perm"));
  std::optional<StridedView> best;
  if (view.is_dense() && (is_transpose || input_shape == output_shape)) best = view;
  bool frees_all = true;
  for (int steps = 0; steps < kLongestLookBack && view.step_back(rewriter); ++steps) {
    // A reshape is free and a transpose is not, so one replaces the other only if all it passes
    // die.
    frees_all = frees_all && rewriter.is_private(view.passed.back()->outputs[0]);
    const bool may_transpose = frees_all || (is_transpose && !(best && best->is_dense()));
    if (view.is_dense() || (may_transpose && order_of(view, *rewriter.value(view.source).shape)))
      best = view;
  }
  if (!best) return false;
  if (best->is_dense()) {
    replace_by_reshape(rewriter, node, *best);
  } else {
    rewriter.replace(
        node, "Transpose", {best->source},
        {ints_attribute("perm", *order_of(*best, *rewriter.value(best->source).shape))},
        best->passed);
  }
  return true;
}

bool unwrap_gemm(Rewriter& rewriter, const Node& node) {
  const Node* gemm = is_reshape(node) ? rewriter.producer(node.inputs[0], "Gemm") : nullptr;
  const Node* before = gemm == nullptr ? nullptr : rewriter.producer(gemm->inputs[0]);
  if (before == nullptr || !is_reshape(*before) || !rewriter.is_private(node.inputs[0]) ||
      !rewriter.is_inferred(node) || gemm->get_int("transA") != 0 || gemm->get_int("transB") != 0 ||
      gemm->get_float("alpha") != 1 || gemm->get_float("beta") != 1) {
    return false;
  }
  const Shape weights = *rewriter.value(gemm->inputs[1]).shape;
  Shape rows = *rewriter.value(node.outputs[0]).shape;
  const ValueId bias = gemm->input(2);
  if (rows.size() < 3 || rows.back() != weights[1] || bias == kNone ||
      rewriter.value(bias).shape != Shape{weights[1]}) {
    return false;
  }
  rows.back() = weights[0];
  if (std::ranges::count(rows, 0) != 0) return false;
  const ValueId input = reshaped(rewriter, {.name = before->name}, gemm->inputs[0], rows);
  const ValueId product = rewriter.emit(*gemm, "MatMul", {input, gemm->inputs[1]});
  rewriter.replace(node, "Add", {product, bias});
  return true;
}

bool unwrap_softmax(Rewriter& rewriter, const Node& node) {
  const Node* softmax = is_reshape(node) ? rewriter.producer(node.inputs[0]) : nullptr;
  if (softmax == nullptr ||
      !(softmax->is("Softmax") || softmax->is("LogSoftmax") || softmax->is("Hardmax"))) {
    return false;
  }
  const Node* before = rewriter.producer(softmax->inputs[0]);
  if (before == nullptr || !is_reshape(*before) || !rewriter.is_private(node.inputs[0]) ||
      !rewriter.is_inferred(node)) {
    return false;
  }
  const Shape inner = *rewriter.value(node.inputs[0]).shape;
  const Shape outer = *rewriter.value(node.outputs[0]).shape;
  if (outer.empty() || softmax->get_int("axis") != std::ssize(inner) - 1 ||
      inner.back() != outer.back() || std::ranges::count(outer, 0) != 0) {
    return false;
  }
  const ValueId input = reshaped(rewriter, *before, softmax->inputs[0], outer);
  rewriter.replace({.name = softmax->name, .outputs = node.outputs, .origins = node.origins},
                   softmax->op, {input}, {}, {softmax});
  return true;
}

}  // namespace tenon::rewrites
