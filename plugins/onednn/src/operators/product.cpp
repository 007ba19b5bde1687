// MatMul and Gemm.
#include <algorithm>

#include "engine/weights.hpp"
#include "operators/integer.hpp"
#include "operators/tail.hpp"
#include "steps/elementwise.hpp"
#include "steps/matmul.hpp"

namespace tenon::onednn {
namespace {

/// A product whose right side is a constant matrix, and the nodes after it.
struct Layer {
  Node node;
  WeightSource source;
  Tail tail;
  /// A Gemm's third input, if it is not a plain bias.
  Value rest;
};
using Layers = InlineList<Layer, 4>;

bool has_constant_weights(const Builder& builder, Node node) {
  return (node.op() == "MatMul" || node.op() == "Gemm") && builder.is_weights(node.input(1)) &&
         node.input(1).rank() == 2;
}

Layer layer_of(Builder& builder, Node node) {
  const Value output = node.output();
  const int64_t last = output.rank() - 1;
  WeightSource source = {node.input(1), static_cast<size_t>(output.dim(last)),
                         node.get_int("transB") != 0, 1, node.get_float("alpha", 1)};
  source.fits_bfloat16 = source.scale == 1 && is_widened_bfloat16(builder, source.value);
  const Value third = node.input(2);
  if (third && (node.get_float("beta", 1) != 1 || !is_bias_for(builder, third, output, last))) {
    return {node, source, {output}, third};
  }
  return {node, source, find_tail(builder, output, third, {last, true, true}), {}};
}

/// The layer, and the others that can share its product: attention's Q, K and V.
Layers layers_sharing_input(Builder& builder, Node first, size_t rows) {
  const auto can_share = [&](const Layer& layer) {
    return layer.tail.is_bias_only() && !layer.rest && layer.node.get_int("transA") == 0 &&
           !streams_weights(builder, rows, layer.source);
  };
  Layers layers = {layer_of(builder, first)};
  if (!can_share(layers[0])) return layers;
  for (const int32_t index : builder.region().readers(first.input(0))) {
    if (layers.room() == 0) break;
    const Node other = builder.node(index);
    if (builder.is_absorbed(other) || !has_constant_weights(builder, other)) continue;
    if (other.input(0) != first.input(0) || other.index() == layers.back().node.index()) continue;
    const Layer layer = layer_of(builder, other);
    if (can_share(layer)) layers.push_back(layer);
  }
  return layers;
}

const float* joined_bias(Builder& builder, const Layers& layers, size_t columns) {
  const size_t panel = builder.kernels().panel_width;
  if (layers.size() == 1) return builder.floats(layers[0].tail.bias);
  Layout layout = {"biases", {static_cast<int64_t>(panel)}};
  Sources biases;
  for (const Layer& layer : layers) {
    const auto count = static_cast<int64_t>(layer.source.columns);
    layout.numbers.push_back(layer.tail.bias ? count : -count);
    if (layer.tail.bias) biases.push_back(layer.tail.bias);
  }
  if (biases.empty()) return nullptr;
  return builder.stored<float>(layout, biases, columns, [&](float* next) {
    size_t first = 0;
    for (const Layer& layer : layers) {
      if (const Value bias = layer.tail.bias) {
        std::copy_n(FloatWeights(builder.region(), bias).data(), layer.source.columns,
                    next + first);
      }
      first += round_up(layer.source.columns, panel);
    }
  });
}

View gemm_operand(Builder& builder, Node node, size_t index) {
  const View view = builder.view(node.input(index));
  return node.get_int(index == 0 ? "transA" : "transB") != 0 ? view.permuted({1, 0}) : view;
}

View scaled(Builder& builder, const View& view, float factor) {
  if (factor == 1) return view;
  return Chain(builder, view).combine(Arithmetic::Multiply, builder.scalar(factor)).finish();
}

View plus_third_input(Builder& builder, Node gemm, const View& product) {
  const float beta = gemm.get_float("beta", 1);
  if (!gemm.input(2) || beta == 0) return product;
  return Chain(builder, product)
      .combine(Arithmetic::Add, scaled(builder, builder.view(gemm.input(2)), beta))
      .finish();
}

void lower_with_constant_weights(Builder& builder, Node node) {
  const View left = gemm_operand(builder, node, 0);
  const Matrix input = builder.matrix(left, static_cast<size_t>(left.dims.back()));
  const Layers layers = layers_sharing_input(builder, node, input.rows);
  WeightSources sources;
  size_t columns = 0;
  for (const Layer& layer : layers) {
    sources.push_back(layer.source);
    columns = round_up(columns, builder.kernels().panel_width) + layer.source.columns;
    builder.absorb(layer.node);
    layer.tail.absorb(builder);
  }

  const Tail& tail = layers[0].tail;
  Epilogue epilogue = {joined_bias(builder, layers, columns), {}, tail.activation};
  if (tail.addend) epilogue.addend = builder.matrix(builder.view(tail.addend), columns);
  const View output =
      builder.allocate({static_cast<int64_t>(input.rows), static_cast<int64_t>(columns)});
  if (streams_weights(builder, input.rows, sources[0])) {
    emit_streamed_product(builder, input, node.input(1), epilogue, *as_matrix(output, columns));
  } else {
    emit_product(builder, input, {pack_weights(builder, sources, input.columns, true), epilogue},
                 *as_matrix(output, columns));
  }

  size_t first = 0;
  for (const Layer& layer : layers) {
    View part =
        output.sliced(1, static_cast<int64_t>(first), static_cast<int64_t>(layer.source.columns));
    if (layer.rest) part = plus_third_input(builder, layer.node, part);
    builder.define(layer.tail.output, builder.reshaped(part, dims_of(layer.tail.output)));
    first += round_up(layer.source.columns, builder.kernels().panel_width);
  }
}

void lower_product(Builder& builder, Node node) {
  if (lower_qdq_layer(builder, node)) return;
  if (has_constant_weights(builder, node)) return lower_with_constant_weights(builder, node);

  View left = gemm_operand(builder, node, 0);
  View right = gemm_operand(builder, node, 1);
  if (left.rank() == 1) left = builder.reshaped(left, {1, left.dims[0]});
  if (right.rank() == 1) right = builder.reshaped(right, {right.dims[0], 1});
  const View product =
      scaled(builder, emit_matmul(builder, left, right), node.get_float("alpha", 1));
  builder.define(node.output(), builder.reshaped(plus_third_input(builder, node, product),
                                                 dims_of(node.output())));
}

}  // namespace

Operators product_operators() {
  return {{"matmul", "MatMul", lower_product}, {"gemm", "Gemm", lower_product}};
}

}  // namespace tenon::onednn
