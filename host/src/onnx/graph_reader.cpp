#include "onnx/graph_reader.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "onnx/limits.hpp"
#include "onnx/node_order.hpp"

namespace tenon::onnx {
namespace {

// Empty if the shape is sound.
std::string fault_in_shape(const Value& value) {
  if (!value.shape) return "";
  if (value.shape->size() > kMaxRank) {
    return formatted("it has {} dimensions, and the limit is {}", value.shape->size(), kMaxRank);
  }
  Shape smallest = *value.shape;
  std::ranges::replace(smallest, kUnknownDim, 1);
  if (element_count(smallest)) return "";
  return formatted("shape {} has too many elements", shape_text(*value.shape));
}

void require_declared_shape(std::string_view role, const Value& value) {
  if (const std::string fault = fault_in_shape(value); !fault.empty()) {
    raise(ErrorCode::InvalidModel, "{} {}: {}", role, in_quotes(value.name), fault);
  }
}

}  // namespace

GraphReader::GraphReader(const ModelMessage& message, TensorReader tensors)
    : message_(message), tensors_(std::move(tensors)) {
  for (const FunctionMessage& function : message.functions) {
    if (!functions_
             .emplace(FunctionKey(function.domain, function.name, function.overload), &function)
             .second) {
      raise(ErrorCode::InvalidModel, "function {} is defined twice", in_quotes(function.name));
    }
  }
}

Model GraphReader::read(std::vector<std::string> fed) && {
  fed_ = std::move(fed);
  const GraphMessage graph = decode_graph(message_.graph);
  model_.metadata = message_.metadata;
  model_.metadata.graph_name = graph.name;
  model_.metadata.graph_description = graph.description;
  Draft draft;
  Scope scope{.draft = &draft, .opsets = &message_.opsets};
  read_graph(graph, scope);
  if (!refusals_.empty()) throw Exception(refusals_.error());
  if (draft.graph.outputs.empty()) raise(ErrorCode::InvalidModel, "the model has no outputs");
  model_.graph = std::move(draft.graph);
  if (!model_.initializers.empty()) {
    model_.with_inputs = [tensors = tensors_.again()](const std::vector<std::string>& names) {
      return GraphReader(decode_model(tensors.file().text()), tensors).read(names);
    };
  }
  return std::move(model_);
}

void GraphReader::read_graph(const GraphMessage& message, Scope& scope) {
  Graph& graph = scope.draft->graph;
  const bool is_top = scope.draft->outer == nullptr;
  scope.names.reserve(message.nodes.size() + message.initializers.size());
  graph.nodes.reserve(message.nodes.size());
  for (const auto bytes : message.initializers) read_initializer(tensors_.dense(bytes), scope);
  for (const auto bytes : message.sparse_initializers)
    read_initializer(tensors_.sparse(bytes), scope);
  read_inputs(message, scope);

  define_outputs(message.nodes, scope);
  for (const auto bytes : message.value_infos) declare_type(decode_value(bytes), scope);
  for (const auto bytes : message.outputs) {
    const ValueMessage output = decode_value(bytes);
    const ValueId id = resolve(output.name, scope).value_or(kNone);
    if (id == kNone) {
      raise(ErrorCode::InvalidModel, "output {} is produced by no node", in_quotes(output.name));
    }
    graph.outputs.push_back(id);
    declare_type(output, scope);
    refuse_use(*scope.draft, id);
    if (!is_top) continue;
    require_declared_shape("output", output.declared);
    model_.declared_outputs.push_back(output.declared);
  }
  read_nodes(message.nodes, scope);
  sort_nodes(graph);
}

void GraphReader::read_initializer(const NamedTensor& tensor, Scope& scope) {
  if (scope.draft->outer == nullptr && std::ranges::count(fed_, tensor.name) != 0) return;
  const auto earlier = scope.names.find(tensor.name);
  const bool is_repeat = earlier != scope.names.end();
  if (is_repeat && scope.draft->outer == nullptr) {
    model_.warnings.push_back(
        formatted("initializer {} is given twice; the last one is used", in_quotes(tensor.name)));
  }
  const ValueId id = is_repeat ? earlier->second : define(tensor.name, scope);
  if (tensor.constant) {
    scope.draft->graph.value(id).set_constant(tensor.constant);
  } else {
    scope.draft->refused[id] = tensor.refused_type;
  }
}

void GraphReader::read_inputs(const GraphMessage& message, Scope& scope) {
  const bool is_top = scope.draft->outer == nullptr;
  std::vector<ValueMessage> fed(is_top ? fed_.size() : 0);
  for (const auto bytes : message.inputs) {
    ValueMessage input = decode_value(bytes);
    if (const auto place = std::ranges::find(fed_, input.name); is_top && place != fed_.end()) {
      fed[place - fed_.begin()] = std::move(input);
    } else {
      read_input(input, scope);
    }
  }
  for (const ValueMessage& input : fed) read_input(input, scope);
}

void GraphReader::read_input(const ValueMessage& input, Scope& scope) {
  Draft& draft = *scope.draft;
  if (const auto known = scope.names.find(input.name); known != scope.names.end()) {
    // Before IR 4 every initializer had to be listed as an input. Since then, it may be fed.
    constexpr int64_t kFirstIrWithDefaults = 4;
    const bool is_constant = draft.graph.value(known->second).constant != nullptr;
    if (is_constant && draft.outer == nullptr && message_.ir_version >= kFirstIrWithDefaults &&
        input.declared.dtype != DType::Undefined && fault_in_shape(input.declared).empty()) {
      model_.initializers.push_back(input.declared);
    }
    if (is_constant || draft.refused.contains(known->second)) return;
  }
  if (input.name.empty()) raise(ErrorCode::InvalidModel, "an input has no name");
  require_declared_shape("input", input.declared);
  if (draft.outer == nullptr && input.declared.dtype == DType::Undefined &&
      input.refused_type.empty()) {
    raise(ErrorCode::InvalidModel, "input {} has no element type", in_quotes(input.name));
  }
  draft.graph.inputs.push_back(define(input.name, scope));
  declare_type(input, scope);
  refuse_use(draft, draft.graph.inputs.back());
  if (draft.outer == nullptr && !input.denotations.empty()) {
    model_.metadata.denotations[std::string(input.name)] = input.denotations;
  }
}

void GraphReader::declare_type(const ValueMessage& value, Scope& scope) {
  const auto found = scope.names.find(value.name);
  if (found == scope.names.end()) return;
  Graph& graph = scope.draft->graph;
  const ValueId id = found->second;
  Value& held = graph.value(id);
  if (held.constant) return;
  if (!value.refused_type.empty()) scope.draft->refused[id] = value.refused_type;
  // Inputs are defined before any node's output, and what they declare first stands.
  const bool is_input = !graph.inputs.empty() && id <= graph.inputs.back();
  if (is_input && held.dtype != DType::Undefined) return;
  if (value.declared.dtype != DType::Undefined) {
    held.dtype = value.declared.dtype;
    held.content = value.declared.content;
  }
  if (value.declared.shape && fault_in_shape(value.declared).empty()) {
    held.shape = value.declared.shape;
    held.dim_names = value.declared.dim_names;
  }
}

bool GraphReader::refuse_use(const Draft& draft, ValueId id) {
  const auto found = draft.refused.find(id);
  if (found == draft.refused.end()) return false;
  refusals_.add_type(found->second, draft.graph.value(id).name);
  return true;
}

ValueId GraphReader::define(std::string_view name, Scope& scope) {
  const auto [entry, is_new] = scope.names.emplace(name, kNone);
  if (!is_new) raise(ErrorCode::InvalidModel, "value {} is defined twice", in_quotes(name));
  if (const auto result = scope.results.find(name); result != scope.results.end()) {
    entry->second = result->second;
  } else {
    std::string full_name = (scope.bindings == nullptr ? "" : scope.prefix) + std::string(name);
    charge(sizeof(Value) + full_name.size());
    entry->second = scope.draft->graph.add_value({.name = std::move(full_name)});
  }
  return entry->second;
}

void GraphReader::define_outputs(const std::vector<NodeMessage>& nodes, Scope& scope) {
  for (const NodeMessage& node : nodes) {
    for (const std::string_view name : node.outputs) {
      if (!name.empty()) define(name, scope);
    }
  }
}

std::optional<ValueId> GraphReader::resolve(std::string_view name, const Scope& scope) {
  for (const Scope* owner = &scope; owner != nullptr; owner = owner->enclosing) {
    const auto found = owner->names.find(name);
    if (found == owner->names.end()) continue;
    return found->second == kNone ? kNone : bring_in(*scope.draft, *owner->draft, found->second);
  }
  return std::nullopt;
}

ValueId GraphReader::bring_in(Draft& draft, const Draft& owner, ValueId id) {
  if (&draft == &owner) return id;
  const ValueId outer_id = bring_in(*draft.outer, owner, id);
  const auto [entry, is_new] = draft.stand_ins.emplace(outer_id, kNone);
  if (!is_new) return entry->second;
  const Value& value = draft.outer->graph.value(outer_id);
  entry->second = draft.graph.add_value(value);
  if (!value.constant) draft.captures->push_back(outer_id);
  if (const auto refused = draft.outer->refused.find(outer_id);
      refused != draft.outer->refused.end()) {
    draft.refused[entry->second] = refused->second;
  }
  return entry->second;
}

void GraphReader::charge(size_t bytes) {
  if (call_stack_.empty()) return;
  inlined_bytes_ += bytes;
  if (inlined_bytes_ > kMaxInlinedBytes) {
    raise(ErrorCode::InvalidModel, "the model's functions expand past the limit of {} MiB of nodes",
          kMaxInlinedBytes >> 20U);
  }
}

}  // namespace tenon::onnx
