// ONNX Runtime's QOperator format, its language models, and its other additions.
#include <algorithm>
#include <vector>

#include "tools/check/sketch.hpp"

namespace tenon::check {
namespace {

constexpr Range kQuantised = {-100, 100};
constexpr Range kWithinOne = {-1, 1};

// A scale at this input, and a zero point at the next.
void scale_and_zero(Sketch& s, size_t index) {
  s.input(index, {}, {0.03, 0.1}, DType::Float32);
  s.input(index + 1, {}, {-9, 9}, s.dtype(s.is("QLinearWhere") ? 1 : 0));
}

Shape quantised_input(Sketch& s, size_t index, const Shape& shape) {
  Shape given = s.input(index, shape, kQuantised);
  scale_and_zero(s, index + 1);
  return given;
}

void qlinear_unary(Sketch& s) {
  const bool is_pool = s.is("QLinearAveragePool") || s.is("QLinearGlobalAveragePool");
  quantised_input(s, 0, is_pool ? Shape{2, s.between(3, 9), 5, 4} : s.shape(1, 4));
  scale_and_zero(s, 3);
  if (s.is("QLinearAveragePool")) s.set(ints_attribute("kernel_shape", {s.between(1, 3), 2}));
  if (s.is("QLinearSoftmax")) s.set("opset", s.one_of({11, 13}));
  if (s.is("QLinearReduceMean")) s.set(ints_attribute("axes", {-1}));
}

void qlinear_binary(Sketch& s) {
  const size_t first = s.is("QLinearWhere") ? 1 : 0;
  Shape shape = s.shape(1, 4);
  if (first == 1) shape = s.input(0, shape);
  quantised_input(s, first + 3, s.broadcast_to(quantised_input(s, first, shape)));
  scale_and_zero(s, first + 6);
}

void qlinear_concat(Sketch& s) {
  const DType type = s.one_of({DType::Int8, DType::UInt8});
  const Shape shape = s.shape(1, 4);
  for (size_t scale = 0; scale <= 6; scale += 3) {
    if (scale > 0) s.input(scale - 1, shape, kQuantised, type);
    s.input(scale, {}, {0.03, 0.1}, DType::Float32);
    s.input(scale + 1, {}, {-9, 9}, type);
  }
  s.axis(shape);
}

void qlinear_product(Sketch& s) {
  const int64_t size = s.between(3, 9);  // square, so that any order of the axes fits
  const bool is_conv = s.is("QLinearConv");
  quantised_input(s, 0, is_conv ? Shape{1, size, 5, size} : Shape{size, size});
  quantised_input(s, 3, is_conv ? Shape{4, size, 2, 2} : Shape{size, size});
  if (is_conv || s.chance(0.5)) scale_and_zero(s, is_conv ? 6 : 7);
}

void packed_product(Sketch& s) {
  const auto bits = s.one_of<int64_t>({4, 4, 8, 2});
  const auto block = s.one_of<int64_t>({16, 32});
  const int64_t blocks = s.between(1, 4);
  const int64_t columns = s.between(1, 19);
  s.set("bits", bits);
  s.set("block_size", block);
  s.set("accuracy_level", s.one_of<int64_t>({0, 4}));
  s.set("K", blocks * block);
  s.set("N", columns);
  s.input(0, {s.between(1, 2), s.between(1, 5), blocks * block}, kWithinOne);
  s.input(1, {columns, blocks, block * bits / 8}, {0, 255});
  s.input(2, {columns, blocks}, {0.01, 0.1});
  if (s.wants(3)) s.input(3, {columns, ((blocks * bits) + 7) / 8}, {0, 255}, DType::UInt8);
  s.optional(5, {columns});
}

void packed_table(Sketch& s) {
  const int64_t blocks = s.between(1, 3);
  const DType type = s.one_of({DType::UInt8, DType::Int4, DType::UInt4});
  s.set("block_size", 16);
  s.input(0, {5, blocks * (type == DType::UInt8 ? 8 : 16)}, {-8, 255}, type);
  s.input(1, s.shape(1, 2), {-5, 4});
  s.input(2, {5, blocks}, {0.01, 0.1});
}

void grouped_attention(Sketch& s) {
  const int64_t shared = s.between(1, 2);
  const int64_t heads = shared * s.between(1, 3);
  const auto length = s.one_of<int64_t>({1, 1, 5});
  const int64_t past = s.between(1, 9);
  s.set("num_heads", heads);
  s.set("kv_num_heads", shared);
  s.set("sliding_window_cache", 0);
  s.set("causal", 1);
  if (s.chance(0.3)) s.set("local_window_size", s.between(1, 4));
  const bool is_packed = !s.wants(1);
  s.input(0, {1, length, 16 * (is_packed ? heads + (2 * shared) : heads)}, kWithinOne);
  for (size_t i = 1; i < 3 && !is_packed; ++i) s.input(i, {1, length, 16 * shared}, kWithinOne);
  for (const size_t index : {3, 4}) s.input(index, {1, shared, past, 16}, kWithinOne);
  s.literal(5, {1}, {static_cast<double>(past + length - 1)});
  s.literal(6, {}, {static_cast<double>(past + length)});
  for (const size_t index : {7, 8}) s.input(index, {16, 8}, kWithinOne);
  s.outputs(3);
}

void older_rotary(Sketch& s) {
  const Shape x = s.input(0, {s.between(1, 2), s.between(1, 5), 8 * s.between(1, 3)});
  s.input(1, s.chance(0.5) ? Shape{1} : Shape{x.at(0), x.at(1)}, {0, 3});
  for (const size_t index : {2, 3}) s.input(index, {8, 4}, kWithinOne);
}

void sectioned_rotary(Sketch& s) {
  const Shape x = s.input(0, {s.between(1, 2), s.between(1, 5), 8 * s.between(1, 3)});
  s.input(1, {3, x.at(0), x.at(1)}, {0, 7});
  for (const size_t index : {2, 3}) s.input(index, {8, 4}, kWithinOne);
  s.set(ints_attribute("mrope_section", {2, 1, 1}));
  s.set("mrope_layout", s.between(0, 1));
}

void state_gates(Sketch& s) {
  const Shape x = s.input(0, s.shape(3, 3));
  for (const size_t index : {1, 2}) s.input(index, {x.at(2)}, kWithinOne);
  s.input(3, x);
  s.outputs(2);
}

void gated_norm(Sketch& s) {
  const int64_t size = s.between(2, 9);
  const Shape x = s.input(0, {s.between(1, 4), size * s.between(1, 3)});
  s.input(1, {size}, kWithinOne);
  s.input(2, x);
}

// A constant far from singular, or single numbers.
void invertible_matrix(Sketch& s) {
  if (s.chance(0.5)) return s.literal(0, {2, 2}, {2, 1, 1, -3});
  s.input(0, {s.between(1, 3), 1, 1}, {1, 3});
}

void square_matrices(Sketch& s) {
  const int64_t size = s.between(1, 9);
  s.input(0, {size, size}, {0, 3});
  s.input(1, {size, size}, {-3, -1});
}

void new_axis(Sketch& s) {
  s.input(0, s.shape(1, 4));
  s.literal(1, {}, {static_cast<double>(s.between(-2, 1))});
}

void coded_product(Sketch& s) {
  const int64_t depth = s.between(1, 40);
  const int64_t columns = s.between(1, 19);
  s.set("K", depth);
  s.set("N", columns);
  s.set("block_size", 16);
  s.set("quant_type", s.between(0, 1));
  s.set("transB", 1);
  s.input(0, {s.between(1, 5), depth}, kWithinOne);
  s.input(1, {((depth * columns) + 1) / 2}, {0, 255});
  s.input(2, {((depth * columns) + 15) / 16}, {0.1, 1});
}

void channels_last_window(Sketch& s) {
  const Shape x = s.input(0, {s.between(1, 2), s.between(3, 9), 5, s.between(1, 9)});
  if (s.is("NhwcMaxPool")) return s.set(ints_attribute("kernel_shape", {s.between(1, 3), 2}));
  s.input(1, {4, s.between(1, 3), 2, x.back()}, kWithinOne);
  s.optional(2, {4});
}

void fused_group_norm(Sketch& s) {
  const int64_t size = 2 * s.between(1, 4);  // so that the channels may be first or last
  const Shape x = s.input(0, {s.between(1, 2), size, 3, size});
  s.set("groups", s.between(1, 2));
  for (const size_t index : {1, 2}) s.input(index, {size});
  if (s.is("GroupNorm")) return;
  s.input(3, s.chance(0.5) ? x : Shape{x.at(0), size});
  s.optional(4, {size});
}

void biased_rows(Sketch& s) {
  const Shape x = s.input(0, {s.between(1, 2), s.between(1, 5), 2 * s.between(1, 9)});
  s.input(1, {x.back()});
  if (s.is("BiasAdd")) s.input(2, x);
}

void unfolded_axis(Sketch& s) {
  const Shape x = s.input(0, s.shape(1, 4));
  const int64_t axis = s.between(0, std::ssize(x) - 1);
  s.set("dim", axis);
  s.set("size", s.between(1, std::max<int64_t>(x.at(axis), 1)));
  s.set("step", s.between(1, 3));
}

// The corners are eighths, so that no rounding moves a sample across the image's edge.
void cropped_boxes(Sketch& s) {
  const int64_t boxes = s.between(1, 4);
  s.input(0, {2, s.between(1, 3), s.between(2, 9), 6});
  s.input(1, {boxes, 4}, {-0.25, 1.25, 0.125});
  s.input(2, {boxes}, {0, 1});
  s.list(3, {s.one_of<int64_t>({1, 2, 5}), 3});
}

}  // namespace

std::vector<RecipeRow> microsoft_recipes() {
  return {
      {"com.microsoft::QLinearSigmoid com.microsoft::QLinearLeakyRelu "
       "com.microsoft::QLinearSoftmax com.microsoft::QLinearReduceMean "
       "com.microsoft::QLinearAveragePool com.microsoft::QLinearGlobalAveragePool",
       qlinear_unary},
      {"com.microsoft::QLinearAdd com.microsoft::QLinearMul com.microsoft::QLinearWhere",
       qlinear_binary},
      {"com.microsoft::QLinearConcat", qlinear_concat},
      {"com.microsoft::QLinearConv com.microsoft::QGemm", qlinear_product},
      {"com.microsoft::MatMulNBits", packed_product},
      {"com.microsoft::GatherBlockQuantized", packed_table},
      {"com.microsoft::GroupQueryAttention", grouped_attention},
      {"com.microsoft::RotaryEmbedding", older_rotary},
      {"com.microsoft::MRotaryEmbedding", sectioned_rotary},
      {"com.microsoft::LinearAttentionGate", state_gates},
      {"com.microsoft::GatedRMSNorm", gated_norm},
      {"com.microsoft::Inverse", invertible_matrix},
      {"com.microsoft::CDist com.microsoft::MatMulInteger16", square_matrices},
      {"com.microsoft::ExpandDims", new_axis},
      {"com.microsoft::MatMulBnb4", coded_product},
      {"com.microsoft::NhwcMaxPool com.microsoft::NhwcConv", channels_last_window},
      {"com.microsoft::GroupNorm com.microsoft::SkipGroupNorm", fused_group_norm},
      {"com.microsoft::BiasAdd com.microsoft::BiasSplitGelu", biased_rows},
      {"com.microsoft::UnfoldTensor", unfolded_axis},
      {"com.microsoft::CropAndResize", cropped_boxes},
  };
}

}  // namespace tenon::check
