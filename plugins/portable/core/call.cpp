#include "core/call.hpp"

#include "core/run.hpp"

namespace tenon::portable {

Options Call::options() const { return run_.options(); }
Value Call::in(size_t i) const { return node_.input(i); }
Value Call::out(size_t i) const { return node_.output(i); }

int64_t Call::integer(const char* attribute, int64_t otherwise) const {
  return node_.get_int(attribute, otherwise);
}

float Call::real(const char* attribute, float otherwise) const {
  return node_.get_float(attribute, otherwise);
}

std::string_view Call::text(const char* attribute, const char* otherwise) const {
  return node_.get_string(attribute, otherwise);
}

Shape Call::integers(const char* attribute) const { return node_.get_ints(attribute); }

const char* Call::in_bytes(size_t i) const {
  return in(i) ? static_cast<const char*>(run_.input(in(i))) : nullptr;
}

char* Call::out_bytes(size_t i) const {
  return out(i) ? static_cast<char*>(run_.output(out(i))) : nullptr;
}

Shape Call::list(size_t i) { return in(i) ? Shape(read<int64_t>(i), in(i).size()) : Shape(); }

char* Call::allocate(size_t i, const Dims& shape) {
  const size_t bytes = checked_product(shape) * element_size(out(i).dtype());
  return static_cast<char*>(run_.allocate(out(i), shape, bytes));
}

void* Call::temporary_bytes(const Dims& shape, size_t element_bytes) {
  return run_.temporary(
      checked_product(Dims{checked_product(shape), static_cast<int64_t>(element_bytes)}));
}

int Call::workers() const { return run_.workers(); }

void Call::parallel(int64_t items, int64_t cost, Task task) const {
  run_.parallel(items, cost, task);
}

void Call::convert_all(DType from, const void* source, DType to, void* target, int64_t count,
                       Rounding rounding) const {
  constexpr int64_t kGroup = 64;  // so that no two threads write one byte of a packed type
  parallel(ceil_div(count, kGroup), kGroup, [&](int64_t begin, int64_t end, int) {
    convert(from, source, to, target, begin * kGroup, std::min(end * kGroup, count), rounding);
  });
}

const void* Call::read_as(size_t i, DType dtype) {
  const Value value = in(i);
  if (!value || value.dtype() == dtype) return in_bytes(i);
  void* converted = temporary_bytes(value.shape(), element_size(dtype));
  convert_all(value.dtype(), in_bytes(i), dtype, converted, size_of(value));
  return converted;
}

void Call::read_first(size_t i, DType dtype, void* element) const {
  if (in(i) && size_of(in(i)) > 0) convert(in(i).dtype(), in_bytes(i), dtype, element, 0, 1);
}

void* Call::write_as(size_t i, DType dtype) {
  const Value value = out(i);
  if (!value || value.dtype() == dtype) return out_bytes(i);
  void* data = temporary_bytes(value.shape(), element_size(dtype));
  staged_.at(i) = {data, dtype};
  return data;
}

void Call::finish() const {
  for (size_t i = 0; i < staged_.size(); ++i) {
    if (staged_[i].data == nullptr) continue;
    convert_all(staged_[i].dtype, staged_[i].data, out(i).dtype(), out_bytes(i), size_of(out(i)));
  }
}

}  // namespace tenon::portable
