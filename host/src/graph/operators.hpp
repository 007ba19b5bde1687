// What the host knows of each operator: its form, its shape rule, and its parts.
#pragma once

#include "graph/graph.hpp"

namespace tenon {

class GraphBuilder;

/// Whether the operator is in the table. Others are offered to backends as they stand.
bool is_known_operator(const Node& node);

/// If, Loop and Scan, which the host runs itself.
bool is_control_flow(const Node& node);

/// Those, and the operators of sequences, optionals and maps: no backend is offered them.
bool runs_on_host(const Node& node);

/// Shape, Size and CastLike, which infer() turns into something else: no backend need know them.
bool is_replaced_by_inference(const Node& node);

/// Whether it draws random numbers, or may, as Dropout does.
bool is_random(const Node& node);

/// Whether equal inputs give equal outputs, so that two such nodes may be merged. False for random
/// and unknown operators, and for what the host runs.
bool is_deterministic(const Node& node);

/// Whether constant inputs may make its outputs constant. Quantised weights stay as they are.
bool is_foldable(const Node& node);

/// Reshape, Flatten, Squeeze and Unsqueeze.
bool is_reshape(const Node& node);
/// Whether each element of its outputs is a copy of an input's, as for Slice, Concat and Gather.
bool only_moves_data(const Node& node);
/// Whether each element of its output comes from the inputs' at that place, after broadcasting.
bool is_elementwise(const Node& node);

/// Bit i is set if the contents of input i decide an output's shape, as Reshape's second does.
/// The planner makes such inputs constant first, so backends never see them vary.
uint32_t shape_input_mask(const Node& node);

/// Checks the counts of inputs and outputs and the attributes' types, and fills in the defaults
/// that need no shapes. Refuses attributes that the operator lacks, and bodies with the wrong
/// number of inputs or outputs. Does nothing to an unknown operator. Errors name the node.
void normalise(Node& node);

/// For a normalised node whose inputs are static and whose shape inputs are constant: checks them,
/// sets its outputs' types and shapes, resolves auto_pad, and fills in the remaining defaults.
/// After this a kernel may trust every shape, type and attribute; docs/operators.md gives the form.
/// The node then suits these shapes only: for other ones, infer a fresh copy.
///
/// Dimensions that depend on data are left kUnknownDim. Shape and Size make their output a
/// per-shape constant. Control flow gets unknown outputs, and an unknown operator keeps what the
/// file declared. Errors name the node.
void infer(Graph& graph, Node& node);

/// Whether decompose() may have parts for it.
bool has_decomposition(const Node& node);
/// Whether it should stay whole unless one backend takes every part: the parts of MatMulNBits, left
/// to two backends, would expand its weights in each run.
bool needs_all_parts(const Node& node);
/// For an operator with parts: what this normalised node has that its parts cannot do, as far as
/// that shows without shapes. Empty if there is nothing.
std::string_view obstacle_to_parts(const Graph& graph, const Node& node);

/// Adds the parts of an inferred node, which must not live in the builder's graph.nodes. They
/// produce its own output values and carry its origins. False, with nothing added, if this case
/// has no parts.
bool decompose(GraphBuilder& builder, const Node& node);

}  // namespace tenon
