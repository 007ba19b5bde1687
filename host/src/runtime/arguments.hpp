// Checks what a caller passes to a run against what the method declares. All of these throw.
#pragma once

#include <tenon/method.hpp>

#include "graph/graph.hpp"

namespace tenon {

MethodMeta describe_method(std::string name, const Model& model, std::vector<std::string> backends);

/// `float32 [batch, 3, 224, 224]`.
std::string declared_text(const TensorInfo& info);
/// The same for one of a method's values, with what it holds: `optional sequence of int64`.
std::string declared_text(const MethodMeta& meta, const TensorInfo& info);

bool fits_declaration(const TensorInfo& info, std::span<const int64_t> shape);
/// Fills in the shapes that are not `known`. A named dimension is what it is in a known shape, and
/// any other unknown one is 1.
std::vector<Shape> complete_shapes(const MethodMeta& meta,
                                   std::span<const std::optional<Shape>> known);

void check_input_count(const MethodMeta& meta, size_t count);
void check_input_shape(const TensorInfo& info, std::span<const int64_t> shape);
void check_inputs(const MethodMeta& meta, std::span<const Tensor> inputs);
/// Leads a shape error with the named dimension on which the inputs disagree, if there is one. That
/// alone fails no run: exporters reuse a name for dimensions that may differ.
Error with_dimension_conflict(Error error, const MethodMeta& meta, std::span<const Tensor> inputs);

/// An optional input that is left out is Tensor::none().
std::vector<Tensor> in_declared_order(const MethodMeta& meta, const NamedTensors& inputs);

/// The count, and that no buffer overlaps an input or another.
void check_buffers(const MethodMeta& meta, std::span<const Tensor> inputs,
                   std::span<const Tensor> buffers);
/// Puts each result into its buffer, or in its place if there is none.
void deliver(const MethodMeta& meta, std::span<Tensor> results, std::span<Tensor> buffers);

}  // namespace tenon
