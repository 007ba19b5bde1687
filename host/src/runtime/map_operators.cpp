// ai.onnx.ml's operators of maps.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>
#include <unordered_map>

#include "base/error.hpp"
#include "base/values.hpp"
#include "runtime/container_operators.hpp"

namespace tenon {
namespace {

// The list that one of two attributes gives.
Tensor labels_of(const Node& node, std::string_view strings, std::string_view integers) {
  if (const Attribute* texts = node.find(strings); texts != nullptr && !texts->strings.empty()) {
    return Tensor::strings({std::ssize(texts->strings)}, texts->strings).get();
  }
  const std::span<const int64_t> numbers = node.get_ints(integers);
  if (numbers.empty()) raise(ErrorCode::InvalidModel, "it needs {} or {}", strings, integers);
  return Tensor::copy(DType::Int64, {std::ssize(numbers)}, numbers.data(), numbers.size_bytes())
      .get();
}

void require_map(const Tensor& input, DType keys) {
  if (input.dtype() != DType::Map) {
    raise(ErrorCode::InvalidModel, "its input is {}; expected a map", dtype_name(input.dtype()));
  }
  if (input.keys().dtype() != keys) {
    raise(ErrorCode::InvalidModel, "its map has {} keys; expected {}",
          dtype_name(input.keys().dtype()), dtype_name(keys));
  }
}

// For each of `wanted`, its place in `keys`, or -1.
template <class Key, class Element, class KeyOf>
std::vector<int64_t> places_in(const Tensor& keys, const Tensor& wanted, const KeyOf& key_of) {
  std::unordered_map<Key, int64_t> known;
  int64_t place = 0;
  for (const Element& key : keys.elements<Element>()) known[key_of(key)] = place++;
  std::vector<int64_t> places;
  places.reserve(wanted.size());
  for (const Element& key : wanted.elements<Element>()) {
    const auto found = known.find(key_of(key));
    places.push_back(found == known.end() ? -1 : found->second);
  }
  return places;
}

// A row of the values at these places, with `absent` where a place is -1.
Tensor row_of(const Tensor& values, std::span<const int64_t> places, const void* absent) {
  const size_t width = byte_size(values.dtype(), {}).get();
  std::vector<StringElement> room(places.size());  // as wide and as aligned as any element
  auto* next = reinterpret_cast<char*>(room.data());
  for (const int64_t place : places) {
    const void* element =
        place < 0 ? absent : static_cast<const char*>(values.data()) + (place * width);
    std::memcpy(next, element, width);
    next += width;
  }
  return Tensor::copy(values.dtype(), {1, std::ssize(places)}, room.data(), places.size() * width)
      .get();
}

template <class T>
T number_in(std::string_view text) {
  T number = 0;
  const size_t start = std::min(text.find_first_not_of(" +"), text.size());
  if (std::from_chars(text.data() + start, text.data() + text.size(), number).ec != std::errc()) {
    raise(ErrorCode::InvalidArgument, "{} is not a number that {} holds", in_quotes(text),
          dtype_name(dtype_of<T>));
  }
  return number;
}

template <class T>
Tensor values_as_numbers(const Tensor& values) {
  std::vector<T> numbers;
  numbers.reserve(values.size());
  for (const StringElement& text : values.elements<StringElement>()) {
    numbers.push_back(number_in<T>(text.view()));
  }
  for (const float real : values.elements<float>()) {
    const bool fits = std::is_floating_point_v<T> || (real > -0x1p63F && real < 0x1p63F);
    if (!fits) raise(ErrorCode::InvalidArgument, "{} is not a number that int64 holds", real);
    numbers.push_back(static_cast<T>(real));
  }
  return Tensor::copy(values.shape(), numbers).get();
}

Tensor values_cast_to(const Tensor& values, std::string_view target) {
  if (values.dtype() != DType::Float32 && values.dtype() != DType::String) {
    raise(ErrorCode::InvalidModel, "its map has {} values; expected float32 or string",
          dtype_name(values.dtype()));
  }
  if (target == "TO_FLOAT") return values_as_numbers<float>(values);
  if (target == "TO_INT64") return values_as_numbers<int64_t>(values);
  if (values.dtype() == DType::String) return values;
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const float real : values.elements<float>()) texts.push_back(formatted("{:f}", real));
  return Tensor::strings(values.shape(), texts).get();
}

}  // namespace

Tensor zip_map(const Node& node, std::span<const Tensor> inputs) {
  const Tensor keys = labels_of(node, "classlabels_strings", "classlabels_int64s");
  const Tensor& scores = inputs[0];
  const Shape& shape = scores.shape();
  if (scores.dtype() != DType::Float32 || shape.empty() || shape.size() > 2 ||
      shape.back() != keys.shape()[0]) {
    raise(ErrorCode::InvalidModel, "its input is {} {}; expected float32 rows of {}",
          dtype_name(scores.dtype()), shape_text(shape), counted(keys.size(), "score"));
  }
  const size_t rows = scores.size() / keys.size();
  if (rows > kMaxSequenceLength) {
    raise(ErrorCode::InvalidArgument, "it would make {} maps, and the limit is {}", rows,
          kMaxSequenceLength);
  }
  // All of the maps share the keys, and one copy of the scores.
  const Tensor held = Tensor::copy(DType::Float32, shape, scores.data(), scores.byte_size()).get();
  const float* next = held.elements<float>().data();
  std::vector<Tensor> maps(rows);
  for (Tensor& map : maps) {
    map = Tensor::map(keys, Tensor::view(DType::Float32, keys.shape(), next, held.owner()).get())
              .get();
    next += keys.shape()[0];
  }
  return Tensor::sequence(std::move(maps), DType::Map).get();
}

Tensor vectorize_map(const Node& node, std::span<const Tensor> inputs) {
  const Tensor vocabulary = labels_of(node, "string_vocabulary", "int64_vocabulary");
  const Tensor& map = inputs[0];
  require_map(map, vocabulary.dtype());
  const std::vector<int64_t> places =
      vocabulary.dtype() == DType::Int64
          ? places_in<int64_t, int64_t>(map.keys(), vocabulary, std::identity())
          : places_in<std::string_view, StringElement>(map.keys(), vocabulary,
                                                       std::mem_fn(&StringElement::view));
  const StringElement zeros;
  return row_of(map.values(), places, &zeros);
}

Tensor cast_map(const Node& node, std::span<const Tensor> inputs) {
  require_map(inputs[0], DType::Int64);
  const std::span<const int64_t> keys = inputs[0].keys().elements<int64_t>();
  const Tensor values = values_cast_to(inputs[0].values(), node.get_string("cast_to"));
  std::vector<int64_t> places(keys.size());
  if (node.get_string("map_form") == "DENSE") {
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, {}, [&](int64_t place) { return keys[place]; });
  } else {
    const int64_t length = node.get_int("max_map");
    if (length < 1 || std::cmp_greater(length, kMaxSequenceLength)) {
      raise(ErrorCode::InvalidModel, "max_map is {}; expected 1 to {}", length, kMaxSequenceLength);
    }
    places.assign(length, -1);
    for (size_t i = 0; i < keys.size(); ++i) {
      if (keys[i] < 0) raise(ErrorCode::InvalidArgument, "key {} is negative", keys[i]);
      if (keys[i] < length) places[keys[i]] = static_cast<int64_t>(i);
    }
  }
  const StringElement absent =
      values.dtype() == DType::String ? StringElement{"0", 1} : StringElement();
  return row_of(values, places, &absent);
}

}  // namespace tenon
