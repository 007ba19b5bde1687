// Elementwise operators, reductions, products and quantisation. Ranges keep each operator where its
// result is defined.
#include "base/elements.hpp"
#include "tools/check/sketch.hpp"

namespace tenon::check {
namespace {

constexpr Range kPositive = {0.25, 4};
constexpr Range kDivisor = {1, 5};
constexpr Range kAnyByte = {-128, 255};
constexpr Range kStep = {0.01, 0.05};

// Halves, which are ties when rounded or compared.
Range with_ties(Sketch& s) { return s.chance(0.4) ? Range{-3, 3, 0.5} : Range{}; }

// Where a plain exp() overflows. A few such elements might all give nearly 0, and leave no
// magnitude to measure an error against.
Range with_large(Sketch& s) {
  return element_count(s.hint()).get() >= 32 && s.chance(0.3) ? Range{-100, 100, 1} : Range{};
}

void comparison(Sketch& s) {
  const Range range = with_ties(s);
  elementwise_recipe(s, 2, range, range);
}

void division(Sketch& s) {
  const bool is_negative = s.has_signed_type() && s.chance(0.3);
  elementwise_recipe(s, 2, {-20, 20}, is_negative ? Range{-5, -1} : kDivisor);
}

// A negative base has whole powers, which exp() and log() do not give.
void power(Sketch& s) {
  if (s.chance(0.3)) return elementwise_recipe(s, 2, {}, {1, 3, 1});
  elementwise_recipe(s, 2, kPositive, {0, 3});
}

void variadic(Sketch& s) {
  const bool is_listed = s.listed_inputs() > 0 && s.chance(0.8);
  elementwise_recipe(s, is_listed ? s.listed_inputs() : s.one_of<size_t>({1, 2, 2, 3}));
}

void clip(Sketch& s) {
  s.input(0, s.shape());
  s.optional(1, {}, s.chance(0.1) ? Range{2.5, 3} : Range{-2, 0});  // the maximum wins
  s.optional(2, {}, {0.5, 2});
}

void cast(Sketch& s) {
  using enum DType;
  const DType to = s.one_of({Float32, Float32, Float16, Float64, Int64, Int32, Int8, UInt8, Bool});
  s.set("to", static_cast<int64_t>(to));
  s.input(0, s.shape(), {to == UInt8 ? 0.0 : -9.0, 9});
}

void bit_cast(Sketch& s) {
  using enum DType;
  s.input(0, s.shape());
  const size_t bits = dtype_bits(s.dtype(0));
  for (const DType to : {Int8, UInt16, Int32, Int64}) {
    if (dtype_bits(to) == bits) s.set("to", static_cast<int64_t>(to));
  }
}

void reduce(Sketch& s) {
  const Range range = s.is("ReduceProd") ? Range{0.5, 1.5} : Range{};
  const Shape x = s.input(0, s.shape(), s.is("ReduceLogSum") ? kPositive : range);
  if (s.chance(0.3) && !x.empty()) return s.list(1, {-1});
  if (!s.wants(1) && s.chance(0.5)) return;
  std::vector<int64_t> axes = s.some_axes(x.size());
  for (int64_t& axis : axes) axis -= s.chance(0.2) ? std::ssize(x) : 0;
  s.list(1, axes);
}

void along_an_axis(Sketch& s) {
  Range range;
  if (s.is("Softmax") || s.is("LogSoftmax")) {
    // In the second, exp() gives 0 for every element.
    range = s.chance(0.15) ? Range{-125, -120, 0.5} : with_large(s);
  }
  if (s.is("ArgMax") || s.is("ArgMin") || s.is("Hardmax")) range = with_ties(s);
  s.axis(s.input(0, s.shape(1), range));
}

void top_k(Sketch& s) {
  const Shape x = s.input(0, s.shape(1));
  s.list(1, {s.between(1, x[s.axis(x)])});
  s.set("sorted", 1);  // or any order would be right
}

void cumulative(Sketch& s) {
  const Shape x = s.input(0, s.shape(1), s.is("CumProd") ? Range{0.5, 1.5} : Range{});
  s.literal(1, {}, {static_cast<double>(s.between(-std::ssize(x), std::ssize(x) - 1))});
}

void loss(Sketch& s) {
  Shape x = s.input(0, s.shape(2, 4));
  const int64_t classes = x.at(1);
  x.erase(x.begin() + 1);
  s.input(1, x, {0, static_cast<double>(classes - 1)});
  s.optional(2, {classes}, kPositive);
}

int64_t inner_size(Sketch& s) { return s.one_of<int64_t>({1, 2, 3, 8, 16, 37, 64, 133, 300}); }

// Returns the second factor's shape.
Shape factors(Sketch& s, size_t second, Range range) {
  Shape a = s.shape(s.chance(0.1) ? 1 : 2, 4);
  const int64_t columns = std::exchange(a.back(), inner_size(s));
  a = s.input(0, a, range);
  const int64_t depth = a.at(a.size() - 1);
  Shape b = a.size() > 2 && s.chance(0.7) ? Shape(a.begin(), a.end() - 2) : Shape();
  // Either factor's batch may be broadcast, axis by axis.
  if (s.chance(0.4)) {
    for (int64_t& dim : b) dim = s.chance(0.5) ? dim : (dim == 1 ? s.between(2, 3) : 1);
    if (s.chance(0.3) && !b.empty()) b.erase(b.begin());
    if (s.chance(0.3) && b.size() + 2 == a.size()) b.insert(b.begin(), 2);
  }
  b.insert(b.end(), {depth, columns});
  return s.input(second, s.chance(0.05) ? Shape{depth} : b, range);
}

void gemm(Sketch& s) {
  const Shape y = s.shape(2, 2);
  const bool flips_a = s.chance(0.15);
  const bool flips_b = s.chance(0.5);
  s.set("transA", flips_a ? 1 : 0);
  s.set("transB", flips_b ? 1 : 0);
  const Shape a = s.input(0, flips_a ? Shape{inner_size(s), y[0]} : Shape{y[0], inner_size(s)});
  const int64_t depth = a.at(flips_a ? 0 : 1);
  s.input(1, flips_b ? Shape{y[1], depth} : Shape{depth, y[1]});
  s.optional(2, s.chance(0.6) ? Shape{y[1]} : s.broadcast_to(y));
}

void einsum(Sketch& s) {
  const std::string equation =
      s.one_of<const char*>({"ij,jk->ik", "bij,bjk->bik", "bhid,bhjd->bhij", "ij->ji", "ii->i",
                             "ij,ij->", "i,j->ij", "bthd,hdc->bct", "ij,jk,kl->il"});
  s.set(string_attribute("equation", equation));
  Shape sizes(26);
  for (int64_t& size : sizes) size = s.between(1, 6);
  Shape operand;
  size_t index = 0;
  for (const char letter : equation.substr(0, equation.find('>'))) {
    if (letter >= 'a') operand.push_back(sizes[letter - 'a']);
    if (letter < 'a') s.input(index++, std::exchange(operand, {}));
  }
}

void determinant(Sketch& s) {
  const int64_t size = s.between(1, 4);
  s.input(0, {s.between(1, 3), size, size});
}

// For the whole tensor, or for each place or each block along one axis.
void quantisation(Sketch& s) {
  const bool quantises = s.is("QuantizeLinear");
  // These reach both limits of a byte, and fall halfway between two codes.
  const bool has_ties = quantises && !s.is_computed(0) && s.chance(0.3);
  Range real = has_ties ? Range{-80, 80, 0.125} : Range{};
  if (has_ties && s.wanted_dtype() == DType::Float32 && s.chance(0.3)) {
    real = {-1e10, 1e10, 1};  // past int32
  }
  const Shape x = s.input(0, s.shape(), quantises ? real : kAnyByte);
  Shape parameters;
  if (!x.empty() && s.chance(0.35)) {
    const size_t axis = s.axis(x);
    parameters = {x[axis]};
    if (s.chance(0.2)) {
      const auto block = s.one_of<int64_t>({2, 3, 16});
      s.set("block_size", block);
      parameters = x;
      parameters[axis] = (x[axis] + block - 1) / block;
    }
  }
  s.input(1, parameters, quantises ? (has_ties ? Range{0.25, 0.25} : Range{0.03, 0.5}) : kStep);
  if (s.wants(2)) {
    s.input(2, parameters, s.dtype(0) == DType::Int32 ? Range{0, 0} : s.zero_points());
  } else if (quantises && s.chance(0.3)) {
    s.set("output_dtype", static_cast<int64_t>(DType::Int8));
  }
}

void integer_product(Sketch& s) {
  const Shape b = factors(s, 1, kAnyByte);
  s.optional(2, {}, s.zero_points());
  s.optional(3, b.size() == 2 && s.chance(0.3) ? Shape{b[1]} : Shape(), s.zero_points());
}

void quantised_product(Sketch& s) {
  const Shape b = factors(s, 3, kAnyByte);
  for (const size_t scale : {1, 4, 6}) {
    const Shape shape = scale == 4 && b.size() == 2 && s.chance(0.3) ? Shape{b[1]} : Shape();
    s.input(scale, shape, scale == 6 ? Range{0.3, 1} : kStep);
    s.input(scale + 1, shape, s.zero_points());
  }
}

void scaled_product(Sketch& s) {
  const bool dynamic = s.is("DynamicQuantizeMatMul");
  const Shape a = s.input(0, s.shape(2, 4), dynamic ? Range{} : kAnyByte);
  const Shape b = s.input(1, {a.at(a.size() - 1), inner_size(s)}, kAnyByte);
  const Shape columns = {b.at(b.size() - 1)};
  const Shape parameters = s.chance(0.5) ? columns : Shape();
  if (!dynamic) s.input(2, {}, kStep);
  s.input(dynamic ? 2 : 3, parameters, kStep);
  s.optional(dynamic ? 3 : 5, parameters, {-9, 9});
  s.optional(dynamic ? 4 : 6, columns);
}

// Out of training, where it draws nothing.
void idle_dropout(Sketch& s) {
  s.input(0, s.shape());
  if (s.wants(2)) s.literal(2, {}, {0});
}

void bias_activation(Sketch& s) {
  const Shape x = s.input(0, s.shape(1));
  if (s.is("BiasGelu") || s.wants(1)) s.input(1, {x.at(x.size() - 1)});
}

}  // namespace

std::vector<RecipeRow> arithmetic_recipes() {
  return {
      {"Log Sqrt Reciprocal", [](Sketch& s) { elementwise_recipe(s, 1, kPositive); }},
      {"Acos Asin Atanh Tan", [](Sketch& s) { elementwise_recipe(s, 1, {-0.95, 0.95}); }},
      {"Acosh", [](Sketch& s) { elementwise_recipe(s, 1, {1.1, 5}); }},
      {"Div Mod", division},
      {"Pow", power},
      {"BitShift", [](Sketch& s) { elementwise_recipe(s, 2, {0, 15}, {0, 3}); }},
      {"Ceil Floor Round Sign", [](Sketch& s) { elementwise_recipe(s, 1, with_ties(s)); }},
      {"Celu Elu Erf Gelu HardSigmoid HardSwish Mish Selu Sigmoid Softplus Swish Tanh "
       "ThresholdedRelu",
       [](Sketch& s) { elementwise_recipe(s, 1, with_large(s)); }},
      {"Equal Greater GreaterOrEqual Less LessOrEqual", comparison},
      {"Max Min Mean Sum", variadic},
      {"Clip", clip},
      {"Dropout", idle_dropout},
      {"Cast", cast},
      {"BitCast", bit_cast},
      {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
       "ReduceSum ReduceSumSquare",
       reduce},
      {"ArgMax ArgMin Hardmax LogSoftmax Softmax LpNormalization", along_an_axis},
      {"TopK", top_k},
      {"CumProd CumSum", cumulative},
      {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", loss},
      {"MatMul com.microsoft::FusedMatMul com.microsoft::TransposeMatMul",
       [](Sketch& s) { factors(s, 1, {}); }},
      {"Gemm com.microsoft::FusedGemm", gemm},
      {"Einsum", einsum},
      {"Det", determinant},
      {"QuantizeLinear DequantizeLinear", quantisation},
      {"MatMulInteger", integer_product},
      {"QLinearMatMul", quantised_product},
      {"com.microsoft::DynamicQuantizeMatMul com.microsoft::MatMulIntegerToFloat", scaled_product},
      {"com.microsoft::BiasGelu com.microsoft::FastGelu", bias_activation},
  };
}

}  // namespace tenon::check
