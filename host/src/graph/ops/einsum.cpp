// Einsum: its equation, and its parts, which are batched matrix products.
#include <algorithm>
#include <map>

#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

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

/// A value with a label for each axis. An ellipsis has become digits, of which the last is '0'.
struct Labelled {
  ValueId value;
  std::string labels;
};

std::string labels_of_axes(std::string_view term, size_t rank) {
  std::string labels = einsum_labels(term);
  const size_t dots = labels.find('.');
  if (dots == std::string::npos) return labels;
  labels.erase(dots, 1);
  for (char digit = '0'; labels.size() < rank; ++digit) labels.insert(dots, 1, digit);
  return labels;
}

// Those of `labels` that are in `others`, or that are not.
std::string labels_if(std::string labels, bool are_in, std::string_view others) {
  std::erase_if(labels, [&](char label) { return (others.find(label) < others.size()) != are_in; });
  return labels;
}

Shape sizes_of(const Parts& parts, const Labelled& x, std::string_view labels) {
  const Shape shape = parts.shape(x.value);
  Shape sizes;
  for (const char label : labels) sizes.push_back(shape[x.labels.find(label)]);
  return sizes;
}

// Sums over the axes that are not wanted, and puts the rest in the order given.
ValueId arranged(Parts& parts, Labelled x, const std::string& wanted) {
  Ints summed;
  for (const char label : labels_if(x.labels, false, wanted))
    summed.push_back(static_cast<int64_t>(x.labels.find(label)));
  if (!summed.empty()) {
    x.value =
        parts.emit("ReduceSum", {x.value, parts.ints(summed)}, {int_attribute("keepdims", 0)});
    x.labels = labels_if(x.labels, true, wanted);
  }
  Ints order;
  for (const char label : wanted) order.push_back(static_cast<int64_t>(x.labels.find(label)));
  return x.labels == wanted ? x.value : parts.transpose(x.value, order);
}

// `needed` has the labels of the later operands and of the result.
Labelled contracted(Parts& parts, const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string shared = labels_if(a.labels, true, b.labels);
  // If one side broadcasts a summed axis, each can be summed on its own.
  std::erase_if(shared, [&](const char& label) {
    const std::string_view one(&label, 1);
    return needed.find(label) == std::string::npos &&
           sizes_of(parts, a, one) != sizes_of(parts, b, one);
  });
  const std::string batch = labels_if(shared, true, needed);
  const std::string depth = labels_if(shared, false, needed);
  const std::string rows = labels_if(labels_if(a.labels, false, shared), true, needed);
  const std::string columns = labels_if(labels_if(b.labels, false, shared), true, needed);
  const auto matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    const Shape sides = {product(sizes_of(parts, x, down)), product(sizes_of(parts, x, across))};
    const Shape shape = joined(sizes_of(parts, x, batch), sides);
    return parts.reshape(arranged(parts, x, batch + down + across), shape);
  };
  const ValueId y = parts.emit(depth.empty() ? "Mul" : "MatMul",
                               {matrices(a, rows, depth), matrices(b, depth, columns)});
  Shape shape = parts.shape(y);
  shape.resize(batch.size());
  shape = joined(joined(shape, sizes_of(parts, a, rows)), sizes_of(parts, b, columns));
  return {parts.reshape(y, shape), batch + rows + columns};
}

bool einsum_parts(Parts& parts) {
  std::string_view equation = parts.node().get_string("equation");
  std::vector<Labelled> operands;
  for (const ValueId input : parts.node().inputs) {
    const std::string_view term = equation.substr(0, equation.find_first_of(",-"));
    const std::string labels = labels_of_axes(term, parts.shape(input).size());
    const auto repeats = [&](char label) { return std::ranges::count(labels, label) > 1; };
    if (!is_float(parts.dtype(input)) || std::ranges::any_of(labels, repeats)) return false;
    operands.push_back({input, labels});
    equation.remove_prefix(term.size() + 1);
  }
  const std::string result =
      labels_of_axes(equation.substr(1), parts.shape(parts.node().output(0)).size());
  Labelled y = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) {
    std::string needed = result;
    for (size_t later = i + 1; later < operands.size(); ++later) needed += operands[later].labels;
    y = contracted(parts, y, operands[i], needed);
  }
  parts.finish(0, arranged(parts, y, result));
  return true;
}

}  // namespace

Rows einsum_rows() {
  return {{"Einsum", "inputs*:number -> output; all_parts", "equation:string!", infer_einsum,
           einsum_parts}};
}

}  // namespace tenon::ops
