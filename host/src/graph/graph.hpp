// Values and nodes: the one form of a model between import and the ABI.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tenon/method_meta.hpp>
#include <vector>

#include "base/shape.hpp"
#include "graph/constant.hpp"

namespace tenon {

class Hasher;
struct Graph;

/// Indices into a graph's values and nodes.
using ValueId = int32_t;
using NodeId = int32_t;
/// An omitted optional input or output, or no node.
inline constexpr int32_t kNone = -1;

/// Every node of the default domain has this opset's form.
inline constexpr int64_t kOpset = 27;

struct Value {
  std::string name = {};
  /// Before specialising, type and shape are only what the file declares, if anything.
  DType dtype = DType::Undefined;
  /// Empty if the rank is unknown; kUnknownDim where a dimension is.
  std::optional<Shape> shape = {};
  /// Empty, or one for each dimension: "" where it has no name.
  std::vector<std::string> dim_names = {};
  /// Set for a constant, which no node produces.
  ConstantPtr constant = {};
  /// A constant that was folded from input shapes, or from an input that decides a shape.
  bool per_shape = false;
  /// As the file declares it.
  ContentType content = {};

  bool is_static() const;
  /// Also sets the type and the shape.
  void set_constant(ConstantPtr value);
};

/// ONNX's numbers.
enum class AttributeType : int32_t {
  Float = 1,
  Int = 2,
  String = 3,
  Tensor = 4,
  Graph = 5,
  Floats = 6,
  Ints = 7,
  Strings = 8,
};

/// A single value is a list of one.
struct Attribute {
  std::string name;
  AttributeType type = AttributeType::Int;
  std::vector<int64_t> ints = {};
  std::vector<float> floats = {};
  std::vector<std::string> strings = {};
  ConstantPtr tensor = {};
  /// A body reads nothing of the graph around it. What it used of it is appended, in one order, to
  /// the node's inputs and to the inputs of each of its bodies; the int attribute kCaptured says
  /// how many that is. Constants are copied into the body instead.
  std::shared_ptr<const Graph> graph = {};
};

inline constexpr std::string_view kCaptured = "tenon_captured";

struct Node {
  std::string name = {};
  std::string op = {};
  /// "" for ONNX's own.
  std::string domain = {};
  int64_t version = kOpset;
  std::vector<ValueId> inputs = {};
  std::vector<ValueId> outputs = {};
  std::vector<Attribute> attributes = {};
  /// The file's nodes that this one stands for: indices into Model::source_nodes.
  std::vector<int32_t> origins = {};

  /// Whether it is this operator of the default domain.
  bool is(std::string_view name_of_op) const { return op == name_of_op && domain.empty(); }
  /// kNone past the end.
  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNone; }
  ValueId output(size_t index) const { return index < outputs.size() ? outputs[index] : kNone; }

  const Attribute* find(std::string_view attribute) const;
  /// These give `otherwise`, or an empty list, if the attribute is absent or of another type.
  int64_t get_int(std::string_view attribute, int64_t otherwise = 0) const;
  float get_float(std::string_view attribute, float otherwise = 0) const;
  std::string_view get_string(std::string_view attribute, std::string_view otherwise = {}) const;
  std::span<const int64_t> get_ints(std::string_view attribute) const;
  std::span<const float> get_floats(std::string_view attribute) const;
  /// Replaces one of the same name.
  void set(Attribute attribute);
  void erase(std::string_view attribute);

  /// `node "conv1" (Conv)`, for messages.
  std::string label() const;
  /// Adds the operator and its attributes, bodies aside.
  void hash_operator(Hasher& hasher) const;
};

Attribute int_attribute(std::string name, int64_t value);
Attribute float_attribute(std::string name, float value);
Attribute string_attribute(std::string name, std::string value);
Attribute ints_attribute(std::string name, std::vector<int64_t> values);
Attribute floats_attribute(std::string name, std::vector<float> values);

/// Nodes are in an order that can run, and each value has at most one producer. An output may be an
/// input, a constant, or listed twice. Values that nothing uses may remain.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  Value& value(ValueId id) { return values[static_cast<size_t>(id)]; }
  const Value& value(ValueId id) const { return values[static_cast<size_t>(id)]; }
  Node& node(NodeId id) { return nodes[static_cast<size_t>(id)]; }
  const Node& node(NodeId id) const { return nodes[static_cast<size_t>(id)]; }
  ValueId add_value(Value added);
  ValueId add_constant(ConstantPtr constant, std::string name = {});

  /// Drops the nodes that no output depends on, and lets go of constants that nothing reads.
  /// Value ids stay as they are.
  void remove_dead_nodes();
};

/// A node as the file has it.
struct SourceNode {
  std::string name;
  std::string op;
};

/// One imported ONNX file, or one method of a program.
struct Model {
  Graph graph;
  /// The file's top-level nodes, in its order. Nodes of bodies and functions have their owner's.
  std::vector<SourceNode> source_nodes;
  /// One for each of graph.outputs, as the file declares it: rewrites may rename or merge values.
  std::vector<Value> declared_outputs;
  /// For the log, once a host is at hand.
  std::vector<std::string> warnings;
  ModelMetadata metadata = {};
  /// The inputs that have an initializer, as the file declares them. The graph has their constants.
  std::vector<Value> initializers = {};
  /// Imports the file again with these of them as its last inputs. Null for a compiled program.
  std::function<Model(const std::vector<std::string>& names)> with_inputs = {};
};

}  // namespace tenon
