#include "server/tensor_reader.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <tenon/kit/small_floats.hpp>

#include "base/error.hpp"
#include "base/shape.hpp"
#include "server/protocol.hpp"
#include "server/text.hpp"

namespace tenon::server {
namespace {

template <class T>
std::optional<T> parse_all(std::string_view text) {
  T value = 0;
  const char* const last = std::to_address(text.end());
  const auto [end, fault] = std::from_chars(std::to_address(text.begin()), last, value);
  return fault == std::errc() && end == last ? std::optional(value) : std::nullopt;
}

std::optional<double> real_of(const JsonScalar& value) {
  if (value.kind == JsonScalar::Kind::String) {
    const bool is_special =
        value.text == "NaN" || value.text == "Infinity" || value.text == "-Infinity";
    return is_special ? parse_all<double>(value.text) : std::nullopt;
  }
  if (value.kind != JsonScalar::Kind::Number) return {};
  if (const auto exact = parse_all<double>(value.text)) return exact;
  return std::abs(value.number) < 1 ? std::optional(0.0) : std::nullopt;
}

// Nesting may stop early, and may leave out or add axes of 1.
bool nests_as(Shape nesting, Shape shape) {
  std::erase(nesting, 1);
  std::erase(shape, 1);
  if (nesting.size() < 2) return true;
  return nesting.size() <= shape.size() &&
         std::equal(nesting.begin(), nesting.end() - 1, shape.begin());
}

Tensor strings_from_bytes(const Shape& shape, std::string_view bytes) {
  const size_t count = element_count(shape).get();
  std::vector<StringElement> strings;
  for (uint32_t size = 0; bytes.size() >= sizeof(size) && strings.size() < count;) {
    std::memcpy(&size, bytes.data(), sizeof(size));
    if (size > bytes.size() - sizeof(size)) break;
    strings.push_back({bytes.data() + sizeof(size), size});
    bytes.remove_prefix(sizeof(size) + size);
  }
  if (strings.size() != count || !bytes.empty()) {
    raise(ErrorCode::InvalidArgument, "its shape {} needs {}, and its bytes hold {}{}",
          shape_text(shape), counted(count, "string"), strings.size(),
          bytes.empty() ? "" : formatted(" with {} left over", counted(bytes.size(), "byte")));
  }
  return Tensor::copy(shape, strings).get();
}

}  // namespace

std::string JsonScalar::shown() const {
  constexpr size_t kLongestNumber = 40;
  return kind == Kind::String ? quoted_start(text) : std::string(text.substr(0, kLongestNumber));
}

template <class T>
std::optional<T> JsonScalar::whole() const {
  if (kind != Kind::Number) return {};
  if (const auto exact = parse_all<T>(text)) return exact;
  const double real = parse_all<double>(text).value_or(0.5);
  if (real != std::floor(real) || std::abs(real) > 0x1p53) return {};
  const auto integer = static_cast<int64_t>(real);
  return std::in_range<T>(integer) ? std::optional(static_cast<T>(integer)) : std::nullopt;
}

template std::optional<int64_t> JsonScalar::whole<int64_t>() const;

void TensorReader::refuse(const JsonScalar& value) const {
  raise(ErrorCode::InvalidArgument, "element {} is {}, which {} cannot hold", count_, value.shown(),
        datatype_name(dtype_));
}

template <class T>
void TensorReader::append(T value) {
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

template <class T>
void TensorReader::add_integer(const JsonScalar& value) {
  const std::optional<T> number = value.whole<T>();
  if (!number) refuse(value);
  append(*number);
}

void TensorReader::add_float(const JsonScalar& value) {
  const std::optional<double> real = real_of(value);
  if (!real) refuse(value);
  if (dtype_ == DType::Float64) return append(*real);
  auto rounded = static_cast<float>(*real);
  if (dtype_ == DType::Float32) {
    append(rounded);
  } else {
    const auto small = static_cast<plugin::DType>(dtype_);
    const uint32_t code = kit::encode_small_float(small, *real);
    rounded = kit::decode_small_float(small, code);
    append(static_cast<uint16_t>(code));
  }
  if (std::isinf(rounded) && std::isfinite(*real)) refuse(value);
}

void TensorReader::add(const JsonScalar& value) {
  if (depth_ != leaf_depth_.value_or(depth_) || depth_ < nesting_.size()) {
    raise(ErrorCode::InvalidArgument, "its data mixes lists and values at one level");
  }
  leaf_depth_ = depth_;
  if (count_ == most_) {
    raise(ErrorCode::InvalidArgument, "its data has more than the {} that its shape allows",
          counted(most_, "element"));
  }
  switch (dtype_) {
    case DType::Bool:
      if (value.kind != JsonScalar::Kind::Bool) refuse(value);
      append(value.text == "true");
      break;
    case DType::String:
      if (value.kind != JsonScalar::Kind::String) refuse(value);
      append(static_cast<uint32_t>(value.text.size()));
      bytes_ += value.text;
      break;
      // clang-format off
    case DType::UInt8: add_integer<uint8_t>(value); break;
    case DType::UInt16: add_integer<uint16_t>(value); break;
    case DType::UInt32: add_integer<uint32_t>(value); break;
    case DType::UInt64: add_integer<uint64_t>(value); break;
    case DType::Int8: add_integer<int8_t>(value); break;
    case DType::Int16: add_integer<int16_t>(value); break;
    case DType::Int32: add_integer<int32_t>(value); break;
    case DType::Int64: add_integer<int64_t>(value); break;
    // clang-format on
    default:
      add_float(value);
  }
  ++count_;
}

void TensorReader::end_list(size_t length) {
  if (nesting_.size() < depth_) nesting_.resize(depth_, kUnknownDim);
  int64_t& known = nesting_[--depth_];
  if ((known != kUnknownDim && std::cmp_not_equal(known, length)) ||
      nesting_.size() > leaf_depth_.value_or(SIZE_MAX)) {
    raise(ErrorCode::InvalidArgument, "its data is ragged: lists at one level differ in length");
  }
  known = static_cast<int64_t>(length);
}

Tensor TensorReader::finish(const Shape& shape) && {
  if (const size_t needed = element_count(shape).get(); needed != count_) {
    raise(ErrorCode::InvalidArgument, "its shape {} needs {}, and its data has {}",
          shape_text(shape), counted(needed, "element"), count_);
  }
  if (!nests_as(nesting_, shape)) {
    raise(ErrorCode::InvalidArgument, "its shape is {}, and its data is nested as {}",
          shape_text(shape), shape_text(nesting_));
  }
  const std::string bytes = std::move(bytes_);
  return tensor_from_bytes(dtype_, shape, bytes);
}

Tensor tensor_from_bytes(DType dtype, const Shape& shape, std::string_view bytes) {
  if (dtype == DType::String) return strings_from_bytes(shape, bytes);
  if (const size_t needed = byte_size(dtype, shape).get(); needed != bytes.size()) {
    raise(ErrorCode::InvalidArgument, "{} {} needs {}, and its binary_data_size is {}",
          datatype_name(dtype), shape_text(shape), counted(needed, "byte"), bytes.size());
  }
  if (dtype == DType::Bool && bytes.find_first_not_of(std::string_view("\0\1", 2)) < bytes.size()) {
    raise(ErrorCode::InvalidArgument, "each byte of a BOOL must be 0 or 1");
  }
  return Tensor::copy(dtype, shape, std::to_address(bytes.begin()), bytes.size()).get();
}

}  // namespace tenon::server
