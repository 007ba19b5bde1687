#include "graph/rewrites/strided_view.hpp"

#include "graph/rewrites/rules.hpp"

namespace tenon::rewrites {
namespace {

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

}  // namespace

StridedView StridedView::dense(ValueId source, Shape shape) {
  Shape strides = dense_strides(shape);
  return {source, std::move(shape), std::move(strides)};
}

StridedView StridedView::transposed(std::span<const int64_t> order) const {
  StridedView view = *this;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    view.shape[axis] = shape[order[axis]];
    view.strides[axis] = strides[order[axis]];
  }
  return view;
}

bool StridedView::is_dense() const {
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

bool StridedView::step_back(const Rewriter& rewriter) {
  const Node* node = rewriter.producer(source);
  if (node == nullptr || !(is_reshape(*node) || node->is("Transpose")) ||
      !rewriter.is_inferred(*node)) {
    return false;
  }
  if (node->is("Transpose")) {
    const Shape& sizes = *rewriter.value(source).shape;
    const Shape after = dense_strides(sizes);
    const Shape before = dense_strides(*rewriter.value(node->inputs[0]).shape);
    const auto order = node->get_ints("perm");
    Shape moved = strides;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      // The view's axis must lie within one axis of the transpose's output.
      size_t home = 0;
      while (home < sizes.size() &&
             (strides[axis] % after[home] != 0 ||
              after[home] * sizes[home] % (strides[axis] * shape[axis]) != 0)) {
        ++home;
      }
      if (home == sizes.size()) return false;
      moved[axis] = strides[axis] / after[home] * before[order[home]];
    }
    strides = std::move(moved);
  }
  source = node->inputs[0];
  passed.push_back(node);
  return true;
}

}  // namespace tenon::rewrites
