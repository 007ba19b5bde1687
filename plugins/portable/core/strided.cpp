#include "core/strided.hpp"

#include <cstring>

namespace tenon::portable {
namespace {

/// A shape without its axes of one, and with neighbours merged where every operand allows it.
struct MergedAxes {
  MergedAxes(Shape full, std::initializer_list<Dims> operands) {
    for (size_t axis = 0; axis < full.size(); ++axis) {
      if (full[axis] == 1) continue;
      std::array<int64_t, kMaxOperands> steps = {};
      for (size_t k = 0; k < operands.size(); ++k) steps[k] = operands.begin()[k][axis];
      bool merges = !shape.empty();
      for (int k = 0; k < kMaxOperands; ++k) {
        merges = merges && strides[k].back() == steps[k] * full[axis];
      }
      if (!merges) add_axis();
      shape.back() *= full[axis];
      for (int k = 0; k < kMaxOperands; ++k) strides[k].back() = steps[k];
    }
    if (shape.empty()) add_axis();
  }

  void add_axis() {
    shape.push_back(1);
    for (Dims& operand : strides) operand.push_back(0);
  }

  Dims shape;
  std::array<Dims, kMaxOperands> strides;
};

}  // namespace

void for_each_row(const Call& call, Shape shape, std::initializer_list<Dims> strides,
                  FunctionRef<void(const Row&)> body) {
  const MergedAxes merged(shape, strides);
  call.parallel(product(shape), 1, [&](int64_t begin, int64_t end, int) {
    Dims index = unravel(begin, merged.shape);
    Row row = {};
    for (row.at = begin; row.at < end; row.at += row.count) {
      row.count = std::min(merged.shape.back() - index.back(), end - row.at);
      for (size_t k = 0; k < strides.size(); ++k) {
        row.offset[k] = offset_of(index, merged.strides[k]);
        row.step[k] = merged.strides[k].back();
      }
      body(row);
      index.back() = merged.shape.back() - 1;
      next_index(index, merged.shape);
    }
  });
}

void copy_strided(const Call& call, Shape shape, size_t element_bytes, const void* source,
                  const Dims& source_strides, void* target, const Dims& target_strides) {
  with_size(element_bytes, [&](auto word) {
    constexpr int64_t kSize = sizeof(word);
    for_each_row(call, shape, {source_strides, target_strides}, [&](const Row& row) {
      const char* from = static_cast<const char*>(source) + row.offset[0] * kSize;
      char* to = static_cast<char*>(target) + row.offset[1] * kSize;
      const int64_t count = row.count;
      const int64_t from_step = row.step[0] * kSize;
      const int64_t to_step = row.step[1] * kSize;
      if (from_step == kSize && to_step == kSize) return copy_bytes(to, from, count * kSize);
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(to + i * to_step, from + i * from_step, kSize);
      }
    });
  });
}

void copy_strided(const Call& call, Shape shape, size_t element_bytes, const void* source,
                  const Dims& source_strides, void* target) {
  copy_strided(call, shape, element_bytes, source, source_strides, target, dense_strides(shape));
}

void transpose(const Call& call, Shape shape, Shape order, size_t element_bytes, const void* source,
               void* target) {
  const Dims dense = dense_strides(shape);
  Dims moved;
  Dims strides;
  for (const int64_t axis : order) {
    moved.push_back(shape[axis]);
    strides.push_back(dense[axis]);
  }
  copy_strided(call, moved, element_bytes, source, strides, target);
}

const void* transposed(Call& call, Shape shape, Shape order, size_t element_bytes,
                       const void* source) {
  Dims long_axes;
  for (const int64_t axis : order) {
    if (shape[axis] != 1) long_axes.push_back(axis);
  }
  if (std::is_sorted(long_axes.begin(), long_axes.end())) return source;
  void* target = call.temporary_bytes(shape, element_bytes);
  transpose(call, shape, order, element_bytes, source, target);
  return target;
}

void fill_elements(const Call& call, void* target, int64_t count, size_t element_bytes,
                   const void* element) {
  const TenonString zero = {};  // the widest element
  copy_strided(call, Dims{count}, element_bytes, element == nullptr ? &zero : element, Dims{0},
               target);
}

void copy_bytes(void* target, const void* source, size_t bytes) {
  if (bytes > 0) std::memcpy(target, source, bytes);
}

void take(const Call& call, const Around& around, Shape indices, size_t element_bytes,
          const void* source, void* target) {
  const auto count = static_cast<int64_t>(indices.size());
  const int64_t bytes = around.inner * static_cast<int64_t>(element_bytes);
  if (bytes == 0) return;
  call.parallel(around.outer * count, around.inner + 4, [&](int64_t begin, int64_t end, int) {
    const char* from = static_cast<const char*>(source) + begin / count * around.length * bytes;
    char* to = static_cast<char*>(target) + begin * bytes;
    int64_t pick = begin % count;
    for (int64_t item = begin; item < end; ++item, to += bytes) {
      if (bytes == sizeof(float)) {  // a constant size compiles to one move
        std::memcpy(to, from + indices[pick] * bytes, sizeof(float));
      } else {
        std::memcpy(to, from + indices[pick] * bytes, bytes);
      }
      if (++pick < count) continue;
      pick = 0;
      from += around.length * bytes;
    }
  });
}

}  // namespace tenon::portable
