// Matrix products and determinants.
#include <algorithm>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

void infer_matmul(Inference& op) { op.output(0, matmul_shape(op.shape(0), op.shape(1))); }

bool gemm_parts(Parts& parts) {
  const Node& node = parts.node();
  const float alpha = node.get_float("alpha");
  const float beta = node.get_float("beta");
  if (!is_float(parts.dtype(parts.input(0))) && (alpha != 1 || beta != 1)) return false;
  const auto operand = [&](size_t input, std::string_view transposed) {
    const ValueId value = parts.input(input);
    return node.get_int(transposed) == 0 ? value : parts.transpose(value, {1, 0});
  };
  ValueId y =
      parts.scaled(parts.emit("MatMul", {operand(0, "transA"), operand(1, "transB")}), alpha);
  if (parts.has(2) && beta != 0) y = parts.plus(y, parts.scaled(parts.input(2), beta));
  parts.finish(0, y);
  return true;
}

void infer_det(Inference& op) {
  op.expect_min_rank(0, 2);
  const Shape& x = op.shape(0);
  if (x.back() != x[x.size() - 2]) fail("the matrices of shape {} are not square", shape_text(x));
  op.output(0, {x.begin(), x.end() - 2});
}

}  // namespace

Shape matmul_shape(const Shape& a, const Shape& b) {
  if (a.empty() || b.empty() || a.back() != b[b.size() == 1 ? 0 : b.size() - 2]) {
    fail("cannot multiply matrices of shapes {} and {}", shape_text(a), shape_text(b));
  }
  const auto batch = [](Dims dims) { return dims.first(dims.size() < 2 ? 0 : dims.size() - 2); };
  Shape shape = broadcast(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

Shape gemm_shape(Inference& op, size_t b) {
  const auto operand = [&](size_t input, std::string_view transposed) {
    op.expect_rank(input, 2);
    Shape shape = op.shape(input);
    if (op.node().get_int(transposed) != 0) std::swap(shape[0], shape[1]);
    return shape;
  };
  const Shape a = operand(0, "transA");
  return matmul_shape(a, operand(b, "transB"));
}

void infer_gemm(Inference& op) {
  const Shape shape = gemm_shape(op, 1);
  if (op.has(2) && op.count(2) == 0) op.omit(2);
  op.expect_broadcast(2, shape);
  op.output(0, shape);
}

Rows matrix_rows() {
  return {
      {"MatMul", "A:number B:A -> Y", "", infer_matmul},
      {"Gemm", "A:number B:A C?:A -> Y", "alpha:float=1 beta:float=1 transA:flag=0 transB:flag=0",
       infer_gemm, gemm_parts},
      {"Det", "X:float -> Y", "", infer_det},
  };
}

}  // namespace tenon::ops
