// The operators of language models whose weights are quantised in blocks.
#include <bit>
#include <utility>

#include "base/hash.hpp"
#include "graph/ops/parts.hpp"

namespace tenon::ops {
namespace {

enum NBitsInput : size_t { kPacked = 1, kBlockScales, kBlockZeros, kBlockOfRow, kNBitsBias };

int64_t checked_bits(const Inference& op) {
  const int64_t bits = op.node().get_int("bits");
  if (bits != 2 && bits != 4 && bits != 8) {
    raise(ErrorCode::Unsupported, "attribute \"bits\" is {}; expected 2, 4 or 8", bits);
  }
  return bits;
}

int64_t checked_block_size(const Inference& op) {
  const int64_t size = op.positive("block_size");
  if (size < 16 || !std::has_single_bit(static_cast<uint64_t>(size))) {
    fail("attribute \"block_size\" is {}; expected a power of 2, from 16", size);
  }
  return size;
}

// Older files keep these tensors flat.
void expect_elements(const Inference& op, size_t input, const Shape& shape) {
  if (op.has(input) && op.count(input) != product(shape)) op.expect_shape(input, shape);
}

void infer_matmul_nbits(Inference& op) {
  if (op.node().get_int("weight_prepacked") != 0) {
    raise(ErrorCode::Unsupported, "its weights are packed for CUDA");
  }
  const int64_t bits = checked_bits(op);
  const int64_t block = checked_block_size(op);
  const int64_t depth = op.positive("K");
  const int64_t columns = op.positive("N");
  const int64_t blocks = ceil_div(depth, block);
  op.expect_min_rank(0, 1);
  Shape shape = op.shape(0);
  shape.back() = depth;
  op.expect_shape(0, shape);
  op.expect_shape(kNBitsBias, {columns});
  shape.back() = columns;
  op.output(0, std::move(shape));
  if (op.count(kPacked) == 0) return;  // no weights stand for zeros

  expect_elements(op, kPacked, {columns, blocks, block / 8 * bits});
  expect_elements(op, kBlockScales, {columns, blocks});
  const bool packed = op.has(kBlockZeros) && op.dtype(kBlockZeros) == DType::UInt8;
  expect_elements(op, kBlockZeros, {columns, packed ? ceil_div(blocks * bits, 8) : blocks});
  if (op.has(kBlockOfRow) && op.count(kBlockOfRow) != blocks * block) {
    op.expect_shape(kBlockOfRow, {depth});
  }
}

// The same bytes as ONNX's own packed type, uncopied.
ValueId as_codes(Parts& parts, const Constant& packed, DType type, const Shape& shape) {
  const uint64_t id = Hasher().add(packed.id).add(type).add_all(shape).digest().low;
  return parts.add_constant(make_constant(type, shape, packed.bytes, id));
}

// ONNX's blocked DequantizeLinear, for a backend that fuses it into the product.
bool matmul_nbits_parts(Parts& parts) {
  const Node& node = parts.node();
  const int64_t bits = node.get_int("bits");
  const int64_t block = node.get_int("block_size");
  const int64_t depth = node.get_int("K");
  const int64_t columns = node.get_int("N");
  const Shape blocks = {columns, depth / block};
  const ConstantPtr weights = parts.constant(parts.input(kPacked));
  const ConstantPtr zeros =
      parts.has(kBlockZeros) ? parts.constant(parts.input(kBlockZeros)) : nullptr;
  if (!weights || weights->bytes.size() == 0 || depth % block != 0 || parts.has(kBlockOfRow)) {
    return false;
  }
  if (parts.has(kBlockZeros) &&
      (!zeros || zeros->dtype != DType::UInt8 || blocks[1] * bits % 8 != 0)) {
    return false;
  }

  const DType type = bits == 8 ? DType::UInt8 : bits == 4 ? DType::UInt4 : DType::UInt2;
  const auto middle = static_cast<double>(int64_t{1} << (bits - 1));
  const ValueId zero_points =
      zeros ? as_codes(parts, *zeros, type, blocks)
            : parts.cast(
                  parts.emit("Expand", {parts.scalar(DType::UInt8, middle), parts.ints(blocks)}),
                  type);
  const ValueId real = parts.emit("DequantizeLinear",
                                  {as_codes(parts, *weights, type, {columns, depth}),
                                   parts.reshape(parts.input(kBlockScales), blocks), zero_points},
                                  {int_attribute("axis", 1), int_attribute("block_size", block)});
  const ValueId y = parts.emit("MatMul", {parts.input(0), parts.transpose(real, {1, 0})});
  parts.finish(0, parts.plus(y, parts.input(kNBitsBias)));
  return true;
}

// The blocks run through the whole of the transposed weights, across the ends of its rows.
void infer_matmul_bnb4(Inference& op) {
  if (op.node().get_int("transB") == 0) {
    raise(ErrorCode::Unsupported, "attribute \"transB\" is 0, which serves only training");
  }
  if (const int64_t type = op.node().get_int("quant_type"); type != 0 && type != 1) {
    fail("attribute \"quant_type\" is {}; expected 0 for FP4, or 1 for NF4", type);
  }
  const Shape weights = {op.positive("K"), op.positive("N")};
  expect_elements(op, kPacked, {ceil_div(product(weights), 2)});
  expect_elements(op, kBlockScales, {ceil_div(product(weights), checked_block_size(op))});
  op.output(0, matmul_shape(op.shape(0), weights));
}

void infer_gather_blocks(Inference& op) {
  op.expect_min_rank(0, 1);
  const int64_t rank = op.rank(0);
  const int64_t gathered = op.axis(rank, "gather_axis");
  const int64_t quantized = op.axis(rank, "quantize_axis");
  const DType type = op.dtype(0);
  const bool is_integer = type == DType::UInt8 || type == DType::Int4 || type == DType::UInt4;
  // Bytes hold several codes each, along the last axis.
  const int64_t per_byte = type == DType::UInt8 ? 8 / checked_bits(op) : 1;
  Shape table = op.shape(0);
  table.back() = checked_mul(table.back(), per_byte);

  const bool is_one_block = !is_integer && op.node().get_int("block_size") == 0;
  Shape scales = table;
  scales[quantized] = is_one_block ? 1 : ceil_div(table[quantized], checked_block_size(op));
  op.expect_rank(2, rank);
  if (is_integer || op.shape(2)[quantized] != scales[quantized]) op.expect_shape(2, scales);
  op.expect_broadcast(2, scales);
  if (op.has(3)) {
    if (!is_integer) fail("{} data has no zero points", dtype_name(type));
    scales.back() = ceil_div(scales.back(), per_byte);
    op.expect_shape(3, scales);
  }
  const Shape front = joined(Dims(table).first(gathered), op.shape(1));
  op.output(0, joined(front, Dims(table).subspan(gathered + 1)), op.dtype(2));
}

}  // namespace

Rows microsoft_blocks_rows() {
  return {
      {"com.microsoft::MatMulNBits",
       "A:float B:uint8 scales:A zero_points?:uint8|float g_idx?:int32 bias?:A -> Y; all_parts",
       "K:int! N:int! bits:int=4 block_size:int! accuracy_level:int=0 weight_prepacked:int=0",
       infer_matmul_nbits, matmul_nbits_parts},
      {"com.microsoft::MatMulBnb4", "A:float B:uint8 absmax:A -> Y",
       "K:int! N:int! block_size:int! quant_type:int! transB:flag=1 training_mode:flag=0",
       infer_matmul_bnb4},
      {"com.microsoft::GatherBlockQuantized",
       "data:uint8|int4|uint4|minifloat indices:index scales:float zero_points?:data -> output",
       "gather_axis:int=0 quantize_axis:int=1 block_size:int=128 bits:int=4", infer_gather_blocks},
  };
}

}  // namespace tenon::ops
