#include "graph/ops/inference.hpp"

#include <algorithm>

#include "graph/literals.hpp"

namespace tenon::ops {

std::string list_text(Dims values) {
  std::vector<std::string> texts;
  for (const int64_t value : values) {
    if (std::ssize(texts) > 2 * kMaxRank) {
      texts.emplace_back("...");
      break;
    }
    texts.push_back(std::to_string(value));
  }
  return formatted("[{}]", join(texts));
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("a size overflows: {} + {}", a, b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail("a size overflows: {} * {}", a, b);
  return result;
}

int64_t product(Dims dims) {
  int64_t result = 1;
  for (const int64_t dim : dims) result = checked_mul(result, dim);
  return result;
}

Shape joined(Dims front, Dims back) {
  Shape dims(front.begin(), front.end());
  dims.insert(dims.end(), back.begin(), back.end());
  return dims;
}

Ints counting(int64_t first, int64_t end) {
  Ints numbers;
  for (int64_t number = first; number < end; ++number) numbers.push_back(number);
  return numbers;
}

Shape broadcast(Dims a, Dims b) {
  const Dims longer = a.size() >= b.size() ? a : b;
  const Dims shorter = a.size() >= b.size() ? b : a;
  Shape result(longer.begin(), longer.end());
  size_t axis = longer.size() - shorter.size();
  for (const int64_t dim : shorter) {
    if (result[axis] == 1) {
      result[axis] = dim;
    } else if (dim != 1 && dim != result[axis]) {
      fail("shapes {} and {} do not broadcast", list_text(a), list_text(b));
    }
    ++axis;
  }
  return result;
}

bool broadcasts_to(Dims from, Dims to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](int64_t dim, int64_t target) { return dim == 1 || dim == target; });
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints resolve_axes(Dims axes, int64_t rank) {
  if (rank > kMaxRank) fail("rank {} is over the limit of {}", rank, kMaxRank);
  Ints resolved;
  for (const int64_t given : axes) {
    const int64_t axis = resolve_axis(given, rank);
    if (std::ranges::count(resolved, axis) != 0) {
      fail("axis {} stands twice in {}", axis, list_text(axes));
    }
    resolved.push_back(axis);
  }
  return resolved;
}

bool is_float(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::Float64 || dtype == DType::Float16 ||
         dtype == DType::BFloat16;
}

std::string Inference::name(size_t input) const {
  return formatted("input {} ({})", input, op_.input(input).name);
}

const Constant& Inference::constant(size_t input) const {
  if (!value(input).constant) {
    raise(ErrorCode::Failed, "{} decides a shape, but its contents are not known", name(input));
  }
  if (rank(input) > 1)
    fail("{} has shape {}; expected a list", name(input), shape_text(shape(input)));
  return *value(input).constant;
}

Ints Inference::ints(size_t input) const {
  return has(input) ? integers_of(constant(input)) : Ints();
}

std::vector<double> Inference::numbers(size_t input) const {
  return has(input) ? numbers_of(constant(input)) : std::vector<double>();
}

int64_t Inference::one_int(size_t input) const {
  expect_one_element(input);
  return ints(input).at(0);
}

double Inference::one_number(size_t input) const {
  expect_one_element(input);
  return numbers(input).at(0);
}

void Inference::expect_rank(size_t input, int64_t expected) const {
  if (!has(input) || rank(input) == expected) return;
  fail("{} has shape {}; expected rank {}", name(input), shape_text(shape(input)), expected);
}

void Inference::expect_min_rank(size_t input, int64_t least) const {
  if (!has(input) || rank(input) >= least) return;
  fail("{} has shape {}; expected rank {} or more", name(input), shape_text(shape(input)), least);
}

void Inference::expect_shape(size_t input, const Shape& expected) const {
  if (!has(input) || shape(input) == expected) return;
  fail("{} has shape {}; expected {}", name(input), shape_text(shape(input)), list_text(expected));
}

void Inference::expect_broadcast(size_t input, const Shape& target) const {
  if (!has(input) || broadcasts_to(shape(input), target)) return;
  fail("{} has shape {}, which does not broadcast to {}", name(input), shape_text(shape(input)),
       shape_text(target));
}

void Inference::expect_one_element(size_t input) const {
  if (!has(input) || count(input) == 1) return;
  fail("{} has shape {}; expected one element", name(input), shape_text(shape(input)));
}

void Inference::expect_optional_element(size_t input) {
  if (has(input) && count(input) == 0) omit(input);
  expect_one_element(input);
}

void Inference::expect_one_or_each(size_t input, int64_t channels) const {
  if (has(input) && count(input) != 1) expect_shape(input, {channels});
}

void Inference::expect_something_to_sample(size_t input, const Shape& result) const {
  if (count(input) != 0 || std::ranges::count(result, 0) != 0) return;
  fail("{} is empty, so it cannot fill an output of shape {}", name(input), list_text(result));
}

void Inference::omit(size_t input) {
  if (has(input)) node_.inputs[input] = kNone;
  while (!node_.inputs.empty() && node_.inputs.back() == kNone) node_.inputs.pop_back();
}

int64_t Inference::axis(int64_t rank_of_data, std::string_view attribute) {
  const int64_t given = node_.get_int(attribute);
  const int64_t resolved = resolve_axis(given, rank_of_data);
  if (resolved != given) set(int_attribute(std::string(attribute), resolved));
  return resolved;
}

Ints Inference::axes(int64_t rank_of_data) {
  const Dims given = node_.get_ints("axes");
  Ints resolved = given.empty() ? counting(0, rank_of_data) : resolve_axes(given, rank_of_data);
  set(ints_attribute("axes", resolved));
  return resolved;
}

int64_t Inference::positive(std::string_view attribute) const {
  if (node_.find(attribute) == nullptr) fail("attribute \"{}\" is missing", attribute);
  const int64_t given = node_.get_int(attribute);
  if (given < 1) fail("attribute \"{}\" is {}; expected 1 or more", attribute, given);
  return given;
}

DType Inference::type_attribute(std::string_view attribute) const {
  const int64_t number = node_.get_int(attribute);
  const auto type = static_cast<DType>(number);
  if (static_cast<int64_t>(type) != number || dtype_bits(type) == 0) {
    raise(ErrorCode::Unsupported, "attribute \"{}\" names element type {}, which is not supported",
          attribute, number);
  }
  return type;
}

void Inference::set(Attribute attribute) {
  const auto held = std::ranges::find(node_.attributes, attribute.name, &Attribute::name);
  if (held == node_.attributes.end()) {
    node_.attributes.push_back(std::move(attribute));
  } else {
    *held = std::move(attribute);
  }
}

void Inference::output(size_t index, Shape dims, DType type) {
  if (std::ssize(dims) > kMaxRank) {
    fail("output {} would have rank {}, over the limit of {}", index, dims.size(), kMaxRank);
  }
  if (!element_count(dims)) {
    const bool negative = std::ranges::min(dims) < 0;
    fail("output {} would have shape {}, which has {}", index, list_text(dims),
         negative ? "a negative dimension" : "too many elements");
  }
  data_dependent_output(index, std::move(dims), type);
}

void Inference::data_dependent_output(size_t index, Shape dims, DType type) {
  if (node_.output(index) == kNone) return;
  Value& result = graph_.value(node_.outputs[index]);
  result.dtype = type;
  result.shape = std::move(dims);
  result.dim_names.clear();
}

void Inference::per_shape_output(ConstantPtr constant) {
  Value& result = graph_.value(node_.outputs[0]);
  result.set_constant(std::move(constant));
  result.dim_names.clear();
  result.per_shape = true;
}

void like_input(Inference& op) { op.output(0, op.shape(0)); }

}  // namespace tenon::ops
