// A GraphProto to a graph: resolves names, inlines functions, and makes bodies self-contained.
#pragma once

#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "onnx/messages.hpp"
#include "onnx/refusals.hpp"
#include "onnx/tensor_proto.hpp"

namespace tenon::onnx {

/// A graph under construction: the model's own, or a body.
struct Draft {
  Graph graph;
  /// For a body, the graph that holds its node, and what all that node's bodies use of it.
  Draft* outer = nullptr;
  std::vector<ValueId>* captures = nullptr;
  /// This graph's stand-ins for values of the outer one.
  std::unordered_map<ValueId, ValueId> stand_ins = {};
  /// Values of types that Tenon lacks, with the type's name.
  std::unordered_map<ValueId, std::string> refused = {};
};

struct Scope;

/// An attribute or a body, and the scope in which it was written.
struct ScopedAttribute {
  std::string_view bytes;
  const Scope* scope = nullptr;
};
using AttributeBindings = std::map<std::string, ScopedAttribute, std::less<>>;

/// The names of a graph, or of one call of a function, which adds to its caller's draft.
struct Scope {
  Draft* draft = nullptr;
  /// Where a body looks up the names that it lacks.
  const Scope* enclosing = nullptr;
  const Opsets* opsets = nullptr;
  /// Inside a function, the attributes of its call.
  const AttributeBindings* bindings = nullptr;
  /// Starts the names of its nodes.
  std::string prefix = {};
  /// The top-level node that it belongs to.
  int32_t origin = kNone;
  int depth = 0;
  std::unordered_map<std::string_view, ValueId> names = {};
  /// A function's outputs: the caller has made their values.
  std::unordered_map<std::string_view, ValueId> results = {};
};

/// Errors are raised; damage to the encoding throws a protozero::exception.
class GraphReader {
 public:
  GraphReader(const ModelMessage& message, const SharedBytes& file, std::filesystem::path path)
      : GraphReader(message, TensorReader(file, std::move(path))) {}
  GraphReader(const ModelMessage& message, TensorReader tensors);

  /// The initializers named in `fed` become the last inputs, in that order.
  Model read(std::vector<std::string> fed = {}) &&;

 private:
  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  // Values: graph_reader.cpp.
  void read_graph(const GraphMessage& message, Scope& scope);
  void read_initializer(const NamedTensor& tensor, Scope& scope);
  void read_inputs(const GraphMessage& message, Scope& scope);
  void read_input(const ValueMessage& input, Scope& scope);
  void declare_type(const ValueMessage& value, Scope& scope);
  /// Refuses the model if the value has such a type, and says whether it has. One that nothing
  /// reads does no harm.
  bool refuse_use(const Draft& draft, ValueId id);
  ValueId define(std::string_view name, Scope& scope);
  /// All at once, since nodes may come in any order.
  void define_outputs(const std::vector<NodeMessage>& nodes, Scope& scope);
  /// The value in the scope's own draft; nothing if no scope has the name.
  std::optional<ValueId> resolve(std::string_view name, const Scope& scope);
  ValueId bring_in(Draft& draft, const Draft& owner, ValueId id);
  /// Counts memory against kMaxInlinedBytes while a function is being inlined.
  void charge(size_t bytes);

  // Nodes: node_reader.cpp.
  void read_nodes(const std::vector<NodeMessage>& nodes, Scope& scope);
  void read_node(const NodeMessage& message, Node node, const Scope& scope);
  void add_node(Node node, const Scope& scope);
  /// Decodes an attribute, or the call's that it refers to; nothing if the call has none.
  std::optional<ScopedAttribute> bind(std::string_view bytes, const Scope& scope,
                                      AttributeMessage& decoded);
  /// False if one of them is refused.
  bool read_attributes(const NodeMessage& message, Node& node, const Scope& scope);
  const NamedTensor& read_tensor(const AttributeMessage& message);
  void read_bodies(const AttributeBindings& bodies, Node& node, const Scope& scope);
  void inline_call(const FunctionMessage& function, const NodeMessage& message, const Node& call,
                   const Scope& scope);
  int64_t opset_of(const Node& node, const Scope& scope) const;

  const ModelMessage& message_;
  std::vector<std::string> fed_;
  TensorReader tensors_;
  std::map<FunctionKey, const FunctionMessage*> functions_;
  std::vector<const FunctionMessage*> call_stack_;
  /// The tensors of functions by their place in the file, so that all calls share them.
  std::unordered_map<const char*, NamedTensor> shared_tensors_;
  size_t inlined_bytes_ = 0;
  Refusals refusals_;
  Model model_;
};

}  // namespace tenon::onnx
