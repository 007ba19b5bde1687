#include "base/elements.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <tenon/kit/small_floats.hpp>

#include "base/shape.hpp"
#include "base/text.hpp"

namespace tenon {
namespace {

// The kit's name for the same type.
plugin::DType in_kit(DType dtype) { return static_cast<plugin::DType>(dtype); }

// Rounds towards zero, so that a value drawn from [low, high) stays in that range.
uint32_t small_float_code(DType dtype, double value) {
  const uint32_t code = kit::encode_small_float(in_kit(dtype), value);
  const float rounded = kit::decode_small_float(in_kit(dtype), code);
  if (std::abs(rounded) <= std::abs(value) || code == 0) return code;
  // Magnitudes rise with their codes. A negative zero is NaN in some formats.
  return kit::decode_small_float(in_kit(dtype), code - 1) < 0 || value > 0 ? code - 1 : 0;
}

bool is_signed_integer(DType dtype) { return dtype_name(dtype).starts_with("int"); }

// Both supported architectures are little-endian.
uint64_t code_at(const Tensor& tensor, size_t index) {
  const size_t bits = dtype_bits(tensor.dtype());
  const auto* at = static_cast<const uint8_t*>(tensor.data()) + (index * bits / 8);
  if (bits < 8) return (*at >> (index * bits % 8)) & ((1U << bits) - 1);
  uint64_t code = 0;
  std::memcpy(&code, at, bits / 8);
  return code;
}

void set_code(Tensor& tensor, size_t index, uint64_t code) {
  const size_t bits = dtype_bits(tensor.dtype());
  auto* at = static_cast<uint8_t*>(tensor.data()) + (index * bits / 8);
  if (bits >= 8) {
    std::memcpy(at, &code, bits / 8);
    return;
  }
  const size_t shift = index * bits % 8;
  const uint64_t mask = ((uint64_t{1} << bits) - 1) << shift;
  *at = static_cast<uint8_t>((*at & ~mask) | ((code << shift) & mask));
}

int64_t signed_at(const Tensor& tensor, size_t index) {
  const size_t spare = 64 - dtype_bits(tensor.dtype());
  return static_cast<int64_t>(code_at(tensor, index) << spare) >> spare;
}

// A container of two items.
Tensor random_container(DType dtype, const ContentType& content, std::mt19937& random) {
  const DType element = content.element == DType::Undefined ? DType::Float32 : content.element;
  const auto pair = [&] { return random_elements(element, {2}, 0, 1, random); };
  if (dtype == DType::Map) {
    const auto keys = content.key == DType::String ? Tensor::strings({2}, {"0", "1"})
                                                   : Tensor::copy<int64_t>({2}, {0, 1});
    return Tensor::map(keys.get(), pair()).get();
  }
  std::vector<Tensor> items(2);
  for (Tensor& item : items) {
    item = content.key == DType::Undefined ? pair() : random_container(DType::Map, content, random);
  }
  return Tensor::sequence(std::move(items)).get();
}

}  // namespace

bool is_floating(DType dtype) { return epsilon_of(dtype) != 0; }

double epsilon_of(DType dtype) {
  if (dtype == DType::Float32) return std::numeric_limits<float>::epsilon();
  if (dtype == DType::Float64) return std::numeric_limits<double>::epsilon();
  return kit::is_small_float(in_kit(dtype)) ? kit::small_float_epsilon(in_kit(dtype)) : 0;
}

double element_at(const Tensor& tensor, size_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Float32) return static_cast<const float*>(tensor.data())[index];
  if (dtype == DType::Float64) return static_cast<const double*>(tensor.data())[index];
  if (kit::is_small_float(in_kit(dtype))) {
    return kit::decode_small_float(in_kit(dtype), static_cast<uint32_t>(code_at(tensor, index)));
  }
  return is_signed_integer(dtype) ? static_cast<double>(signed_at(tensor, index))
                                  : static_cast<double>(code_at(tensor, index));
}

std::string element_text(const Tensor& tensor, size_t index) {
  if (tensor.dtype() == DType::String) {
    return in_quotes(tensor.elements<StringElement>()[index].view());
  }
  if (is_floating(tensor.dtype())) return formatted("{:.7g}", element_at(tensor, index));
  return is_signed_integer(tensor.dtype()) ? std::to_string(signed_at(tensor, index))
                                           : std::to_string(code_at(tensor, index));
}

void set_element(Tensor& tensor, size_t index, double value) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Float32) {
    static_cast<float*>(tensor.data())[index] = static_cast<float>(value);
  } else if (dtype == DType::Float64) {
    static_cast<double*>(tensor.data())[index] = value;
  } else if (kit::is_small_float(in_kit(dtype))) {
    set_code(tensor, index, small_float_code(dtype, value));
  } else {
    // A double cannot hold int64's largest, and rounds it up.
    const int64_t whole = value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(value);
    set_code(tensor, index, static_cast<uint64_t>(whole));
  }
}

Tensor random_elements(DType dtype, Shape shape, double low, double high, std::mt19937& random) {
  if (dtype == DType::String) {
    std::vector<std::string> words(element_count(shape).get());
    for (std::string& word : words) word = std::to_string(random() % 100);
    return Tensor::strings(std::move(shape), words).get();
  }
  Tensor tensor = Tensor::allocate(dtype, std::move(shape)).get();
  if (tensor.byte_size() > 0) std::memset(tensor.data(), 0, tensor.byte_size());
  const bool floating = is_floating(dtype);
  if (!floating) {
    const int bits = dtype == DType::Bool ? 1 : static_cast<int>(dtype_bits(dtype));
    const double least = is_signed_integer(dtype) ? -std::ldexp(1.0, bits - 1) : 0;
    low = std::max(std::ceil(low), least);
    high = std::min(std::floor(high) + 1, least + std::ldexp(1.0, bits));
  }
  // Not uniform_real_distribution, whose numbers differ between standard libraries.
  for (size_t i = 0, count = tensor.size(); i < count; ++i) {
    const double value = low + ((high - low) * 0x1p-32 * static_cast<double>(random()));
    set_element(tensor, i, floating ? value : std::floor(value));
  }
  return tensor;
}

Tensor random_input(DType dtype, const ContentType& content, Shape shape, std::mt19937& random) {
  if (is_container(dtype)) return random_container(dtype, content, random);
  return random_elements(dtype, std::move(shape), is_floating(dtype) ? -1 : 0, 1, random);
}

}  // namespace tenon
