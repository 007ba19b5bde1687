#include "lowering/weight.hpp"

#include <cmath>
#include <cstring>

namespace tenon::vulkan {
namespace {

/// What each kind of key starts with, so that no key is the start of another.
enum KeyTag : int64_t { kConstantKey, kTableKey, kFoldedKey, kAbsentKey };

/// Writes the view's elements in order, from `axis` in. Returns the end of what it wrote.
float* gather(const float* from, const View& view, size_t axis, float* to) {
  const int64_t count = view.dims[axis];
  const int64_t stride = view.strides[axis];
  if (axis + 1 < view.rank()) {
    for (int64_t i = 0; i < count; ++i) to = gather(from + (i * stride), view, axis + 1, to);
    return to;
  }
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  return to + count;
}

std::vector<float> numbers_in(const Weight& weight) {
  if (weight.derive) return weight.derive();
  std::vector<float> numbers(weight.elements);
  decode(weight.data, weight.format, numbers.size(), numbers.data());
  return numbers;
}

float fold(int operation, float a, float b, float c) {
  switch (operation) {
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kDiv:
      return a / b;
    case kDequantize:
      return (a - c) * b;
    default:
      return a;
  }
}

}  // namespace

void Weight::store(Format stored, void* to) const {
  if (!derive && stored == format) {
    std::memcpy(to, data, divide_up<size_t>(elements * bits_of(format), 8));
  } else {
    encode(numbers_in(*this).data(), elements, stored, to);
  }
}

std::vector<float> WeightPart::read() const {
  if (is_compact(view) && view.size() == weight->elements) return numbers_in(*weight);
  const bool is_ready = !weight->derive && weight->format == kFloat32;
  const std::vector<float> all = is_ready ? std::vector<float>() : numbers_in(*weight);
  const float* first =
      (is_ready ? static_cast<const float*>(weight->data) : all.data()) + view.place.offset;
  if (view.rank() == 0) return {*first};
  std::vector<float> picked(view.size());
  gather(first, view, 0, picked.data());
  return picked;
}

void WeightPart::append_key(Dims& key) const {
  key.insert(key.end(), weight->key.begin(), weight->key.end());
  key.insert(key.end(), {view.place.offset, static_cast<int64_t>(view.rank())});
  key.insert(key.end(), view.dims.begin(), view.dims.end());
  key.insert(key.end(), view.strides.begin(), view.strides.end());
}

WeightPtr constant_weight(Value value) {
  return std::make_shared<Weight>(Weight{{kConstantKey, static_cast<int64_t>(value.constant_id())},
                                         static_cast<int64_t>(value.size()),
                                         value.data(),
                                         format_of(value.dtype())});
}

WeightPtr table_weight(std::vector<float> numbers) {
  const auto count = static_cast<int64_t>(numbers.size());
  Weight table = {{kTableKey, count}, count};
  table.key.resize(2 + divide_up<size_t>(numbers.size(), 2));
  std::memcpy(&table.key[2], numbers.data(), numbers.size() * sizeof(float));
  table.derive = [numbers = std::move(numbers)] { return numbers; };
  return std::make_shared<Weight>(std::move(table));
}

bool can_fold(int operation) {
  return operation == kCopy || operation == kAdd || operation == kSub || operation == kMul ||
         operation == kDiv || operation == kDequantize;
}

WeightPtr folded_weight(int operation, bool takes_root, std::array<WeightPart, 3> parts) {
  Weight folded = {{kFoldedKey, operation, takes_root ? 1 : 0}, parts[0].view.size()};
  for (const WeightPart& part : parts) {
    part.weight ? part.append_key(folded.key) : folded.key.push_back(kAbsentKey);
  }
  folded.derive = [operation, takes_root, parts = std::move(parts)] {
    std::vector<float> a = parts[0].read();
    if (operation == kCopy && !takes_root) return a;
    const auto read = [&](const WeightPart& part) {
      return part.weight ? part.read() : std::vector<float>(a.size());
    };
    const std::vector<float> b = read(parts[1]);
    const std::vector<float> c = read(parts[2]);
    for (size_t i = 0; i < a.size(); ++i) {
      const float value = fold(operation, a[i], b[i], c[i]);
      a[i] = takes_root ? std::sqrt(value) : value;
    }
    return a;
  };
  return std::make_shared<Weight>(std::move(folded));
}

}  // namespace tenon::vulkan
