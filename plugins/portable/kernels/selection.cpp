// Operators that rank or select elements. Most have outputs whose shape depends on data.
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/string_elements.hpp"

namespace tenon::portable {
namespace {

constexpr uint64_t kTopBit = uint64_t{1} << 63;

/// Unsigned keys in the order of an input's elements, with NaN last, so that one sort serves all
/// types.
const uint64_t* sort_keys(Call& call, size_t input) {
  const Value value = call.in(input);
  if (value.dtype() == DType::String) return string_sort_keys(call, input);
  const int64_t count = size_of(value);
  const bool floating = is_floating(value.dtype());
  auto* keys = call.temporary<uint64_t>({count});
  if (floating) {
    const auto* numbers = call.read<double>(input);
    for (int64_t i = 0; i < count; ++i) {
      uint64_t bits = 0;
      if (numbers[i] != 0) std::memcpy(&bits, numbers + i, sizeof(bits));
      keys[i] = (bits & kTopBit) != 0 ? ~bits : bits | kTopBit;
      if (std::isnan(numbers[i])) keys[i] = UINT64_MAX;
    }
    return keys;
  }
  call.convert_all(value.dtype(), call.in_bytes(input), DType::UInt64, keys, count);
  const uint64_t flip = is_signed_integer(value.dtype()) ? kTopBit : 0;
  for (int64_t i = 0; i < count; ++i) keys[i] ^= flip;
  return keys;
}

/// Fills `order` with 0 to count - 1, the first `wanted` sorted by key. Ties keep their order.
void rank_keys(const uint64_t* keys, int64_t step, bool descending, int64_t* order, int64_t count,
               int64_t wanted) {
  const uint64_t flip = descending ? UINT64_MAX : 0;
  std::iota(order, order + count, 0);
  std::partial_sort(order, order + wanted, order + count, [=](int64_t a, int64_t b) {
    return std::pair(keys[a * step] ^ flip, a) < std::pair(keys[b * step] ^ flip, b);
  });
}

void top_k(Call& call) {
  const int64_t axis = call.integer("axis");
  const Around from(call.in(0).shape(), axis);
  const Around to((call.out() ? call.out() : call.out(1)).shape(), axis);
  const bool largest = call.flag("largest");
  const size_t width = call.out() ? call.width() : 0;
  const uint64_t* keys = sort_keys(call, 0);
  const char* x = call.in_bytes(0);
  char* values = call.out_bytes(0);
  auto* indices = call.write<int64_t>(1);
  auto* orders = call.temporary<int64_t>({call.workers(), from.length});
  call.parallel(from.lines(), 8 * from.length, [&](int64_t begin, int64_t end, int worker) {
    int64_t* order = orders + worker * from.length;
    for (int64_t line = begin; line < end; ++line) {
      const int64_t start = from.start(line);
      rank_keys(keys + start, from.inner, largest, order, from.length, to.length);
      for (int64_t i = 0; i < to.length; ++i) {
        const int64_t at = to.start(line) + i * to.inner;
        if (indices != nullptr) indices[at] = order[i];
        if (values == nullptr) continue;
        copy_bytes(values + at * width, x + (start + order[i] * from.inner) * width, width);
      }
    }
  });
}

void non_zero(Call& call) {
  const Value input = call.in(0);
  const int64_t count = size_of(input);
  auto* x = call.temporary<bool>({count});
  call.convert_all(input.dtype(), call.in_bytes(0), DType::Bool, x, count);
  const auto* set = reinterpret_cast<const uint8_t*>(x);
  const int64_t found = count - std::count(set, set + count, 0);
  auto* y = reinterpret_cast<int64_t*>(call.allocate(0, {input.rank(), found}));
  Dims index(input.rank(), 0);
  for (int64_t i = 0, column = 0; i < count; ++i, next_index(index, input.shape())) {
    if (set[i] == 0) continue;
    for (int axis = 0; axis < index.size(); ++axis) y[axis * found + column] = index[axis];
    ++column;
  }
}

/// Input 0 as slices along "axis", or, with no such attribute, as a flat list.
struct Slices {
  explicit Slices(const Call& call)
      : shape(call.node().has("axis") ? Dims(call.in(0).shape()) : Dims{size_of(call.in(0))}),
        axis(call.integer("axis")),
        around(shape, axis) {}

  /// Makes output 0 of these slices.
  void pick(Call& call, Shape picks) const {
    Dims picked = shape;
    picked[axis] = static_cast<int64_t>(picks.size());
    take(call, around, picks, element_size(call.in(0).dtype()), call.in_bytes(0),
         call.allocate(0, picked));
  }

  Dims shape;
  int64_t axis;
  Around around;
};

void compress(Call& call) {
  const Slices slices(call);
  const char* condition = call.in_bytes(1);
  const int64_t count = size_of(call.in(1));
  auto* picks = call.temporary<int64_t>({count});
  size_t found = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (condition[i] != 0) picks[found++] = checked_index(i, slices.around.length);
  }
  slices.pick(call, Shape(picks, found));
}

void write_list(Call& call, size_t output, const Dims& shape, const int64_t* items) {
  if (!call.out(output)) return;
  copy_bytes(call.allocate(output, shape), items, product(shape) * sizeof(int64_t));
}

void unique(Call& call) {
  const Slices slices(call);
  const Around& around = slices.around;
  const int64_t count = around.length;
  const int64_t size = around.lines();
  const auto* keys =
      static_cast<const uint64_t*>(transposed(call, Dims{around.outer, count, around.inner},
                                              Dims{1, 0, 2}, sizeof(uint64_t), sort_keys(call, 0)));
  const auto compare = [&](int64_t a, int64_t b) {
    for (int64_t i = 0; i < size; ++i) {
      const uint64_t left = keys[a * size + i];
      const uint64_t right = keys[b * size + i];
      if (left != right) return left < right ? -1 : 1;
    }
    return 0;
  };
  auto* order = call.temporary<int64_t>({5, count});
  int64_t* first_equal = order + count;
  int64_t* firsts = first_equal + count;
  int64_t* inverse = firsts + count;
  int64_t* counts = inverse + count;
  std::iota(order, order + count, 0);
  std::sort(order, order + count,
            [&](int64_t a, int64_t b) { return std::pair(compare(a, b), a) < std::pair(0, b); });
  for (int64_t i = 0; i < count; ++i) {
    const bool repeats = i > 0 && compare(order[i - 1], order[i]) == 0;
    first_equal[order[i]] = repeats ? first_equal[order[i - 1]] : order[i];
  }

  // In either order, a slice comes after the first that equals it.
  const bool sorted = call.flag("sorted");
  int64_t found = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t slice = sorted ? order[i] : i;
    if (first_equal[slice] == slice) {
      firsts[found] = slice;
      counts[found] = 0;
      inverse[slice] = found++;
    }
    inverse[slice] = inverse[first_equal[slice]];
    ++counts[inverse[slice]];
  }
  slices.pick(call, Shape(firsts, found));
  write_list(call, 1, {found}, firsts);
  write_list(call, 2, {count}, inverse);
  write_list(call, 3, {found}, counts);
}

struct Box {
  Box(const float* numbers, bool centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis];
      const float b = numbers[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  /// Intersection over union.
  float overlap(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const float side =
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]);
      shared *= std::max(side, 0.0F);
    }
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }

  std::array<float, 2> low;
  std::array<float, 2> high;
};

void non_max_suppression(Call& call) {
  const Value scored = call.in(1);
  const int64_t classes = scored.dim(1);
  const int64_t count = scored.dim(2);
  const int64_t limit = std::clamp<int64_t>(call.scalar<int64_t>(2), 0, count);
  const auto most_overlap = call.scalar<float>(3);
  const bool thresholded = call.in(4) && size_of(call.in(4)) > 0;
  const auto threshold = call.scalar<float>(4);
  const bool centred = call.flag("center_point_box");
  const auto* boxes = call.read<float>(0);
  const auto* scores = call.read<float>(1);
  const uint64_t* keys = sort_keys(call, 1);
  auto* order = call.temporary<int64_t>({count});
  auto* rows = call.temporary<int64_t>({scored.dim(0), classes, limit, 3});
  int64_t found = 0;
  for (int64_t list = 0; limit > 0 && list < scored.dim(0) * classes; ++list) {
    const int64_t batch = list / classes;
    const auto box = [&](int64_t i) { return Box(boxes + (batch * count + i) * 4, centred); };
    rank_keys(keys + list * count, 1, true, order, count, count);
    const int64_t first = found;
    for (int64_t i = 0; i < count && found - first < limit; ++i) {
      bool keep = !thresholded || scores[list * count + order[i]] > threshold;
      for (int64_t kept = first; keep && kept < found; ++kept) {
        keep = !(box(order[i]).overlap(box(rows[kept * 3 + 2])) > most_overlap);
      }
      if (!keep) continue;
      int64_t* row = rows + 3 * found++;
      row[0] = batch;
      row[1] = list % classes;
      row[2] = order[i];
    }
  }
  write_list(call, 0, {found, 3}, rows);
}

}  // namespace

Operators selection_operators() {
  return {
      {"Compress", compress, whole_bytes, true},
      {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},
      {"TopK", top_k, whole_bytes, false, nullptr, true},
      {"Unique", unique, whole_bytes, true},
  };
}

}  // namespace tenon::portable
