#include "tools/check/facets.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "base/text.hpp"
#include "graph/operators.hpp"
#include "graph/ops/table.hpp"

namespace tenon::check {
namespace {

constexpr size_t kLongestList = 8;
constexpr size_t kManyElements = 20000;

std::string number_class(int64_t number) {
  if (number < 0) return "negative";
  return number > 2 ? "over 2" : std::to_string(number);
}

// Around the widths of vectors and tiles.
std::string_view length_class(int64_t length) {
  if (length < 2) return length == 0 ? "0" : "1";
  if (length % 8 == 0) return "a multiple of 8";
  if (length < 8) return "under 8";
  return length < 32 ? "9 to 31" : "over 32";
}

class FacetFinder {
 public:
  explicit FacetFinder(const Graph& graph) : graph_(graph) {}

  std::vector<Facet> run() && {
    std::map<std::string, size_t> counts;
    std::vector<std::string> names;
    for (const Node& node : graph_.nodes) {
      const size_t count = ++counts[node.op];
      names.push_back(node.op);
      label_ = count == 1 ? node.op : formatted("{} {}", node.op, count);
      add_node(node, *ops::find_operator(node));
    }
    const Value& output = graph_.value(graph_.outputs[0]);
    if (output.is_static() && !is_elementwise(graph_.nodes.back()))
      add_shape("output", *output.shape);
    facets_.push_back({"the operators are " + join(names)});
    // A large case is slow, so it is never picked for the sake of a pair.
    if (output.is_static() && *element_count(*output.shape) > kManyElements) {
      const bool passes_16_bits = *element_count(*output.shape) > 65536;
      return {{formatted("the output has over {} elements", passes_16_bits ? "65,536" : "20,000"),
               false}};
    }
    return std::move(facets_);
  }

 private:
  void add(std::string_view what, std::string_view is, bool is_paired = true) {
    facets_.push_back({formatted("{} {} {}", label_, what, is), is_paired});
  }

  void add_node(const Node& node, const ops::Operator& op) {
    for (const ops::AttributeForm& form : op.attributes) {
      if (const Attribute* given = node.find(form.attribute.name))
        add_attribute(node, form, *given);
    }
    for (size_t i = 0; i < std::max(node.inputs.size(), op.inputs.size()); ++i) {
      const ops::Port& port = op.input(i);
      add_input(node, port,
                port.variadic ? formatted("{} {}", port.name, i) : std::string(port.name), i);
    }
    if (node.domain.empty() && node.get_int("ceil_mode") != 0) add_overhang(node);
    if (node.find("kernel_shape") != nullptr && node.find("strides") != nullptr) add_window(node);
    if (is_elementwise(node) && node.inputs.size() > 1) add_operands(node);
    if (op.outputs.size() > 1) add("has", counted(node.outputs.size(), "output"));
  }

  void add_attribute(const Node& node, const ops::AttributeForm& form, const Attribute& given) {
    const std::string& name = given.name;
    const Value* first = node.input(0) == kNone ? nullptr : &graph_.value(node.inputs[0]);
    const Shape shape = first == nullptr ? Shape() : *first->shape;
    if (given.type == AttributeType::Ints && node.domain != "ai.onnx.ml") {
      add_list(name, in_effect(node, given));
    } else if (given.type == AttributeType::String) {
      add(name, "is " + printable(given.strings[0]));
    } else if (given.type == AttributeType::Float) {
      add(name, given.floats == form.attribute.floats ? "is the default" : "is not the default");
      if (given.floats[0] > 1) add(name, "is over 1", false);
    } else if (given.type == AttributeType::Int) {
      const int64_t value = given.ints[0];
      if (name == "axis") {
        add(name, value + 1 == std::ssize(shape) ? "is the last" : "is " + number_class(value));
      } else if (name == "group" && value > 1 && shape.size() > 1 && value == shape[1]) {
        add(name, "is one for each channel");
      } else if (name == "to" || name == "output_dtype") {
        add(name, formatted("is {}", dtype_name(static_cast<DType>(value))));
      } else {
        add(name, "is " + number_class(value));
      }
    }
  }

  // A dilation of one tap, or a stride of one step, shows nothing, and so counts as 1.
  Shape in_effect(const Node& node, const Attribute& given) const {
    Shape list = given.ints;
    const Attribute* kernel = node.find("kernel_shape");
    const Value& walked = graph_.value(node.is("ConvTranspose") ? node.inputs[0] : node.outputs[0]);
    for (size_t i = 0; kernel != nullptr && i < std::min(list.size(), kernel->ints.size()); ++i) {
      if (given.name == "dilations" && kernel->ints[i] == 1) list[i] = 1;
      if (given.name == "strides" && walked.is_static() && walked.shape->at(2 + i) == 1)
        list[i] = 1;
    }
    return list;
  }

  // A kernel for one usual window is often chosen with a condition too few. Depthwise layers have
  // their own such kernels.
  void add_window(const Node& node) {
    const Shape& kernel = node.find("kernel_shape")->ints;
    const Shape strides = in_effect(node, *node.find("strides"));
    const Shape& x = *graph_.value(node.inputs[0]).shape;
    if (std::ranges::equal(kernel, std::span(x).subspan(2))) add("window", "is the whole input");
    if (kernel.size() != 2 || kernel[0] != kernel[1] || strides[0] != strides[1]) return;
    if (kernel[0] > 5) add("window", "is over 5 x 5");
    if (kernel[0] > 3 && kernel[0] == strides[0]) add("window", "is a patch over 3 x 3", false);
    if (kernel[0] > 3 || strides[0] > 2) return;
    const bool is_depthwise = kernel[0] == 3 && x[1] > 1 && node.get_int("group") == x[1];
    add("window", formatted("is {0} x {0} at stride {1}{2}", kernel[0], strides[0],
                            is_depthwise ? ", depthwise" : ""));
  }

  void add_operands(const Node& node) {
    if (node.inputs[0] == node.inputs[1]) add("reads", "one tensor twice", false);
    if (node.inputs[1] == kNone) return;
    const Value& a = graph_.value(node.inputs[0]);
    const Value& b = graph_.value(node.inputs[1]);
    const size_t count = *element_count(*a.shape);
    const Value& output = graph_.value(node.outputs[0]);
    if (output.is_static() && count == *element_count(*b.shape) &&
        count < *element_count(*output.shape)) {
      add("stretches", "two operands of one size", false);
    }
    if (!node.is("Clip") || node.input(2) == kNone) return;
    const ConstantPtr& highest = graph_.value(node.inputs[2]).constant;
    if (b.constant && highest &&
        element_at(b.constant->tensor(), 0) > element_at(highest->tensor(), 0)) {
      add("min", "is over max", false);
    }
  }

  // Only there does ceil_mode show.
  void add_overhang(const Node& pool) {
    const auto entry = [&](const char* name, size_t i) { return pool.find(name)->ints.at(i); };
    const Shape& from = *graph_.value(pool.inputs[0]).shape;
    const Shape& to = *graph_.value(pool.outputs[0]).shape;
    for (size_t i = 0, axes = from.size() - 2; i < axes; ++i) {
      const int64_t last_tap = ((to[2 + i] - 1) * entry("strides", i)) +
                               ((entry("kernel_shape", i) - 1) * entry("dilations", i));
      if (last_tap < from[2 + i] + entry("pads", i) + entry("pads", axes + i)) continue;
      add("has a window past the pads", formatted("of axis {}", 2 + i));
    }
  }

  // An entry that is read from the wrong place shows once each differs from each other, both ways.
  void add_list(const std::string& name, std::span<const int64_t> list) {
    if (list.empty() || list.size() > kLongestList) return;
    const size_t distinct = std::set<int64_t>(list.begin(), list.end()).size();
    if (distinct == 1) {
      add(name, "are all " + number_class(list[0]));
    } else {
      add(name, distinct == list.size() ? "are all different" : "are unequal");
    }
    for (size_t i = 0; i < list.size(); ++i) {
      const std::string entry = formatted("{}[{}] of {}", name, i, list.size());
      add(entry, "is " + number_class(list[i]), false);
      for (size_t j = 0; j < list.size() && list.size() < kLongestList; ++j) {
        if (list[i] > list[j]) add(entry, formatted("is over {}[{}]", name, j), false);
      }
    }
  }

  void add_shape(const std::string& name, const Shape& shape) {
    const size_t rank = shape.size();
    add(name, formatted("has rank {}", rank));
    if (rank == 0) return;
    add(name, formatted("has a last axis of {}", length_class(shape.back())));
    if (shape.back() > 8)
      add(name, formatted("has a last axis of 4n + {}", shape.back() % 4), false);
    for (const int64_t tile : {64, 128, 256, 1024}) {
      if (shape.back() > tile) add(name, formatted("has a last axis over {}", tile), false);
    }
    if (rank == 1) return;
    add(name, shape[0] == 1 ? "has a first axis of 1" : "has a first axis over 1");
    add(name, shape[rank - 2] == shape.back() ? "is square" : "is not square", false);
    if (std::min(shape[rank - 2], shape.back()) > 32) add(name, "has two last axes over 32", false);
    if (rank > 2 && shape[1] > 64) add(name, "has a second axis over 64", false);
    if (rank > 2) add(name, formatted("has a second axis of {}", length_class(shape[1])));
  }

  // "[1, n]": which axes of the output it spans.
  void add_broadcast(const std::string& name, const Shape& shape, const Shape& full) {
    if (shape == full || shape.size() > full.size()) return add(name, "is not broadcast");
    std::vector<std::string> axes;
    for (size_t i = 0; i < shape.size(); ++i) {
      const bool is_stretched = shape[i] != full[full.size() - shape.size() + i];
      // An axis that is 1 in the output too hides any slip.
      if (is_stretched || shape[i] != 1) axes.emplace_back(is_stretched ? "1" : "n");
    }
    if (*element_count(shape) == 1) {
      add(name, "is one element");
    } else if (std::ranges::count(shape, 1) == 0) {
      add(name, "lacks the first axes");
    } else {
      add(name, shape.back() == 1 ? "is broadcast along the last axis" : "is broadcast inside");
    }
    if (shape.size() <= 4) add(name, formatted("is broadcast from [{}]", join(axes)), false);
  }

  void add_input(const Node& node, const ops::Port& port, const std::string& name, size_t index) {
    if (node.input(index) == kNone) return add(name, "is omitted");
    const Value& value = graph_.value(node.inputs[index]);
    const Shape& shape = *value.shape;
    const size_t count = *element_count(shape);
    if (port.same_type_as == kNone) add(name, formatted("is {}", dtype_name(value.dtype)));
    const Value& output = graph_.value(node.outputs[0]);
    const bool broadcasts =
        (is_elementwise(node) && node.inputs.size() > 1) || (node.is("Gemm") && index == 2);
    if (broadcasts && output.is_static()) add_broadcast(name, shape, *output.shape);
    if (node.op.find("MatMul") != std::string::npos && output.is_static() &&
        std::min(shape.size(), output.shape->size()) > 2) {
      add_broadcast(name + "'s batch", {shape.begin(), shape.end() - 2},
                    {output.shape->begin(), output.shape->end() - 2});
    }
    const bool is_inner =
        !value.constant && std::ranges::count(graph_.inputs, node.inputs[index]) == 0;
    if (is_inner) return;
    if (port.decides_shape && value.constant) {
      const Tensor tensor = value.constant->tensor();
      const bool is_real = is_floating(value.dtype);
      Shape list(count);
      for (size_t i = 0; i < count; ++i) {
        const double number = element_at(tensor, i) * (is_real ? 2 : 1);
        list[i] = static_cast<int64_t>(std::clamp(number, -0x1p62, 0x1p62));
        if (std::abs(number) > 0x1p31) add(name, "has a number past 32 bits", false);
      }
      if (port.name == "shape" && output.is_static() && list != *output.shape)
        add(name, "is not the output's");
      return add_list(is_real ? name + " in halves" : name, list);
    }
    add(name, value.constant ? "is a constant" : "is computed");
    if (index == 0) {
      add_shape(name, shape);
    } else if (!broadcasts) {
      add(name, count == 1 ? "is one element" : formatted("has rank {}", shape.size()));
    }
    if (value.constant && count > 0 && port.name.ends_with("zero_point")) {
      const double zero = element_at(value.constant->tensor(), 0);
      add(name, zero > 127 ? "is over 127"
                           : (zero == 0 ? "is 0" : (zero < 0 ? "is negative" : "is positive")));
    }
  }

  const Graph& graph_;
  std::string label_;
  std::vector<Facet> facets_;
};

bool are_equal(const Attribute* a, const Attribute* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->ints == b->ints && a->floats == b->floats && a->strings == b->strings;
}

}  // namespace

std::vector<Facet> facets_of(const Graph& graph) { return FacetFinder(graph).run(); }

void BlindSpots::add(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const auto [entry, is_first] = by_operator_.try_emplace(node.op);
    Seen& seen = entry->second;
    if (is_first) seen.example = node;
    const ops::Operator& op = *ops::find_operator(node);
    for (const ops::AttributeForm& form : op.attributes) {
      const std::string& name = form.attribute.name;
      if (!are_equal(node.find(name), seen.example.find(name))) seen.varied.insert(name);
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNone) seen.varied.emplace(op.input(i).name);
    }
  }
}

std::vector<std::string> BlindSpots::of(const std::set<std::string>& operators) const {
  std::vector<std::string> lines;
  for (const auto& [name, seen] : by_operator_) {
    if (!operators.contains(name)) continue;
    const ops::Operator& op = *ops::find_operator(seen.example);
    std::vector<std::string> missed;
    for (const ops::AttributeForm& form : op.attributes) {
      const std::string& key = form.attribute.name;
      // The host resolves these before a backend sees the node.
      if (key == "auto_pad" || key == "output_shape" || seen.varied.contains(key)) continue;
      missed.push_back("another " + key);
    }
    for (const ops::Port& port : op.inputs) {
      if (!seen.varied.contains(port.name)) missed.push_back(formatted("the input {}", port.name));
    }
    if (!missed.empty()) lines.push_back(formatted("{} with {}", name, join(missed, ", or ")));
  }
  return lines;
}

}  // namespace tenon::check
