// The operator table. A new operator is one row in its family's file.
#pragma once

#include "graph/graph.hpp"

namespace tenon::ops {

class Inference;
class Parts;

/// Checks the inputs and sets the outputs. Throws.
using ShapeRule = void (*)(Inference&);
/// False, before adding anything, if this case has no parts. Throws.
using Decomposition = bool (*)(Parts&);
/// What keeps a node from having parts, if that shows before there are shapes; else empty.
using Obstacle = std::string_view (*)(const Graph&, const Node&);

/// Operators as a family's file writes them.
struct Row {
  /// One or more, each with its domain unless that is ONNX's: "Sin Cos", "com.microsoft::Gelu".
  std::string_view names;
  /// "data:any $shape:int64 bias?:data -> output rest*". A type is an earlier input's name, or
  /// types and groups of types joined by "|". "?" marks what is optional, "*" one or more of one
  /// type, "+" one or more of any of the types, and "$" an input whose contents the shape rule
  /// reads. Traits follow a ";".
  std::string_view signature;
  /// "axis:int=0 perm:ints to:int! keepdims:flag=1 mode:string=edge|wrap". "!" marks what is
  /// required, and a flag is an int that is 0 or 1. A string is one of those listed, by default
  /// the first.
  std::string attributes;
  /// Null for what the host runs itself.
  ShapeRule infer;
  Decomposition decompose = nullptr;
  Obstacle obstacle = nullptr;
};

/// What a family's function returns. The build finds each `Rows NAME_rows() {` of this folder.
using Rows = std::vector<Row>;

/// Facts that the rest of the host asks of an operator. A row names them after its signature.
enum Trait : uint32_t {
  /// "control_flow": it has bodies, which the host runs.
  kControlFlow = 1U << 0U,
  /// "replaced": its shape rule turns it into a constant or another operator.
  kReplaced = 1U << 1U,
  /// "random": equal inputs may give other outputs.
  kRandom = 1U << 2U,
  /// "unfolded": backends want to see it even on constants, or its output is far larger.
  kUnfolded = 1U << 3U,
  /// "reshapes": its output is its first input's elements, in their order.
  kReshapes = 1U << 4U,
  /// "moves": each element of its outputs is a copy of an input's.
  kMoves = 1U << 5U,
  /// "elementwise": each element of its output comes from those at that place, after broadcasting.
  kElementwise = 1U << 6U,
  /// "all_parts": it is split only for a backend that takes every part.
  kAllParts = 1U << 7U,
};

/// A shape rule moves a node to this domain if it has a form that backends were never promised.
/// None has a pattern for it, so it runs as its parts.
inline constexpr std::string_view kPartsDomain = "tenon";

/// Checks that the bodies of an If, Loop or Scan suit its inputs and outputs. Throws.
void check_bodies(const Node& node);

/// An input or an output.
struct Port {
  std::string_view name;
  bool optional = false;
  bool variadic = false;
  /// The inputs of a variadic list may differ in type.
  bool mixed = false;
  bool decides_shape = false;
  /// As the row spells them.
  std::string_view type_names = {};
  /// Bit n is set if DType n is allowed.
  uint32_t types = 0;
  /// The earlier input whose type this one has, or kNone.
  int32_t same_type_as = kNone;
};

struct AttributeForm {
  /// The name and the type; also the value if `has_default`.
  Attribute attribute;
  bool is_flag = false;
  bool required = false;
  bool has_default = false;
  /// Empty if any string will do.
  std::vector<std::string> choices = {};
};

struct Operator {
  /// From the name of its family's function: "control_flow".
  std::string_view family;
  std::string_view domain;
  std::string_view name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<AttributeForm> attributes;
  uint32_t shape_input_mask = 0;
  uint32_t traits = 0;
  ShapeRule infer = nullptr;
  Decomposition decompose = nullptr;
  Obstacle obstacle = nullptr;

  /// The port of a node's input, which may be one of a variadic list.
  const Port& input(size_t index) const {
    return index < inputs.size() ? inputs[index] : inputs.back();
  }
};

/// Every operator that the host knows, family by family.
std::span<const Operator> operator_table();
/// Null if it is not in the table.
const Operator* find_operator(const Node& node);

/// The types that an input may have, in words: "a float, int32 or int64".
std::string types_text(const Port& port);
std::string_view attribute_type_name(AttributeType type);

}  // namespace tenon::ops
