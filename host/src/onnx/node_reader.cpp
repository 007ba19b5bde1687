// GraphReader's second half: nodes, with their attributes, bodies and calls.
#include <algorithm>

#include "base/error.hpp"
#include "graph/operators.hpp"
#include "onnx/dialects.hpp"
#include "onnx/graph_reader.hpp"
#include "onnx/limits.hpp"
#include "onnx/upgrade.hpp"

namespace tenon::onnx {
namespace {

// An unnamed node is called after its operator and its place in the file.
std::vector<std::string> names_of(const std::vector<NodeMessage>& nodes) {
  std::unordered_set<std::string_view> given;
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const NodeMessage& node : nodes) {
    std::string& name = names.emplace_back(node.name);
    if (!name.empty()) continue;
    if (given.empty()) {
      for (const NodeMessage& other : nodes) given.insert(other.name);
    }
    name = formatted("{}_{}", node.op, names.size() - 1);
    while (given.contains(name)) name += '_';
  }
  return names;
}

bool is_constant_node(const NodeMessage& node) {
  return node.op == "Constant" && node.domain.empty();
}

ConstantPtr string_constant(Shape shape, const std::vector<std::string>& texts) {
  std::vector<StringElement> strings;
  strings.reserve(texts.size());
  for (const std::string& text : texts) strings.push_back({text.data(), text.size()});
  return make_constant(std::move(shape), strings);
}

ConstantPtr constant_of(const Node& node) {
  if (node.attributes.size() != 1 || node.outputs.size() != 1 || !node.inputs.empty()) {
    raise(ErrorCode::InvalidModel, "{}: expected no input, one attribute and one output",
          node.label());
  }
  const Attribute& value = node.attributes[0];
  switch (value.type) {
    case AttributeType::Tensor:
      return value.tensor;
    case AttributeType::Float:
      return make_constant({}, value.floats);
    case AttributeType::Floats:
      return make_constant({std::ssize(value.floats)}, value.floats);
    case AttributeType::Int:
      return make_constant({}, value.ints);
    case AttributeType::Ints:
      return make_constant({std::ssize(value.ints)}, value.ints);
    case AttributeType::String:
      return string_constant({}, value.strings);
    default:
      return string_constant({std::ssize(value.strings)}, value.strings);
  }
}

bool is_body_of(const Node& node, std::string_view attribute) {
  if (node.is("If")) return attribute == "then_branch" || attribute == "else_branch";
  return is_control_flow(node) && attribute == "body";
}

int deeper(const Scope& scope, const Node& node) {
  if (scope.depth >= kMaxNesting) {
    raise(ErrorCode::InvalidModel,
          "bodies and functions are nested past the limit of {} levels, at a {} node", kMaxNesting,
          printable(node.op));
  }
  return scope.depth + 1;
}

}  // namespace

void GraphReader::read_nodes(const std::vector<NodeMessage>& nodes, Scope& scope) {
  std::vector<std::string> names = names_of(nodes);
  const bool is_top = scope.origin == kNone;
  for (size_t i = 0; is_top && i < nodes.size(); ++i) {
    model_.source_nodes.push_back({names[i], std::string(nodes[i].op)});
  }
  // Constants come first, so that upgrades and bodies see them wherever they stand.
  for (const bool constants : {true, false}) {
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (is_constant_node(nodes[i]) != constants) continue;
      read_node(nodes[i],
                {.name = scope.prefix + names[i],
                 .op = std::string(nodes[i].op),
                 .domain = std::string(nodes[i].domain),
                 .origins = {is_top ? static_cast<int32_t>(i) : scope.origin}},
                scope);
    }
  }
}

void GraphReader::read_node(const NodeMessage& message, Node node, const Scope& scope) {
  Draft& draft = *scope.draft;
  charge(sizeof(Node) + node.name.size() + node.op.size() + node.domain.size());
  for (const std::string_view name : message.inputs) {
    charge(sizeof(ValueId) + name.size());
    const std::optional<ValueId> id = name.empty() ? kNone : resolve(name, scope);
    if (!id) {
      raise(ErrorCode::InvalidModel,
            "{}: its input {} is no node's output, graph input or initializer", node.label(),
            in_quotes(name));
    }
    node.inputs.push_back(*id);
  }
  charge(sizeof(ValueId) * message.outputs.size());
  for (const std::string_view name : message.outputs) {
    node.outputs.push_back(name.empty() ? kNone : scope.names.at(name));
  }
  if (message.attributes.size() > kMaxAttributes) {
    raise(ErrorCode::InvalidModel, "{}: it has {} attributes, and the limit is {}", node.label(),
          message.attributes.size(), kMaxAttributes);
  }

  const auto function = functions_.find({message.domain, message.op, message.overload});
  if (function != functions_.end() && !(node.domain.empty() && is_known_operator(node))) {
    inline_call(*function->second, message, node, scope);
    return;
  }

  const bool is_readable = read_attributes(message, node, scope);
  if (refusals_.check_operator(node) || !is_readable) return;
  const auto is_refused = [&](ValueId id) { return refuse_use(draft, id); };
  if (std::ranges::count_if(node.inputs, is_refused) +
          std::ranges::count_if(node.outputs, is_refused) >
      0) {
    refusals_.add_operator(node);
  } else if (!node.is("Constant")) {
    add_node(std::move(node), scope);
  } else if (ConstantPtr constant = constant_of(node); node.outputs[0] != kNone) {
    draft.graph.value(node.outputs[0]).dim_names.clear();
    draft.graph.value(node.outputs[0]).set_constant(std::move(constant));
  }
}

void GraphReader::add_node(Node node, const Scope& scope) {
  Graph& graph = scope.draft->graph;
  const int64_t opset = opset_of(node, scope);
  if (const std::string why = reason_against(node, opset); !why.empty()) {
    refusals_.add_operator(node, why);
    return;
  }
  const size_t first = graph.nodes.size();
  const int64_t standard_opset = standardise(graph, node, opset, message_.producer);
  append_upgraded(graph, std::move(node), standard_opset);
  for (Node& added : std::span(graph.nodes).subspan(first)) {
    const Status status = attempt([&] { normalise(added); });
    if (status) {
      const std::string_view obstacle = obstacle_to_parts(graph, added);
      if (!is_known_operator(added) || !obstacle.empty()) refusals_.add_unknown(added, obstacle);
    } else if (status.error().code == ErrorCode::Unsupported) {
      // Without the node's label, so that many such nodes make one entry.
      refusals_.add_operator(added, status.error().message.substr(added.label().size() + 2));
    } else if (refusals_.empty()) {
      // Else it may be a body that lost a refused node, and the refusal is the better message.
      throw Exception(status.error());
    }
  }
}

int64_t GraphReader::opset_of(const Node& node, const Scope& scope) const {
  for (const Opsets* opsets : {scope.opsets, &message_.opsets}) {
    if (const auto found = opsets->find(node.domain); found != opsets->end()) return found->second;
  }
  if (node.domain.empty()) raise_truncated("its opset version", tensors_.file().size());
  return 1;
}

std::optional<ScopedAttribute> GraphReader::bind(std::string_view bytes, const Scope& scope,
                                                 AttributeMessage& decoded) {
  decoded = decode_attribute(bytes);
  charge(sizeof(Attribute) + bytes.size() - decoded.tensor.size());
  if (decoded.reference.empty()) return ScopedAttribute{bytes, &scope};
  if (scope.bindings == nullptr) {
    raise(ErrorCode::InvalidModel, "attribute {} refers to {}, outside any function",
          in_quotes(decoded.attribute.name), in_quotes(decoded.reference));
  }
  const auto bound = scope.bindings->find(decoded.reference);
  if (bound == scope.bindings->end()) return std::nullopt;
  std::string name = std::move(decoded.attribute.name);
  decoded = decode_attribute(bound->second.bytes);
  charge(bound->second.bytes.size() - decoded.tensor.size());
  decoded.attribute.name = std::move(name);
  return bound->second;
}

const NamedTensor& GraphReader::read_tensor(const AttributeMessage& message) {
  const bool is_sparse = !message.sparse_tensor.empty();
  const std::string_view bytes = is_sparse ? message.sparse_tensor : message.tensor;
  NamedTensor& tensor = shared_tensors_[bytes.data()];
  if (!tensor.constant && tensor.refused_type.empty()) {
    tensor = is_sparse ? tensors_.sparse(bytes) : tensors_.dense(bytes);
  }
  return tensor;
}

bool GraphReader::read_attributes(const NodeMessage& message, Node& node, const Scope& scope) {
  AttributeBindings bodies;
  bool is_readable = true;
  const auto refuse = [&](std::string_view why) {
    is_readable = false;
    if (!refusals_.check_operator(node)) refusals_.add_operator(node, why);
  };
  for (const std::string_view bytes : message.attributes) {
    AttributeMessage decoded;
    const std::optional<ScopedAttribute> source = bind(bytes, scope, decoded);
    Attribute& attribute = decoded.attribute;
    if (!source || attribute.name == kCaptured) continue;
    if (node.find(attribute.name) != nullptr || bodies.contains(attribute.name)) {
      raise(ErrorCode::InvalidModel, "{}: attribute {} is given twice", node.label(),
            in_quotes(attribute.name));
    }
    // An empty optional needs no type to run.
    if (node.is("Optional") && attribute.name == "type") continue;
    if (attribute.type < AttributeType::Float || attribute.type > AttributeType::Strings) {
      refuse(formatted("the type of its attribute {}", in_quotes(attribute.name)));
    } else if (attribute.type == AttributeType::Graph) {
      if (is_body_of(node, attribute.name))
        bodies[attribute.name] = {decoded.graph, source->scope};
      else
        refuse("only If, Loop, Scan and SequenceMap may have bodies");
    } else if (attribute.type != AttributeType::Tensor) {
      node.attributes.push_back(std::move(attribute));
    } else if (const NamedTensor& tensor = read_tensor(decoded); tensor.constant) {
      attribute.tensor = tensor.constant;
      node.attributes.push_back(std::move(attribute));
    } else if (node.is("Constant")) {
      is_readable = false;
      if (node.output(0) != kNone) scope.draft->refused[node.outputs[0]] = tensor.refused_type;
    } else {
      refusals_.add_type(tensor.refused_type, tensor.name);
      refuse("");
    }
  }
  if (!bodies.empty()) read_bodies(bodies, node, scope);
  return is_readable;
}

void GraphReader::read_bodies(const AttributeBindings& bodies, Node& node, const Scope& scope) {
  std::vector<ValueId> captures;
  std::vector<Draft> drafts(bodies.size(),
                            Draft{.graph = {}, .outer = scope.draft, .captures = &captures});
  auto draft = drafts.begin();
  for (const auto& [name, body] : bodies) {
    Scope inner{.draft = &*draft++,
                .enclosing = body.scope,
                .opsets = body.scope->opsets,
                .bindings = body.scope->bindings,
                .prefix = formatted("{}/{}/", node.name, name),
                .origin = node.origins[0],
                .depth = deeper(scope, node)};
    read_graph(decode_graph(body.bytes), inner);
  }

  std::ranges::sort(captures);
  captures.erase(std::unique(captures.begin(), captures.end()), captures.end());
  draft = drafts.begin();
  for (const auto& [name, body] : bodies) {
    Graph& graph = draft->graph;
    for (const ValueId id : captures) {
      const auto used = draft->stand_ins.find(id);
      graph.inputs.push_back(used != draft->stand_ins.end()
                                 ? used->second
                                 : graph.add_value(scope.draft->graph.value(id)));
    }
    node.attributes.push_back({.name = name,
                               .type = AttributeType::Graph,
                               .graph = std::make_shared<const Graph>(std::move(graph))});
    ++draft;
  }
  if (node.is("Loop") && node.inputs.size() < 2) node.inputs.resize(2, kNone);
  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  node.set(int_attribute(std::string(kCaptured), std::ssize(captures)));
}

void GraphReader::inline_call(const FunctionMessage& function, const NodeMessage& message,
                              const Node& call, const Scope& scope) {
  if (std::ranges::find(call_stack_, &function) != call_stack_.end()) {
    raise(ErrorCode::InvalidModel, "function {} calls itself", in_quotes(function.name));
  }
  if (call.inputs.size() > function.inputs.size() ||
      call.outputs.size() > function.outputs.size()) {
    raise(ErrorCode::InvalidModel, "{}: its function has only {} and {}", call.label(),
          counted(function.inputs.size(), "input"), counted(function.outputs.size(), "output"));
  }
  AttributeBindings bindings;
  Scope inner{.draft = scope.draft,
              .opsets = &function.opsets,
              .bindings = &bindings,
              .prefix = call.name + "/",
              .origin = call.origins[0],
              .depth = deeper(scope, call)};
  call_stack_.push_back(&function);
  for (const auto& [name, bytes] : function.defaults) {
    charge(sizeof(ScopedAttribute) + name.size());
    bindings[name] = {bytes, &inner};
  }
  for (const std::string_view bytes : message.attributes) {
    AttributeMessage decoded;
    if (const auto source = bind(bytes, scope, decoded)) bindings[decoded.attribute.name] = *source;
  }
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    charge(sizeof(ValueId) + function.inputs[i].size());
    inner.names[function.inputs[i]] = call.input(i);
  }
  // An output that is also an input, or is listed twice, has no node of its own to make it.
  std::vector<bool> is_made(call.outputs.size());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.outputs[i] == kNone || inner.names.contains(function.outputs[i])) continue;
    charge(function.outputs[i].size());
    is_made[i] = inner.results.emplace(function.outputs[i], call.outputs[i]).second;
  }
  define_outputs(function.nodes, inner);
  read_nodes(function.nodes, inner);

  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.outputs[i] == kNone) continue;
    const ValueId result = resolve(function.outputs[i], inner).value_or(kNone);
    if (result == kNone) {
      raise(ErrorCode::InvalidModel, "{}: its function does not produce output {}", call.label(),
            in_quotes(function.outputs[i]));
    }
    if (is_made[i]) continue;
    scope.draft->graph.nodes.push_back({.name = call.name,
                                        .op = "Identity",
                                        .inputs = {result},
                                        .outputs = {call.outputs[i]},
                                        .origins = call.origins});
  }
  call_stack_.pop_back();
}

}  // namespace tenon::onnx
