// Operators on 8-bit integers: dynamic quantisation, and products with constant weights.
#include "operators/quantization.hpp"
#include "operators/tail.hpp"
#include "steps/integer_product.hpp"

namespace tenon::onednn {
namespace {

void lower_dynamic_quantize(Builder& builder, Node node) {
  const DynamicQuantization result =
      emit_dynamic_quantization(builder, builder.view(node.input(0)));
  const View outputs[] = {result.bytes, result.scale, result.zero_point};
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i)) builder.define(node.output(i), outputs[i]);
  }
}

bool is_one_number(Value value) {
  return !value || value.rank() == 0 || (is_fixed(value) && value.size() == 1);
}

bool is_by_column(Value value) {
  return !value || (is_fixed(value) && (value.size() == 1 || value.rank() == 1));
}

Verdict check_integer_operands(Value input_zero, Value weights, Value weights_zero) {
  // Past this, a row's sum could overflow.
  constexpr int64_t kDeepest = int64_t{1} << 22;
  if (!is_fixed(weights) || weights.rank() != 2) return decline("B is not a constant matrix");
  if (kit::bit_width(weights.dtype()) != 8) return decline("B is not of 8 bits");
  if (weights.dim(0) > kDeepest) return decline("B has more than 2^22 rows");
  if (!is_one_number(input_zero)) return decline("A may have several zero points");
  return is_by_column(weights_zero) ? accept()
                                    : decline("B's zero point is not a constant number or list");
}

Verdict check_matmul_integer(Node node) {
  return check_integer_operands(node.input(2), node.input(1), node.input(3));
}

Verdict check_qlinear_matmul(Node node) {
  if (!is_one_number(node.input(1)) || !is_one_number(node.input(6)) ||
      !is_one_number(node.input(7)) || !is_by_column(node.input(4))) {
    return decline("a scale may differ between rows");
  }
  return check_integer_operands(node.input(2), node.input(3), node.input(5));
}

/// Absorbs the tail. With no scales, the result is the int32 sums.
View multiply_integers(Builder& builder, Value input, Value input_zero,
                       const IntegerWeights& weights, const View& scales, const Tail& tail) {
  tail.absorb(builder);
  const size_t columns = weights.packed.columns;
  Epilogue epilogue = {builder.floats(tail.bias), {}, tail.activation};
  if (tail.addend) epilogue.addend = builder.matrix(builder.view(tail.addend), columns);
  const View output =
      builder.allocate(dims_of(tail.output), scales ? DType::Float32 : DType::Int32);
  emit_integer_product(
      builder,
      {builder.matrix(builder.exact(input), static_cast<size_t>(input.dim(-1))),
       input_zero ? builder.view(input_zero).place : Place(), weights,
       builder.row_major(scales).place, scales.size() > 1, epilogue, *as_matrix(output, columns)});
  return output;
}

/// The factor of a Mul, if it is one number or one for each column and can be had now. Quantisers
/// compute it by a Mul of their own, which may come later in the region.
View scales_of(Builder& builder, Node scaling, Value sums) {
  if (!scaling || scaling.op() != "Mul" || scaling.output().shape() != sums.shape()) return {};
  const Value scales = scaling.input(scaling.input(0) == sums ? 1 : 0);
  const bool by_column = scales.rank() > 0 && scales.dim(-1) == sums.dim(-1) &&
                         scales.size() == static_cast<size_t>(sums.dim(-1));
  if (scales.size() != 1 && !by_column) return {};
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

void lower_matmul_integer(Builder& builder, Node node) {
  const Node cast = builder.only_reader(node.output());
  Tail tail = {node.output()};
  View scales;
  if (cast && cast.op() == "Cast" && cast.output().dtype() == DType::Float32) {
    const Node scaling = builder.only_reader(cast.output());
    scales = scales_of(builder, scaling, cast.output());
    if (scales) builder.absorb(scaling);
    const Value scaled = scales ? scaling.output() : cast.output();
    if (!scales) scales = builder.scalar(1);
    builder.absorb(cast);
    tail = find_tail(builder, scaled, {}, {scaled.rank() - 1, true, true});
  }
  const IntegerWeights weights = pack_integers(builder, node.input(1), node.input(3));
  builder.define(tail.output,
                 multiply_integers(builder, node.input(0), node.input(2), weights, scales, tail));
}

void lower_qlinear_matmul(Builder& builder, Node node) {
  const auto number = [&](size_t input) {
    return View::row_major(builder.view(node.input(input)).place, {});
  };
  const View scales =
      Chain(builder, builder.view(node.input(4))).combine(Arithmetic::Multiply, number(1)).finish();
  const IntegerWeights weights = pack_integers(builder, node.input(3), node.input(5));
  Chain chain(builder, multiply_integers(builder, node.input(0), node.input(2), weights, scales,
                                         {node.output()}));
  add_quantize(chain, number(6), number(7), node.output().dtype());
  builder.define(node.output(), chain.finish());
}

}  // namespace

Operators integer_operators() {
  const std::vector<DType> bytes = {DType::Int8, DType::UInt8};
  return {{"dynamic_quantize", "DynamicQuantizeLinear", lower_dynamic_quantize},
          {"matmul_integer", "MatMulInteger", lower_matmul_integer, check_matmul_integer, bytes},
          {"qlinear_matmul", "QLinearMatMul", lower_qlinear_matmul, check_qlinear_matmul, bytes}};
}

}  // namespace tenon::onednn
