#include "base/answers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/elements.hpp"
#include "base/shape.hpp"
#include "base/text.hpp"

namespace tenon {
namespace {

// A stated tolerance replaces 1e-4, but cannot ask for more than the type holds.
double default_share(DType dtype, bool is_stated) {
  constexpr double kSameAnswer = 1e-4;
  if (!is_floating(dtype) || dtype_bits(dtype) < 16) return 0;
  return std::max(is_stated ? 0 : kSameAnswer, 4 * epsilon_of(dtype));
}

// Both rules, as an absolute and a relative allowance.
Tolerance allowance_for(const Tensor& expected, const Tolerance& tolerance) {
  const DType dtype = expected.dtype();
  if (!tolerance.share) {
    if (!is_floating(dtype)) return {0, 0};
    const double least = dtype == DType::BFloat16 ? 2 * epsilon_of(dtype) : 0;  // as ONNX's runner
    return {std::max(tolerance.relative, least), tolerance.absolute};
  }
  double largest = 0;
  for (size_t i = 0, count = expected.size(); i < count; ++i) {
    const double value = element_at(expected, i);
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return {0, largest * std::max(*tolerance.share, default_share(dtype, *tolerance.share > 0))};
}

// Infinite where a NaN or an infinity is not in the other too.
double distance_at(const Tensor& actual, const Tensor& expected, size_t index) {
  const double got = element_at(actual, index);
  const double wanted = element_at(expected, index);
  if (got == wanted) {
    // Large 64-bit integers can differ and still be the same double.
    const bool may_hide = std::abs(got) >= 0x1p53 && !is_floating(actual.dtype());
    return may_hide && element_text(actual, index) != element_text(expected, index) ? 1 : 0;
  }
  if (std::isnan(got) && std::isnan(wanted)) return 0;
  return std::isfinite(got) && std::isfinite(wanted) ? std::abs(got - wanted) : HUGE_VAL;
}

std::string index_text(size_t flat, Shape shape) {
  for (auto dim = shape.rbegin(); dim != shape.rend(); ++dim) {
    const auto extent = static_cast<size_t>(*dim);
    *dim = static_cast<int64_t>(flat % extent);
    flat /= extent;
  }
  return shape_text(shape);
}

std::optional<std::string> departure_of_strings(const Tensor& actual, const Tensor& expected) {
  const auto got = actual.elements<StringElement>();
  const auto wanted = expected.elements<StringElement>();
  const auto first =
      std::ranges::mismatch(got, wanted, {}, &StringElement::view, &StringElement::view);
  if (first.in1 == got.end()) return {};
  const auto index = static_cast<size_t>(first.in1 - got.begin());
  return formatted("the string at {} is {} and should be {}", index_text(index, expected.shape()),
                   element_text(actual, index), element_text(expected, index));
}

// Files and runs list a map's entries in any order.
Tensor in_order_of_keys(const Tensor& map, const Tensor& part) {
  std::vector<std::pair<std::string, size_t>> order(part.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = {element_text(map.keys(), i), i};
  std::ranges::sort(order);
  Tensor sorted = Tensor::allocate(part.dtype(), part.shape()).get();
  const size_t width = byte_size(part.dtype(), {}).get();
  for (size_t i = 0; i < order.size(); ++i) {
    std::memcpy(static_cast<char*>(sorted.data()) + (i * width),
                static_cast<const char*>(part.data()) + (order[i].second * width), width);
  }
  return sorted;
}

std::optional<std::string> departure_of_containers(const Tensor& actual, const Tensor& expected,
                                                   const Tolerance& tolerance) {
  if (expected.dtype() == DType::Map) {
    for (const auto part : {&Tensor::keys, &Tensor::values}) {
      const auto how = departure(in_order_of_keys(actual, (actual.*part)()),
                                 in_order_of_keys(expected, (expected.*part)()), tolerance);
      if (how) return (part == &Tensor::keys ? "its keys: " : "its values: ") + *how;
    }
  }
  if (actual.items().size() != expected.items().size()) {
    return formatted("it has {}, and should have {}", counted(actual.items().size(), "item"),
                     expected.items().size());
  }
  for (size_t i = 0; i < expected.items().size(); ++i) {
    const auto how = departure(actual.items()[i], expected.items()[i], tolerance);
    if (how) return formatted("item {}: {}", i, *how);
  }
  return {};
}

}  // namespace

std::string type_and_shape(const Tensor& tensor) {
  if (tensor.dtype() == DType::EmptyOptional) return "none";
  if (tensor.dtype() == DType::Map) return "map of " + counted(tensor.keys().size(), "key");
  if (tensor.dtype() == DType::Sequence) {
    const bool holds_maps = tensor.item_dtype() == DType::Map;
    return "sequence of " + counted(tensor.items().size(), holds_maps ? "map" : "tensor");
  }
  return formatted("{} {}", dtype_name(tensor.dtype()), shape_text(tensor.shape()));
}

std::optional<std::string> departure(const Tensor& actual, const Tensor& expected,
                                     const Tolerance& tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return formatted("it is {}, and {} was expected", type_and_shape(actual),
                     type_and_shape(expected));
  }
  if (is_container(expected.dtype())) return departure_of_containers(actual, expected, tolerance);
  if (expected.dtype() == DType::String) return departure_of_strings(actual, expected);
  const size_t count = expected.size();
  if (count == 0 || std::memcmp(actual.data(), expected.data(), actual.byte_size()) == 0) return {};
  const Tolerance allowed = allowance_for(expected, tolerance);
  size_t wrong = 0;
  size_t worst = 0;
  double worst_distance = 0;
  for (size_t i = 0; i < count; ++i) {
    const double distance = distance_at(actual, expected, i);
    if (distance == 0) continue;
    const double limit = allowed.absolute + (allowed.relative * std::abs(element_at(expected, i)));
    if (std::isfinite(distance) && distance <= limit) continue;
    ++wrong;
    if (distance > worst_distance) {
      worst = i;
      worst_distance = distance;
    }
  }
  if (wrong == 0) return {};
  return formatted("{} of {} out of tolerance; the worst, at {}, is {} and should be {}", wrong,
                   counted(count, "element"), index_text(worst, expected.shape()),
                   element_text(actual, worst), element_text(expected, worst));
}

}  // namespace tenon
