#include "core/call.hpp"

#include "core/run.hpp"

namespace tenon::portable {

Call::Call(Run& run, Node node, const void* prepared, bool moves)
    : run_(run), node_(node), prepared_(prepared) {
  if (!moves || !out() || !run.may_be_wide(out())) return;
  // Only if no table, which may be large, would have to be widened for it.
  size_t wide = 0;
  size_t narrow = 0;
  for (const Value value : node.inputs()) {
    if (!value || value.dtype() != DType::Float16) continue;
    (run.held_type(value) == DType::Float32 ? wide : narrow) += value.size();
  }
  moves_wide_ = wide > 0 && narrow <= 2 * out().size();
  for (const Value value : node.outputs()) {
    const bool is_half = value && value.dtype() == DType::Float16;
    moves_wide_ = moves_wide_ && (!is_half || (value.is_static() && run.may_be_wide(value)));
  }
}

Options Call::options() const { return run_.options(); }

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
  const Value value = in(i);
  if (!value) return nullptr;
  if (value.dtype() != DType::Float16) return static_cast<const char*>(run_.input(value));
  const DType dtype = moves_wide_ ? DType::Float32 : DType::Float16;
  if (i >= converted_.size()) return static_cast<const char*>(read_as(i, dtype));
  if (converted_[i] == nullptr) converted_[i] = read_as(i, dtype);
  return static_cast<const char*>(converted_[i]);
}

char* Call::out_bytes(size_t i) const {
  const Value value = out(i);
  if (!value) return nullptr;
  return static_cast<char*>(moves_wide_ ? run_.wide_output(value) : run_.output(value));
}

size_t Call::width() const {
  return moves_wide_ ? sizeof(float) : element_size((out() ? out() : in(0)).dtype());
}

Shape Call::list(size_t i) { return in(i) ? Shape(read<int64_t>(i), in(i).size()) : Shape(); }

char* Call::allocate(size_t i, const Dims& shape) {
  const size_t bytes = checked_product(shape) * element_size(out(i).dtype());
  return static_cast<char*>(run_.allocate(out(i), shape, bytes));
}

void* Call::temporary_bytes(const Dims& shape, size_t element_bytes) const {
  return run_.temporary(
      checked_product(Dims{checked_product(shape), static_cast<int64_t>(element_bytes)}));
}

char* Call::lasting(size_t bytes) const { return run_.lasting(bytes); }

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

const void* Call::read_as(size_t i, DType dtype) const {
  const Value value = in(i);
  if (!value) return nullptr;
  const DType held = run_.held_type(value);
  if (held == dtype) return run_.input(value);
  void* converted = temporary_bytes(value.shape(), element_size(dtype));
  convert_all(held, run_.input(value), dtype, converted, size_of(value));
  return converted;
}

void Call::read_first(size_t i, DType dtype, void* element) const {
  const Value value = in(i);
  if (!value || size_of(value) == 0) return;
  convert(run_.held_type(value), run_.input(value), dtype, element, 0, 1);
}

void* Call::write_as(size_t i, DType dtype) {
  const Value value = out(i);
  if (!value || value.dtype() == dtype) return out_bytes(i);
  if (dtype == DType::Float32 && run_.may_be_wide(value)) return run_.wide_output(value);
  void* data = temporary_bytes(value.shape(), element_size(dtype));
  staged_.at(i) = {data, dtype};
  return data;
}

void Call::finish() const {
  for (size_t i = 0; i < node_.outputs().size(); ++i) {
    const Value value = out(i);
    if (!value) continue;
    if (i < staged_.size() && staged_[i].data != nullptr) {
      const bool wide = run_.may_be_wide(value);
      convert_all(staged_[i].dtype, staged_[i].data, wide ? DType::Float32 : value.dtype(),
                  wide ? run_.wide_output(value) : run_.output(value), size_of(value));
    }
    if (run_.needs_rounding(value)) {
      convert_all(DType::Float32, run_.input(value), value.dtype(), run_.output(value),
                  size_of(value));
    }
  }
}

}  // namespace tenon::portable
