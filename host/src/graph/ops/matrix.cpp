// Matrix products, Einsum and determinants.
#include <algorithm>
#include <map>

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

constexpr std::string_view kEllipsis = "...";

// One operand's subscripts, with "." in place of an ellipsis.
std::string einsum_labels(std::string_view term) {
  std::string labels(term);
  const size_t dots = labels.find(kEllipsis);
  if (dots != std::string::npos) labels.erase(dots, kEllipsis.size());
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(labels, is_letter)) {
    fail("term {} of the equation is not letters with at most one \"...\"", in_quotes(term));
  }
  if (dots != std::string::npos) labels.insert(dots, 1, '.');
  return labels;
}

// What the operands say of an equation's labels.
class EinsumLabels {
 public:
  void add_operand(std::string_view term, Dims shape) {
    const std::string labels = einsum_labels(term);
    const bool has_dots = labels.find('.') != std::string::npos;
    const size_t letters = labels.size() - (has_dots ? 1 : 0);
    if (has_dots ? letters > shape.size() : letters != shape.size()) {
      fail("term {} does not suit an input of shape {}", in_quotes(term), shape_text(shape));
    }
    std::map<char, int64_t> own;
    size_t axis = 0;
    for (const char label : labels) {
      if (label == '.') {
        ellipsis_ = broadcast(ellipsis_, shape.subspan(axis, shape.size() - letters));
        has_ellipsis_ = true;
        axis += shape.size() - letters;
        continue;
      }
      const int64_t size = shape[axis++];
      const int64_t on_diagonal = own.emplace(label, size).first->second;
      Letter& letter = letters_[label];
      if (on_diagonal != size || (letter.size != 1 && size != 1 && letter.size != size)) {
        fail("label \"{}\" stands for both {} and {}", label,
             on_diagonal != size ? on_diagonal : letter.size, size);
      }
      if (size != 1) letter.size = size;
      ++letter.uses;
    }
  }

  std::string implicit_output() const {
    std::string term(has_ellipsis_ ? kEllipsis : "");
    for (const auto& [label, letter] : letters_) {
      if (letter.uses == 1) term += label;
    }
    return term;
  }

  Shape output_shape(std::string_view term) const {
    const std::string labels = einsum_labels(term);
    Shape shape;
    for (const char label : labels) {
      if (label == '.') {
        shape = joined(shape, ellipsis_);
      } else if (!letters_.contains(label) || std::ranges::count(labels, label) > 1) {
        fail("output label \"{}\" must stand in an input, and only once in the output", label);
      } else {
        shape.push_back(letters_.at(label).size);
      }
    }
    return shape;
  }

 private:
  struct Letter {
    int64_t size = 1;
    int uses = 0;
  };

  std::map<char, Letter> letters_;
  Shape ellipsis_;
  bool has_ellipsis_ = false;
};

void infer_einsum(Inference& op) {
  std::string equation(op.node().get_string("equation"));
  std::erase(equation, ' ');
  const size_t arrow = std::min(equation.find("->"), equation.size());
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  if (const size_t count = std::ranges::count(terms, ',') + 1; count != op.input_count()) {
    fail("the equation has {} for {}", counted(count, "term"), counted(op.input_count(), "input"));
  }
  EinsumLabels labels;
  for (size_t i = 0; i < op.input_count(); ++i) {
    const std::string_view term = terms.substr(0, terms.find(','));
    labels.add_operand(term, op.shape(i));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
  }
  if (arrow == equation.size()) equation += "->" + labels.implicit_output();
  op.output(0, labels.output_shape(std::string_view(equation).substr(arrow + 2)));
  op.set(string_attribute("equation", std::move(equation)));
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

void infer_gemm(Inference& op) {
  const auto operand = [&](size_t input, std::string_view transposed) {
    op.expect_rank(input, 2);
    Shape shape = op.shape(input);
    if (op.node().get_int(transposed) != 0) std::swap(shape[0], shape[1]);
    return shape;
  };
  const Shape a = operand(0, "transA");
  const Shape shape = matmul_shape(a, operand(1, "transB"));
  if (op.has(2) && op.count(2) == 0) op.omit(2);
  op.expect_broadcast(2, shape);
  op.output(0, shape);
}

Rows matrix_rows() {
  return {
      {"MatMul", "A:number B:A -> Y", "", infer_matmul},
      {"Gemm", "A:number B:A C?:A -> Y", "alpha:float=1 beta:float=1 transA:flag=0 transB:flag=0",
       infer_gemm, gemm_parts},
      {"Einsum", "inputs*:number -> output", "equation:string!", infer_einsum},
      {"Det", "X:float -> Y", "", infer_det},
  };
}

}  // namespace tenon::ops
