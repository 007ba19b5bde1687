#include "base/shape.hpp"

#include "base/error.hpp"

namespace tenon {

std::string shape_text(std::span<const int64_t> shape) {
  std::vector<std::string> dims;
  dims.reserve(shape.size());
  for (const int64_t dim : shape) dims.push_back(dim == kUnknownDim ? "?" : std::to_string(dim));
  return formatted("[{}]", join(dims));
}

Result<size_t> element_count(std::span<const int64_t> shape) {
  constexpr size_t kLimit = size_t{1} << 56U;  // leaves room to multiply by an element's bits
  size_t count = 1;
  bool empty = false;
  for (const int64_t dim : shape) {
    if (dim < 0) {
      return make_error(ErrorCode::InvalidArgument, "shape {} has a negative dimension",
                        shape_text(shape));
    }
    empty = empty || dim == 0;
    if (dim > 0 &&
        (__builtin_mul_overflow(count, static_cast<size_t>(dim), &count) || count > kLimit)) {
      return make_error(ErrorCode::InvalidArgument, "shape {} has too many elements",
                        shape_text(shape));
    }
  }
  return empty ? 0 : count;
}

Result<size_t> byte_size(DType dtype, std::span<const int64_t> shape) {
  if (is_container(dtype)) return size_t{0};
  const size_t bits = dtype == DType::String ? 8 * sizeof(StringElement) : dtype_bits(dtype);
  if (bits == 0) {
    return make_error(ErrorCode::Unsupported, "element type {} is not supported",
                      static_cast<int>(dtype));
  }
  const Result<size_t> count = element_count(shape);
  if (!count) return count.error();
  return ((*count * bits) + 7) / 8;
}

}  // namespace tenon
