// What a shape rule works with. Every check throws, and infer() adds the node's name.
#pragma once

#include "base/error.hpp"
#include "graph/ops/table.hpp"

namespace tenon::ops {

using Ints = std::vector<int64_t>;
using Dims = std::span<const int64_t>;

inline constexpr int64_t kMaxRank = 32;

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... args) {
  raise(ErrorCode::InvalidModel, pattern, std::forward<Args>(args)...);
}

/// "[2, -1]": unlike shape_text(), for numbers that are not yet dimensions.
std::string list_text(Dims values);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
int64_t product(Dims dims);
/// For `a` >= 0 and `b` > 0.
inline int64_t ceil_div(int64_t a, int64_t b) { return (a / b) + (a % b == 0 ? 0 : 1); }
Shape joined(Dims front, Dims back);
/// first, first + 1, ..., end - 1.
Ints counting(int64_t first, int64_t end);

/// NumPy's rule.
Shape broadcast(Dims a, Dims b);
bool broadcasts_to(Dims from, Dims to);

/// An axis in [-rank, rank), as one in [0, rank).
int64_t resolve_axis(int64_t axis, int64_t rank);
/// The same for a list, in which no axis may stand twice.
Ints resolve_axes(Dims axes, int64_t rank);

bool is_float(DType dtype);

class Inference {
 public:
  Inference(Graph& graph, Node& node, const Operator& op) : graph_(graph), node_(node), op_(op) {}

  Node& node() { return node_; }
  const Node& node() const { return node_; }

  size_t input_count() const { return node_.inputs.size(); }
  bool has(size_t input) const { return node_.input(input) != kNone; }
  DType dtype(size_t input) const { return value(input).dtype; }
  const Shape& shape(size_t input) const { return *value(input).shape; }
  int64_t rank(size_t input) const { return std::ssize(shape(input)); }
  int64_t count(size_t input) const { return product(shape(input)); }
  /// `input 1 (W)`.
  std::string name(size_t input) const;

  /// The contents of a shape input: a list, empty if it is omitted, or a single element.
  Ints ints(size_t input) const;
  std::vector<double> numbers(size_t input) const;
  int64_t one_int(size_t input) const;
  double one_number(size_t input) const;

  /// These pass an omitted input.
  void expect_rank(size_t input, int64_t expected) const;
  void expect_min_rank(size_t input, int64_t least) const;
  void expect_shape(size_t input, const Shape& expected) const;
  void expect_broadcast(size_t input, const Shape& target) const;
  void expect_one_element(size_t input) const;
  /// The same, but an empty tensor counts as omitted, which is how some exporters write that.
  void expect_optional_element(size_t input);
  /// A scale or zero point: one element, or a list with one for each channel.
  void expect_one_or_each(size_t input, int64_t channels) const;
  /// An empty input can fill only an empty output.
  void expect_something_to_sample(size_t input, const Shape& result) const;
  /// Takes an optional input off the node.
  void omit(size_t input);

  /// Makes the attribute non-negative, and returns it.
  int64_t axis(int64_t rank_of_data, std::string_view attribute = "axis");
  /// The same for "axes", which is set to all of them if it is absent.
  Ints axes(int64_t rank_of_data);
  /// An int attribute that must be there and at least 1.
  int64_t positive(std::string_view attribute) const;
  /// An attribute that holds a DType's number.
  DType type_attribute(std::string_view attribute) const;
  /// Sets an attribute and keeps its place among the others.
  void set(Attribute attribute);

  /// These pass an omitted output. The type is by default the first input's.
  void output(size_t index, Shape dims) { output(index, std::move(dims), dtype(0)); }
  void output(size_t index, Shape dims, DType type);
  /// For an output with kUnknownDim where the data decides.
  void data_dependent_output(size_t index, Shape dims, DType type);
  void per_shape_output(ConstantPtr constant);

 private:
  const Value& value(size_t input) const { return graph_.value(node_.inputs[input]); }
  const Constant& constant(size_t input) const;

  Graph& graph_;
  Node& node_;
  const Operator& op_;
};

/// Rules that several families share.
void like_input(Inference& op);
void infer_gemm(Inference& op);
/// Of input 0 times input `b`, after `transA` and `transB`.
Shape gemm_shape(Inference& op, size_t b);
/// Of a recurrent layer's W and R: ONNX's is [directions, gates * hidden, width].
enum class WeightOrder { GatesFirst, GatesLast };
void infer_lstm(Inference& op, WeightOrder order);
Shape matmul_shape(const Shape& a, const Shape& b);
/// The output of a convolution of input 0, whose shape with its channels first is `x`. Resolves the
/// window's attributes.
Shape convolution_shape(Inference& op, const Shape& x, size_t weights);
/// The same for weights of shape `w`, whose rank the caller has checked.
Shape convolution_shape(Inference& op, const Shape& x, const Shape& w);
/// The output of a pool over data of this shape. Resolves the window's attributes.
Shape pool_shape(Inference& op, const Shape& x);
/// The size of each of the heads that an input's last axis packs.
int64_t head_size(const Inference& op, size_t input, int64_t heads);
float default_attention_scale(int64_t size);

inline constexpr std::string_view kConvAttributes =
    "kernel_shape:ints strides:ints dilations:ints pads:ints "
    "auto_pad:string=NOTSET|SAME_UPPER|SAME_LOWER|VALID group:int=1 ";
inline constexpr std::string_view kRecurrentAttributes =
    "hidden_size:int direction:string=forward|reverse|bidirectional activations:strings "
    "activation_alpha:floats activation_beta:floats clip:float ";

}  // namespace tenon::ops
