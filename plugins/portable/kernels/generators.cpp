// Operators that make a tensor from a few numbers.
#include "core/operators.hpp"
#include "core/strided.hpp"

namespace tenon::portable {
namespace {

void constant_of_shape(Call& call) {
  const Value value = call.node().get_tensor("value");
  fill_elements(call, call.out_bytes(), size_of(call.out()), element_size(call.out().dtype()),
                value ? value.data() : nullptr);
}

template <class T>
void range(Call& call) {
  const T start = call.scalar<T>(0);
  const T delta = call.scalar<T>(2);
  T* y = call.write<T>();
  const int64_t count = size_of(call.out());
  for (int64_t i = 0; i < count; ++i) y[i] = start + static_cast<T>(i) * delta;
}

void eye_like(Call& call) {
  const int64_t rows = call.out().dim(0);
  const int64_t columns = call.out().dim(1);
  const int64_t diagonal = call.integer("k");
  bool* y = call.write<bool>();
  for (int64_t i = 0; i < rows * columns; ++i) y[i] = i % columns - i / columns == diagonal;
}

void one_hot(Call& call) {
  const Value y = call.out();
  const Around around(y.shape(), checked_index(call.integer("axis"), y.rank()));
  const size_t width = call.width();
  const char* off = call.in_bytes(2);
  char* target = call.out_bytes();
  fill_elements(call, target, size_of(y), width, off);
  const Shape indices = call.list(0);
  for (int64_t line = 0; line < around.lines(); ++line) {
    const int64_t index = indices[line] < 0 ? indices[line] + around.length : indices[line];
    if (index < 0 || index >= around.length) continue;
    copy_bytes(target + (around.start(line) + index * around.inner) * width, off + width, width);
  }
}

}  // namespace

Operators generator_operators() {
  return {
      {"ConstantOfShape", constant_of_shape, whole_bytes},
      {"EyeLike", eye_like},
      {"OneHot", one_hot, whole_bytes, true},
      {"Range", by_type<range<double>, range<double>, range<int64_t>>},
  };
}

}  // namespace tenon::portable
