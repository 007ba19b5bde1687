#include "kernels/key_index.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/string_elements.hpp"

namespace tenon::portable {
namespace {

// Equal for numbers that are equal as keys of this type.
void write_key_codes(DType keys, DType dtype, const void* elements, int64_t count, int64_t* codes) {
  if (!is_floating(keys)) return convert(dtype, elements, DType::Int64, codes, 0, count);
  std::vector<double> reals(count);
  convert(dtype, elements, DType::Float64, reals.data(), 0, count);
  for (int64_t i = 0; i < count; ++i) {
    const double canonical = std::isnan(reals[i]) ? std::nan("") : reals[i] + 0.0;  // -0 becomes 0
    std::memcpy(&codes[i], &canonical, sizeof(canonical));
  }
}

template <class Map, class Key>
int64_t place_in(const Map& places, const Key& key) {
  const auto found = places.find(key);
  return found == places.end() ? -1 : found->second;
}

}  // namespace

ElementList::ElementList(const Node& node, std::initializer_list<const char*> attributes) {
  for (const char* name : attributes) {
    if (const Value tensor = node.get_tensor(name)) {
      if (bit_width(tensor.dtype()) < 8) reject(std::string(name) + " has packed elements");
      assign(tensor.dtype(), tensor.data(), tensor.size());
    } else if (const Shape integers = node.get_ints(name); !integers.empty()) {
      assign(DType::Int64, integers.data(), integers.size());
    } else if (const plugin::Span<float> reals = node.get_floats(name); !reals.empty()) {
      assign(DType::Float32, reals.data(), reals.size());
    } else {
      const std::vector<std::string_view> texts = node.get_strings(name);
      std::vector<TenonString> elements(texts.size());
      std::transform(texts.begin(), texts.end(), elements.begin(), element_of);
      assign(DType::String, elements.data(), elements.size());
    }
    if (size_ > 0) return;
  }
}

ElementList::ElementList(int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  assign(DType::Int64, numbers.data(), numbers.size());
}

void ElementList::assign(DType dtype, const void* elements, size_t count) {
  dtype_ = dtype;
  size_ = static_cast<int64_t>(count);
  const auto* first = static_cast<const char*>(elements);
  bytes_.assign(first, first + (count * element_size(dtype)));
  if (dtype != DType::String) return;
  auto* texts = reinterpret_cast<TenonString*>(bytes_.data());
  for (size_t i = 0; i < count; ++i) characters_ += text_of(texts[i]);
  for (size_t i = 0, at = 0; i < count; at += texts[i++].size)
    texts[i].data = characters_.data() + at;
}

KeyIndex::KeyIndex(const ElementList& keys) : keys_(keys) {
  if (keys.dtype() == DType::String) {
    const auto* texts = static_cast<const TenonString*>(keys.data());
    for (int64_t i = 0; i < keys.size(); ++i) texts_[text_of(texts[i])] = i;
    return;
  }
  codes_.resize(keys.size());
  write_key_codes(keys.dtype(), keys.dtype(), keys.data(), keys.size(), codes_.data());
  for (int64_t i = 0; i < keys.size(); ++i) numbers_[codes_[i]] = i;
}

int64_t* KeyIndex::places_of_input(Call& call) const {
  const Value input = call.in(0);
  const int64_t count = size_of(input);
  auto* places = call.temporary<int64_t>({count});
  if (keys_.size() == 0 || (input.dtype() == DType::String) != (keys_.dtype() == DType::String)) {
    std::fill_n(places, count, -1);
  } else if (input.dtype() == DType::String) {
    const TenonString* texts = read_strings(call, 0);
    for (int64_t i = 0; i < count; ++i) places[i] = place_in(texts_, text_of(texts[i]));
  } else {
    write_key_codes(keys_.dtype(), input.dtype(), call.in_bytes(0), count, places);
    for (int64_t i = 0; i < count; ++i) places[i] = place_in(numbers_, places[i]);
    // A NaN is no whole number, though it converts to 0.
    const double* reals =
        is_floating(input.dtype()) && !is_floating(keys_.dtype()) ? call.read<double>(0) : nullptr;
    for (int64_t i = 0; reals != nullptr && i < count; ++i) {
      if (std::isnan(reals[i])) places[i] = -1;
    }
  }
  return places;
}

int64_t KeyIndex::place_of_key(int64_t index) const {
  if (keys_.dtype() != DType::String) return place_in(numbers_, codes_[index]);
  return place_in(texts_, text_of(static_cast<const TenonString*>(keys_.data())[index]));
}

}  // namespace tenon::portable
