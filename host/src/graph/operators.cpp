#include "graph/operators.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/ops/parts.hpp"

namespace tenon {
namespace {

using ops::AttributeForm;
using ops::fail;
using ops::Operator;
using ops::Port;

// Runs `work`, and adds the node's name to what it throws.
template <class Work>
void at_node(const Node& node, const Work& work) {
  try {
    work();
  } catch (const std::exception&) {
    throw Exception(at_place(node.label(), current_error()));
  }
}

void check_ports(std::vector<ValueId>& values, const std::vector<Port>& ports,
                 std::string_view kind) {
  if (ports.empty() || !ports.back().variadic) {
    while (!values.empty() && values.back() == kNone) values.pop_back();
    if (values.size() > ports.size()) {
      fail("has {}; expected at most {}", counted(values.size(), kind), ports.size());
    }
  }
  for (size_t i = 0; i < std::max(values.size(), ports.size()); ++i) {
    const Port& port = ports[std::min(i, ports.size() - 1)];
    if (!port.optional && (i >= values.size() || values[i] == kNone)) {
      fail("{} {} ({}) is missing", kind, i, port.name);
    }
  }
}

bool holds_its_value(const Attribute& attribute) {
  switch (attribute.type) {
    case AttributeType::Int:
      return attribute.ints.size() == 1;
    case AttributeType::Float:
      return attribute.floats.size() == 1;
    case AttributeType::String:
      return attribute.strings.size() == 1;
    case AttributeType::Tensor:
      return attribute.tensor != nullptr;
    case AttributeType::Graph:
      return attribute.graph != nullptr;
    default:
      return true;
  }
}

Attribute checked_attribute(Attribute given, const AttributeForm& form) {
  if (given.type != form.attribute.type) {
    fail("attribute \"{}\" has type {}; expected {}", given.name,
         ops::attribute_type_name(given.type), ops::attribute_type_name(form.attribute.type));
  }
  if (!holds_its_value(given)) fail("attribute \"{}\" has no value", given.name);
  if (form.is_flag) given.ints[0] = given.ints[0] == 0 ? 0 : 1;
  if (!form.choices.empty() && std::ranges::count(form.choices, given.strings[0]) == 0) {
    fail("attribute \"{}\" is {}; expected one of {}", given.name, in_quotes(given.strings[0]),
         join(form.choices));
  }
  return given;
}

// An attribute of a later opset may change the answer, so it is refused rather than ignored. Names
// that start with "_" are tools' own notes.
void check_attribute_names(const Node& node, const Operator& op) {
  for (const Attribute& given : node.attributes) {
    if (given.name.starts_with('_')) continue;
    const auto is_its_form = [&](const AttributeForm& form) {
      return form.attribute.name == given.name;
    };
    if (std::ranges::none_of(op.attributes, is_its_form)) {
      std::vector<std::string> names;
      names.reserve(op.attributes.size());
      for (const AttributeForm& form : op.attributes) names.push_back(form.attribute.name);
      raise(ErrorCode::Unsupported, "attribute {} is not supported{}", in_quotes(given.name),
            did_you_mean(given.name, names));
    }
    if (node.find(given.name) != &given) fail("attribute \"{}\" is given twice", given.name);
  }
}

// The result is in the table's order, so that equal nodes hash alike.
void normalise_attributes(Node& node, const Operator& op) {
  check_attribute_names(node, op);
  std::vector<Attribute> attributes;
  attributes.reserve(op.attributes.size());
  for (const AttributeForm& form : op.attributes) {
    if (const Attribute* given = node.find(form.attribute.name)) {
      attributes.push_back(checked_attribute(*given, form));
    } else if (form.has_default) {
      attributes.push_back(form.attribute);
    } else if (form.required) {
      fail("attribute \"{}\" is missing", form.attribute.name);
    }
  }
  node.attributes = std::move(attributes);
}

void check_inputs(const Graph& graph, const ops::Inference& inference, const Operator& op) {
  for (size_t i = 0; i < inference.input_count(); ++i) {
    if (!inference.has(i)) continue;
    if (!graph.value(inference.node().inputs[i]).is_static()) {
      raise(ErrorCode::Unsupported, "the type or shape of {} is not known", inference.name(i));
    }
    if (inference.rank(i) > ops::kMaxRank) {
      fail("{} has rank {}, over the limit of {}", inference.name(i), inference.rank(i),
           ops::kMaxRank);
    }
    const Port& port = op.input(i);
    const DType dtype = inference.dtype(i);
    const int32_t model = port.variadic && !port.mixed ? static_cast<int32_t>(op.inputs.size() - 1)
                                                       : port.same_type_as;
    if (model != kNone && inference.has(model) && dtype != inference.dtype(model)) {
      fail("{} is {}, but {} is {}; they must have one type", inference.name(i), dtype_name(dtype),
           inference.name(model), dtype_name(inference.dtype(model)));
    }
    if (static_cast<uint32_t>(dtype) >= 32 ||
        (port.types >> static_cast<uint32_t>(dtype) & 1U) == 0) {
      fail("{} is {}; expected {}", inference.name(i), dtype_name(dtype), ops::types_text(port));
    }
  }
}

void forget_outputs(Graph& graph, const Node& node) {
  for (const ValueId id : node.outputs) {
    if (id == kNone) continue;
    Value& value = graph.value(id);
    value.dtype = DType::Undefined;
    value.shape.reset();
    value.dim_names.clear();
  }
}

bool has_trait(const Node& node, uint32_t traits) {
  const Operator* op = ops::find_operator(node);
  return op != nullptr && (op->traits & traits) != 0;
}

bool is_computed_without(const Node& node, uint32_t traits) {
  const Operator* op = ops::find_operator(node);
  return op != nullptr && op->infer != nullptr && (op->traits & traits) == 0;
}

}  // namespace

bool is_known_operator(const Node& node) { return ops::find_operator(node) != nullptr; }

bool is_control_flow(const Node& node) { return has_trait(node, ops::kControlFlow); }

bool runs_on_host(const Node& node) {
  const Operator* op = ops::find_operator(node);
  return op != nullptr && op->infer == nullptr;
}

bool is_replaced_by_inference(const Node& node) { return has_trait(node, ops::kReplaced); }

bool is_random(const Node& node) { return has_trait(node, ops::kRandom); }

bool is_deterministic(const Node& node) { return is_computed_without(node, ops::kRandom); }

bool is_foldable(const Node& node) {
  return is_computed_without(node, ops::kRandom | ops::kUnfolded);
}

bool is_reshape(const Node& node) { return has_trait(node, ops::kReshapes); }

bool only_moves_data(const Node& node) { return has_trait(node, ops::kMoves); }

bool is_elementwise(const Node& node) { return has_trait(node, ops::kElementwise); }

uint32_t shape_input_mask(const Node& node) {
  const Operator* op = ops::find_operator(node);
  return op == nullptr ? 0 : op->shape_input_mask;
}

void normalise(Node& node) {
  const Operator* op = ops::find_operator(node);
  if (op == nullptr) return;
  at_node(node, [&] {
    check_ports(node.inputs, op->inputs, "input");
    check_ports(node.outputs, op->outputs, "output");
    normalise_attributes(node, *op);
    if (is_control_flow(node)) ops::check_bodies(node);
  });
}

void infer(Graph& graph, Node& node) {
  const Operator* op = ops::find_operator(node);
  if (op == nullptr) return;
  if (op->infer == nullptr) return forget_outputs(graph, node);
  at_node(node, [&] {
    ops::Inference inference(graph, node, *op);
    check_inputs(graph, inference, *op);
    op->infer(inference);
  });
}

bool has_decomposition(const Node& node) {
  const Operator* op = ops::find_operator(node);
  return op != nullptr && op->decompose != nullptr;
}

bool needs_all_parts(const Node& node) { return has_trait(node, ops::kAllParts); }

std::string_view obstacle_to_parts(const Graph& graph, const Node& node) {
  const Operator* op = ops::find_operator(node);
  return op == nullptr || op->obstacle == nullptr ? "" : op->obstacle(graph, node);
}

bool decompose(GraphBuilder& builder, const Node& node) {
  const Operator* op = ops::find_operator(node);
  if (op == nullptr || op->decompose == nullptr) return false;
  if (!obstacle_to_parts(builder.graph(), node).empty()) return false;
  ops::Parts parts(builder, node);
  return op->decompose(parts);
}

}  // namespace tenon
