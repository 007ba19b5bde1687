#include "graph/rewrites/shape_facts.hpp"

#include <algorithm>

namespace tenon::rewrites {
namespace {

constexpr size_t kLongestList = 32;

Dims dims_from(std::span<const int64_t> numbers) {
  Dims dims;
  for (const int64_t number : numbers) dims.push_back({number});
  return dims;
}

}  // namespace

Facts& ShapeFacts::entry(ValueId id) {
  const size_t index = id == kNone ? 0 : static_cast<size_t>(id) + 1;  // kNone has the first
  if (facts_.size() <= index) facts_.resize(index + 1);
  return facts_[index];
}

const Facts& ShapeFacts::of(ValueId id) {
  Facts& facts = entry(id);
  if (id == kNone || facts.shape || !graph_.value(id).constant) return facts;
  const Constant& constant = *graph_.value(id).constant;
  facts.shape = dims_from(constant.shape);
  if (constant.dtype == DType::Int64 && constant.shape.size() <= 1 &&
      constant.elements<int64_t>().size() <= kLongestList) {
    facts.contents = dims_from(constant.elements<int64_t>());
  }
  return facts;
}

std::optional<Shape> ShapeFacts::shape(ValueId id) {
  const std::optional<Dims>& dims = of(id).shape;
  if (!dims) return std::nullopt;
  Shape shape;
  for (const Dim& dim : *dims) shape.push_back(dim.is_number() ? dim.factor : kUnknownDim);
  return shape;
}

void ShapeFacts::assume_declared_inputs() {
  for (const ValueId id : graph_.inputs) {
    if (!graph_.value(id).shape) continue;
    Dims& dims = entry(id).shape.emplace();
    for (const int64_t size : *graph_.value(id).shape) {
      dims.push_back(size < 0 ? symbols_.fresh() : Dim{size});
    }
  }
}

void ShapeFacts::learn(const Node& node) {
  if (!node.domain.empty()) return;
  std::vector<Facts> derived = derive_facts({*this, symbols_, node});
  for (size_t i = 0; i < derived.size(); ++i) {
    Facts& facts = derived[i];
    if (node.output(i) == kNone || !facts.shape || facts.shape->size() > kLongestList) continue;
    if (std::ranges::any_of(*facts.shape, [](const Dim& dim) { return dim.factor < 0; })) continue;
    if (facts.contents) {
      const Dims& shape = *facts.shape;
      const int64_t length = std::ssize(*facts.contents);
      const bool fits = shape.empty() ? length == 1 : shape.size() == 1 && shape[0].is(length);
      if (!fits || facts.contents->size() > kLongestList) facts.contents.reset();
    }
    entry(node.outputs[i]) = std::move(facts);
  }
}

std::optional<std::vector<int64_t>> FactQuery::numbers(size_t index) const {
  const std::optional<Dims>& contents = input(index).contents;
  if (!contents || !std::ranges::all_of(*contents, &Dim::is_number)) return std::nullopt;
  std::vector<int64_t> list;
  for (const Dim& dim : *contents) list.push_back(dim.factor);
  return list;
}

}  // namespace tenon::rewrites
