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
  /// type, and "$" an input whose contents the shape rule reads.
  std::string_view signature;
  /// "axis:int=0 perm:ints to:int! keepdims:flag=1 mode:string=edge|wrap". "!" marks what is
  /// required, and a flag is an int that is 0 or 1. A string is one of those listed, by default
  /// the first.
  std::string attributes;
  /// Null for control flow.
  ShapeRule infer;
  Decomposition decompose = nullptr;
  Obstacle obstacle = nullptr;
};

using Rows = std::vector<Row>;

Rows attention_rows();
Rows control_flow_rows();
Rows convolution_rows();
Rows elementwise_rows();
Rows image_rows();
Rows indexing_rows();
Rows layout_rows();
Rows matrix_rows();
Rows microsoft_rows();
Rows microsoft_attention_rows();
Rows microsoft_quantized_rows();
Rows normalization_rows();
Rows quantization_rows();
Rows recurrent_rows();
Rows reduction_rows();
Rows signal_rows();
Rows source_rows();

/// Checks that the bodies of an If, Loop or Scan suit its inputs and outputs. Throws.
void check_bodies(const Node& node);

/// An input or an output.
struct Port {
  std::string_view name;
  bool optional = false;
  bool variadic = false;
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
  std::string_view family;
  std::string_view domain;
  std::string_view name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<AttributeForm> attributes;
  uint32_t shape_input_mask = 0;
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
