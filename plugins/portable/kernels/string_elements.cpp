#include "kernels/string_elements.hpp"

#include <charconv>
#include <cmath>
#include <numeric>

#include "core/strided.hpp"

namespace tenon::portable {
namespace {

// As ONNX Runtime spells them: eight digits of a float, and no locale.
template <class T>
void append_number(std::string& text, T number) {
  std::array<char, 32> digits;
  char* end = nullptr;
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(number)) {
      text += std::isnan(number) ? "NaN" : (number < 0 ? "-INF" : "INF");
      return;
    }
    end = std::to_chars(digits.begin(), digits.end(), number, std::chars_format::general, 8).ptr;
  } else {
    end = std::to_chars(digits.begin(), digits.end(), number).ptr;
  }
  text.append(digits.data(), end);
}

// An integer ends at a decimal point.
template <class T>
T number_spelled(std::string_view whole) {
  std::string_view text = whole.substr(std::min(whole.find_first_not_of(" \t\n\r"), whole.size()));
  if (!text.empty() && text[0] == '+') text.remove_prefix(1);
  T number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
    reject(quoted_excerpt(whole) + " is not a number of the output's type");
  }
  return number;
}

// Small floats go through double, which rounds once.
template <class Body>
void with_spelled_type(DType dtype, const Body& body) {
  if (is_floating(dtype)) return body(double());
  if (dtype == DType::UInt64) return body(uint64_t());
  body(int64_t());
}

}  // namespace

void StringMaker::write(Call& call, TenonString* elements) const {
  char* kept = call.lasting(std::max<size_t>(characters_.size(), 1));
  characters_.copy(kept, characters_.size());
  size_t begin = 0;
  for (const size_t end : ends_) {
    *elements++ = {kept + begin, end - begin};
    begin = end;
  }
}

void for_each_string_pair(Call& call,
                          FunctionRef<void(int64_t, std::string_view, std::string_view)> use) {
  const Shape shape = call.out().shape();
  const Dims first_strides = broadcast_strides(call.in(0).shape(), shape.size());
  const Dims second_strides = broadcast_strides(call.in(1).shape(), shape.size());
  const TenonString* first = read_strings(call, 0);
  const TenonString* second = read_strings(call, 1);
  Dims index(static_cast<int>(shape.size()), 0);
  for (int64_t at = 0, count = product(shape); at < count; ++at, next_index(index, shape)) {
    use(at, text_of(first[offset_of(index, first_strides)]),
        text_of(second[offset_of(index, second_strides)]));
  }
}

void equal_strings(Call& call) {
  bool* equal = call.write<bool>();
  for_each_string_pair(
      call, [&](int64_t at, std::string_view a, std::string_view b) { equal[at] = a == b; });
}

void cast_strings(Call& call) {
  const DType from = call.in(0).dtype();
  const DType to = call.out().dtype();
  const int64_t count = size_of(call.out());
  if (from == to) {
    std::copy_n(read_strings(call, 0), count, write_strings(call));
  } else if (from == DType::String) {
    with_spelled_type(to, [&](auto zero) {
      using T = decltype(zero);
      const TenonString* texts = read_strings(call, 0);
      T* numbers = call.write<T>();
      for (int64_t i = 0; i < count; ++i) numbers[i] = number_spelled<T>(text_of(texts[i]));
    });
  } else {
    with_spelled_type(from, [&](auto zero) {
      const auto* numbers = call.read<decltype(zero)>(0);
      StringMaker made;
      for (int64_t i = 0; i < count; ++i) {
        append_number(made.characters(), numbers[i]);
        made.end_string();
      }
      made.write(call, write_strings(call));
    });
  }
}

uint64_t* string_sort_keys(Call& call, size_t i) {
  const int64_t count = size_of(call.in(i));
  const TenonString* texts = read_strings(call, i);
  auto* order = call.temporary<int64_t>({count});
  std::iota(order, order + count, 0);
  const auto precedes = [&](int64_t a, int64_t b) { return text_of(texts[a]) < text_of(texts[b]); };
  std::sort(order, order + count, precedes);
  auto* keys = call.temporary<uint64_t>({count});
  uint64_t key = 0;
  for (int64_t at = 0; at < count; ++at) {
    if (at > 0 && precedes(order[at - 1], order[at])) ++key;
    keys[order[at]] = key;
  }
  return keys;
}

std::string quoted_excerpt(std::string_view text) {
  constexpr size_t kShown = 60;
  return '"' + std::string(text.substr(0, kShown)) + (text.size() > kShown ? "...\"" : "\"");
}

}  // namespace tenon::portable
