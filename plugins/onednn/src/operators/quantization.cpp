#include "operators/quantization.hpp"

#include <cmath>

#include "engine/weights.hpp"

namespace tenon::onednn {
namespace {

bool is_short_integer(DType dtype) {
  return dtype == DType::Int8 || dtype == DType::UInt8 || dtype == DType::Int16 ||
         dtype == DType::UInt16;
}

/// To the range of the type, less its zero point. NaN becomes the integer 0.
Rounding rounding_to(DType dtype, float scale, float zero) {
  const auto count = static_cast<float>(1 << kit::bit_width(dtype));
  const float lowest = kit::is_signed_integer(dtype) ? -count / 2 : 0;
  return {scale, lowest - zero, lowest + count - 1 - zero, -zero, 1, zero};
}

struct Quantization {
  float scale;
  float zero;
};

std::optional<Quantization> single_quantization(Node node) {
  const Value scale = node.input(1);
  const Value zero = node.input(2);
  if (!is_fixed(scale) || scale.size() != 1 || (zero && !is_fixed(zero))) return std::nullopt;
  const Quantization found = {element_as_float(scale, 0), zero ? element_as_float(zero, 0) : 0};
  return std::isnormal(found.scale) && std::isnormal(1 / found.scale) ? std::optional(found)
                                                                      : std::nullopt;
}

View parameter_of(Builder& builder, Node node, size_t input) {
  if (!node.input(input)) return {};
  return along_axis(builder, node.input(input), node.get_int("axis"), node.input(0).rank());
}

}  // namespace

Verdict check_quantize(Node node) {
  if (!is_short_integer(node.output().dtype()))
    return decline("it gives no 8-bit or 16-bit integer");
  const auto precision = static_cast<DType>(node.get_int("precision"));
  if (node.input(1).dtype() != DType::Float32 ||
      (precision != DType::Undefined && precision != DType::Float32)) {
    return decline("it does not divide in float32");
  }
  return node.get_int("block_size") == 0 ? accept() : decline("it has a scale for each block");
}

Verdict check_dequantize(Node node) {
  if (dequantizes_weights(node)) return accept();
  if (kit::bit_width(node.input(0).dtype()) < 8) return decline("4-bit values are not constant");
  return node.get_int("block_size") == 0 ? accept() : decline("it has a scale for each block");
}

std::optional<FusedRounding> rounding_of(const Builder& builder, Node node) {
  if (!node || node.op() != "QuantizeLinear") return std::nullopt;
  const std::optional<Quantization> down = single_quantization(node);
  if (!down) return std::nullopt;
  FusedRounding fused = {rounding_to(node.output().dtype(), down->scale, down->zero), node};
  const Node next = builder.only_reader(node.output());
  if (!next || next.op() != "DequantizeLinear") return fused;
  const std::optional<Quantization> up = single_quantization(next);
  if (!up || up->zero != down->zero) return fused;
  fused.rounding.factor = up->scale;
  fused.rounding.offset = 0;
  fused.last = next;
  return fused;
}

void add_quantize(Chain& chain, const View& scale, const View& zero_point, DType dtype) {
  chain.combine(Arithmetic::Divide, scale);
  if (zero_point) chain.apply({Function::Round}).combine(Arithmetic::Add, zero_point);
  chain.apply({Function::Identity, 0, 0, rounding_to(dtype, 1, 0)});
}

Node add_quantize(Builder& builder, Chain& chain, Node node) {
  if (const std::optional<FusedRounding> fused = rounding_of(builder, node)) {
    chain.apply({Function::Identity, 0, 0, fused->rounding});
    return fused->last;
  }
  add_quantize(chain, parameter_of(builder, node, 1), parameter_of(builder, node, 2),
               node.output().dtype());
  return node;
}

void add_dequantize(Builder& builder, Chain& chain, Node node) {
  if (node.input(2)) chain.combine(Arithmetic::Subtract, parameter_of(builder, node, 2));
  chain.combine(Arithmetic::Multiply, parameter_of(builder, node, 1));
}

}  // namespace tenon::onednn
