#include "operators/integer.hpp"

#include <algorithm>
#include <cmath>

#include "operators/bytes.hpp"
#include "operators/quantization.hpp"
#include "operators/tail.hpp"
#include "operators/windows.hpp"
#include "steps/byte_elements.hpp"

namespace tenon::onednn {
namespace {

/// The function is the identity or a clamp, which commutes with rounding.
ByteRounding byte_rounding(const Coding& coding, const Activation& activation) {
  const bool clamps = activation.function == Function::Clamp;
  const auto steps = [&](float limit) {
    return std::clamp(std::nearbyint(limit / coding.scale), -coding.zero, 255 - coding.zero);
  };
  return {coding.scale, steps(clamps ? activation.alpha : -kInfinity),
          steps(clamps ? activation.beta : kInfinity), static_cast<int32_t>(coding.zero)};
}

/// A QuantizeLinear that alone reads a value, with perhaps a clamp before it.
struct Quantizer {
  Quantizer(const Builder& builder, Value value) : last(builder.only_reader(value)) {
    Activation activation;
    if (last && builder.region().activation(last)) {
      activation = *builder.region().activation(last);
      if (activation.function != Function::Clamp || !(activation.alpha <= activation.beta)) return;
      clamp = std::exchange(last, builder.only_reader(last.output()));
    }
    if (const Coding coding = coding_of(last)) rounding = byte_rounding(coding, activation);
  }

  explicit operator bool() const { return rounding.scale != 0; }
  Value absorb(Builder& builder) const {
    if (clamp) builder.absorb(clamp);
    builder.absorb(last);
    return last.output();
  }

  Node clamp;
  Node last;
  ByteRounding rounding;
};

/// One layer on its way to a step. Its features lie along axis 1 of a convolution's values, and
/// along the last axis of a product's.
class IntegerLayer {
 public:
  IntegerLayer(Builder& builder, Node node, const View& input, Place zero, Value weights,
               Value weights_zero)
      : builder_(builder),
        node_(node),
        convolves_(node.op().find("Conv") != std::string_view::npos),
        layer_{by_pixels(input), zero} {
    const bool by_rows = !convolves_ && node.get_int("transB") == 0;
    const auto groups = static_cast<size_t>(node.get_int("group", 1));
    const auto features = static_cast<size_t>(weights.dim(by_rows ? 1 : 0));
    const auto channels = static_cast<size_t>(weights.dim(by_rows ? 0 : 1));
    layer_.weights = {
        weights, weights_zero, features / groups, channels, weights.size() / (features * channels),
        groups,  by_rows};
  }

  int64_t feature_axis() const { return convolves_ ? 1 : node_.output().rank() - 1; }

  void scale_by(const View& scales, Place input_scale = {}, Value fixed = {}) {
    layer_.scales = builder_.row_major(scales).place;
    layer_.scales_vary = scales.size() > 1;
    layer_.input_scale = input_scale;
    layer_.fixed_scales = fixed;
  }
  void add_bias(Value bias) { layer_.bias = bias; }

  /// As the int32 sums or as floats, in the layout of the node's output.
  View finish_unrounded() { return emit(layer_.scales ? DType::Float32 : DType::Int32); }

  /// Goes on from the real result with what a float layer fuses.
  void finish_as_floats(Value real) {
    const Tail tail = find_tail(builder_, real, layer_.bias, {feature_axis(), true, !convolves_});
    tail.absorb(builder_);
    layer_.bias = tail.bias;
    layer_.activation = tail.activation;
    if (tail.addend) {
      const View addend = in_shape(builder_.view(tail.addend), node_.output());
      layer_.addend = builder_.matrix(by_pixels(addend), features());
    }
    builder_.define(tail.output, in_shape(finish_unrounded(), tail.output));
  }

  /// `integers` are the result, rounded. A residual sum and a table may follow.
  void finish_as_bytes(const ByteRounding& rounding, Value integers) {
    layer_.requantization = {rounding};
    const ByteTable table = take_table(builder_, take_residual(integers));
    layer_.table = table.entries;
    builder_.define(table.output,
                    with_coding(emit(DType::UInt8), integer_coding(table.output.dtype())));
  }

 private:
  View by_pixels(const View& view) const {
    return convolves_ ? view.permuted(order_with_last(view.rank(), 1)) : view;
  }
  size_t features() const { return layer_.weights.groups * layer_.weights.features; }
  View in_shape(const View& view, Value value) {
    return view.dims == dims_of(value) ? view : builder_.reshaped(view, dims_of(value));
  }

  /// Returns the quantised sum, or `integers` if there is none to take.
  Value take_residual(Value integers) {
    const Node up = builder_.only_reader(integers);
    const Coding own = coding_of(up);
    if (!own || own.zero != static_cast<float>(layer_.requantization.first.zero)) return integers;
    const Node sum = builder_.only_reader(up.output());
    if (!sum || sum.op() != "Add" || sum.input(0).shape() != sum.input(1).shape()) return integers;
    const Quantizer down(builder_, sum.output());
    const View other = coded_view(builder_, sum.input(sum.input(0) == up.output() ? 1 : 0));
    if (!down || !other) return integers;
    layer_.requantization = {layer_.requantization.first, down.rounding, own.scale,
                             other.place.coding.scale, other.place.coding.zero};
    layer_.addend = builder_.matrix(builder_.with_slack(by_pixels(other)), features());
    builder_.absorb(up);
    builder_.absorb(sum);
    return down.absorb(builder_);
  }

  View emit(DType dtype) {
    const Value output = node_.output();
    const View result = builder_.allocate(convolves_ ? pixel_dims(output) : dims_of(output), dtype);
    layer_.output = *as_matrix(result, features());
    if (convolves_ && !is_pointwise(node_)) {
      emit_byte_convolution(builder_, layer_, window_of(node_), result.dims);
    } else {
      emit_byte_product(builder_, layer_);
    }
    return convolves_ ? result.permuted(inverse_order(order_with_last(result.rank(), 1))) : result;
  }

  Builder& builder_;
  Node node_;
  bool convolves_;
  ByteLayer layer_;
};

IntegerLayer integer_layer(Builder& builder, Node node, size_t zero, size_t weights,
                           size_t weights_zero) {
  const Value input = node.input(0);
  const View bytes = as_bytes(builder, input);
  return {builder,
          node,
          bytes,
          zero_as_byte(builder, node.input(zero), input.dtype()),
          node.input(weights),
          node.input(weights_zero)};
}

void lower_dynamic_quantize(Builder& builder, Node node) {
  const DynamicQuantization result =
      emit_dynamic_quantization(builder, builder.view(node.input(0)));
  const View outputs[] = {result.bytes, result.scale, result.zero_point};
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i)) builder.define(node.output(i), outputs[i]);
  }
}

/// The factor of a Mul, if it is one number or one for each feature and can be had now. Quantisers
/// compute it by a Mul of their own, which may come later in the region.
View scales_of(Builder& builder, Node scaling, Value sums, int64_t axis) {
  if (!scaling || scaling.op() != "Mul" || scaling.output().shape() != sums.shape()) return {};
  const Value scales = scaling.input(scaling.input(0) == sums ? 1 : 0);
  const int64_t own_axis = axis - (sums.rank() - scales.rank());
  const bool by_feature = axis >= 0 && own_axis >= 0 && scales.dim(own_axis) == sums.dim(axis) &&
                          scales.size() == static_cast<size_t>(sums.dim(axis));
  if (scales.size() != 1 && !by_feature) return {};
  if (!builder.is_ready(scales)) {
    const Node source = builder.node(builder.region().producer(scales));
    if (source.op() != "Mul" || !builder.is_ready(source.input(0)) ||
        !builder.is_ready(source.input(1))) {
      return {};
    }
    builder.absorb(source);
    builder.define(scales, Chain(builder, builder.view(source.input(0)), dims_of(scales))
                               .combine(Arithmetic::Multiply, builder.view(source.input(1)))
                               .finish());
  }
  return builder.view(scales);
}

/// MatMulInteger and ConvInteger.
void lower_integer_layer(Builder& builder, Node node) {
  IntegerLayer layer = integer_layer(builder, node, 2, 1, 3);
  const Node cast = builder.only_reader(node.output());
  if (!cast || cast.op() != "Cast" || cast.output().dtype() != DType::Float32) {
    return builder.define(node.output(), layer.finish_unrounded());
  }
  builder.absorb(cast);
  const Node scaling = builder.only_reader(cast.output());
  const View scales = scales_of(builder, scaling, cast.output(), layer.feature_axis());
  if (scales) builder.absorb(scaling);
  layer.scale_by(scales ? scales : builder.scalar(1));
  layer.finish_as_floats(scales ? scaling.output() : cast.output());
}

/// QLinearMatMul and QLinearConv.
void lower_qlinear_layer(Builder& builder, Node node) {
  const auto number = [&](size_t input) {
    return View::row_major(builder.view(node.input(input)).place, {});
  };
  IntegerLayer layer = integer_layer(builder, node, 2, 3, 5);
  const Value scales = node.input(4);
  layer.scale_by(builder.view(scales), number(1).place, is_fixed(scales) ? scales : Value());
  layer.add_bias(node.input(8));
  const Value output = node.output();
  if (const Coding coding = coding_of(node.input(6), node.input(7), output.dtype())) {
    return layer.finish_as_bytes(byte_rounding(coding, {}), output);
  }
  Chain chain(builder, layer.finish_unrounded());
  add_quantize(chain, number(6), number(7), output.dtype());
  builder.define(output, chain.finish());
}

bool is_one_number(Value value) {
  return !value || value.rank() == 0 || (is_fixed(value) && value.size() == 1);
}

bool is_by_feature(Value value) {
  return !value || (is_fixed(value) && (value.size() == 1 || value.rank() == 1));
}

/// Past this many weights for a feature, their sum could overflow.
bool is_too_deep(Value weights, int64_t feature_axis) {
  return weights.size() / static_cast<size_t>(weights.dim(feature_axis)) > size_t{1} << 22U;
}

Verdict check_integer_operands(Node node, Value weights, Value weights_zero) {
  const bool convolves = node.op().find("Conv") != std::string_view::npos;
  if (!is_fixed(weights)) return decline("the weights are computed at run time");
  if (!convolves && weights.rank() != 2) return decline("B is not a matrix");
  if (!is_byte(weights.dtype())) return decline("the weights are not 8-bit integers");
  if (is_too_deep(weights, convolves ? 0 : 1)) return decline("a sum has more than 2^22 terms");
  if (!convolves && !is_one_number(node.input(2))) return decline("A may have several zero points");
  if (!is_by_feature(weights_zero)) {
    return decline("the weights' zero point is not a constant number or list");
  }
  return convolves ? check_spatial_axes(node) : accept();
}

Verdict check_integer_layer(Node node) {
  return check_integer_operands(node, node.input(1), node.input(3));
}

Verdict check_qlinear_matmul(Node node) {
  if (!is_one_number(node.input(1)) || !is_one_number(node.input(6)) ||
      !is_one_number(node.input(7)) || !is_by_feature(node.input(4))) {
    return decline("a scale may differ between rows");
  }
  return check_integer_operands(node, node.input(3), node.input(5));
}

Verdict check_qlinear_conv(Node conv) {
  if (conv.input(8) && !is_fixed(conv.input(8))) return decline("the bias is computed at run time");
  return check_integer_operands(conv, conv.input(3), conv.input(5));
}

/// The DequantizeLinear that gives the node's weights from bytes, with one scale for all or one for
/// each feature. A sum of more terms than an int32 is sure to hold stays in floats.
Node byte_dequantizer(const Builder& builder, Node node) {
  constexpr size_t kMostTerms = INT32_MAX / (255 * 255);
  const Node up = builder.region().dequantizer(node.input(1));
  if (!up || !is_byte(up.input(0).dtype()) || up.get_int("block_size") != 0) return {};
  const bool convolves = node.op() == "Conv";
  if (!convolves && up.input(0).rank() != 2) return {};
  const int64_t axis = convolves || node.get_int("transB") != 0 ? 0 : 1;
  if (up.input(0).size() > kMostTerms * static_cast<size_t>(up.input(0).dim(axis))) return {};
  return up.input(1).size() == 1 || up.get_int("axis") == axis ? up : Node();
}

/// The int32 constant behind a bias that counts in the steps of the sums, as quantisers write it.
/// Adding that is exact. Any other bias is returned as it is.
Value whole_bias(Builder& builder, Value bias, float input_scale, Value weight_scales) {
  const Node up = bias ? builder.region().dequantizer(bias) : Node();
  if (!up || up.input(0).dtype() != DType::Int32 || up.get_int("block_size") != 0) return bias;
  const float* own = builder.floats(up.input(1));
  const float* zeros = builder.floats(up.input(2));
  const float* scales = builder.floats(weight_scales);
  const size_t own_step = up.input(1).size() == 1 ? 0 : 1;
  const size_t step = weight_scales.size() == 1 ? 0 : 1;
  for (size_t i = 0; i < bias.size(); ++i) {
    if (own[i * own_step] != input_scale * scales[i * step]) return bias;
    if (zeros != nullptr && zeros[i * own_step] != 0) return bias;
  }
  return up.input(0);
}

}  // namespace

bool lower_qdq_layer(Builder& builder, Node node) {
  if (!builder.settings().integers) return false;
  const Node up = byte_dequantizer(builder, node);
  const View input = up ? coded_view(builder, node.input(0)) : View();
  if (!input || node.get_int("transA") != 0 || node.get_float("alpha", 1) != 1) return false;
  const Value bias = node.input(2);
  if (bias && node.op() == "Gemm" &&
      (node.get_float("beta", 1) != 1 || !is_bias_for(builder, bias, node.output(), 1))) {
    return false;
  }

  const Coding& coding = input.place.coding;
  IntegerLayer layer(builder, node, input, builder.byte(coding.zero), up.input(0), up.input(2));
  const Value scales = up.input(1);
  layer.scale_by(builder.constant(builder.floats(scales), dims_of(scales)),
                 builder.scalar(coding.scale).place, scales);
  layer.add_bias(whole_bias(builder, bias, coding.scale, scales));
  if (const Quantizer down(builder, node.output()); down) {
    layer.finish_as_bytes(down.rounding, down.absorb(builder));
  } else {
    layer.finish_as_floats(node.output());
  }
  return true;
}

Operators integer_operators() {
  const std::vector<DType> bytes = {DType::Int8, DType::UInt8};
  return {{"dynamic_quantize", "DynamicQuantizeLinear", lower_dynamic_quantize},
          {"matmul_integer", "MatMulInteger", lower_integer_layer, check_integer_layer, bytes},
          {"conv_integer", "ConvInteger", lower_integer_layer, check_integer_layer, bytes},
          {"qlinear_matmul", "QLinearMatMul", lower_qlinear_layer, check_qlinear_matmul, bytes},
          {"qlinear_conv", "QLinearConv", lower_qlinear_layer, check_qlinear_conv, bytes}};
}

}  // namespace tenon::onednn
