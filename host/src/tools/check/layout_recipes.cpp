// Operators that move, pick or make elements.
#include <algorithm>
#include <numeric>

#include "tools/check/sketch.hpp"

namespace tenon::check {
namespace {

Range indices_below(int64_t limit) { return {0, static_cast<double>(limit - 1)}; }

int64_t volume_of(const Shape& shape) { return static_cast<int64_t>(element_count(shape).get()); }

// In no order.
std::vector<int64_t> distinct_below(Sketch& s, int64_t limit, size_t count) {
  std::vector<int64_t> numbers;
  while (numbers.size() < count) {
    int64_t number = s.between(0, limit - 1);
    for (int64_t tries = 0; tries < limit && std::ranges::count(numbers, number) > 0; ++tries)
      number = (number + 1) % limit;
    numbers.push_back(number);
  }
  return numbers;
}

void reshape(Sketch& s) {
  Shape from = s.hint();
  std::ranges::reverse(from);
  if (from.size() > 1 && s.chance(0.5))
    from = {from.back(), volume_of({from.begin(), from.end() - 1})};
  from = s.input(0, from);
  s.set("allowzero", volume_of(from) == 0 ? 1 : 0);
  Shape to = volume_of(from) == volume_of(s.hint()) ? s.hint() : Shape{1, volume_of(from)};
  if (volume_of(from) > 0 && !to.empty()) {
    for (size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
      if (to[i] == from[i] && s.chance(0.5)) to[i] = 0;
    }
    if (s.chance(0.4)) to[s.between(0, std::ssize(to) - 1)] = -1;
  }
  s.list(1, to);
}

// Any of them may count from the end.
void list_axes(Sketch& s, size_t index, std::vector<int64_t> axes, size_t rank) {
  for (int64_t& axis : axes) axis -= s.chance(0.2) ? static_cast<int64_t>(rank) : 0;
  s.list(index, axes);
}

void squeeze(Sketch& s) {
  Shape from = s.shape(0, 4);
  for (int64_t left = s.between(1, 2); left > 0; --left)
    from.insert(from.begin() + s.between(0, std::ssize(from)), 1);
  from = s.input(0, from);
  if (!s.wants(1)) return;
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] == 1 && (axes.empty() || s.chance(0.5))) axes.push_back(axis);
  }
  if (s.chance(0.3)) std::ranges::reverse(axes);
  list_axes(s, 1, axes, from.size());
}

void unsqueeze(Sketch& s) {
  const size_t count = s.between(1, 2);
  const size_t rank = s.input(0, s.shape(0, 4)).size() + count;
  list_axes(s, 1, distinct_below(s, static_cast<int64_t>(rank), count), rank);
}

void transpose(Sketch& s) {
  const Shape to = s.shape(1);
  std::vector<int64_t> order(to.size());
  std::iota(order.begin(), order.end(), 0);
  if (to.size() > 1 && s.chance(0.4)) {
    std::swap(order[to.size() - 2], order.back());
  } else {
    for (int64_t i = 1; i < std::ssize(to); ++i) std::swap(order[i], order[s.between(0, i)]);
  }
  Shape from(to.size());
  for (size_t i = 0; i < to.size(); ++i) from[order[i]] = to[i];
  s.input(0, from);
  s.set(ints_attribute("perm", order));
}

void concat(Sketch& s) {
  Shape part = s.input(0, s.shape(1));
  const size_t axis = s.axis(part);
  const size_t count = std::max<size_t>(s.listed_inputs(), s.one_of<size_t>({1, 2, 2, 3, 5}));
  for (size_t i = 1; i < count; ++i) {
    part[axis] = s.between(1, 9);
    s.input(i, part);
  }
}

void split(Sketch& s) {
  const Shape x = s.input(0, s.shape(1));
  int64_t left = x[s.axis(x)];
  Shape lengths(s.between(2, std::min<int64_t>(left, 4)));
  s.outputs(lengths.size());
  if (!s.wants(1)) return s.set("num_outputs", std::ssize(lengths));
  for (int64_t i = std::ssize(lengths) - 1; i > 0; --i) left -= lengths[i] = s.between(1, left - i);
  lengths[0] = left;
  s.list(1, lengths);
}

void slice(Sketch& s) {
  const Shape x = s.input(0, s.shape(1));
  const std::vector<int64_t> axes = s.some_axes(x.size());
  const bool has_steps = s.wants(4);
  std::vector<int64_t> starts;
  std::vector<int64_t> ends;
  std::vector<int64_t> steps;
  for (const int64_t axis : axes) {
    steps.push_back(has_steps ? s.one_of<int64_t>({1, 1, 2, 3, -1, -2}) : 1);
    const int64_t start = s.between(0, x[axis] - 1);
    const bool is_forward = steps.back() > 0;
    starts.push_back(s.chance(0.3) ? start - x[axis] : start);
    if (s.chance(0.15)) starts.back() = is_forward ? -x[axis] - 2 : x[axis] + 1;
    int64_t end = is_forward ? s.between(start + 1, x[axis] + 1) : s.between(-1, start - 1);
    if (end < 0 || (end < x[axis] && s.chance(0.3))) end -= x[axis];
    // As exporters write "to the end".
    ends.push_back(s.chance(0.15) ? (is_forward ? INT32_MAX : INT32_MIN) : end);
  }
  s.list(1, starts);
  if (s.dtype(1) == DType::Int64 && s.chance(0.7)) {
    std::ranges::replace(ends, INT32_MAX, INT64_MAX);
    std::ranges::replace(ends, INT32_MIN, INT64_MIN);
  }
  s.list(2, ends);
  list_axes(s, 3, axes, x.size());
  if (has_steps) s.list(4, steps);
}

// A list with a number from `low` to `high` for each axis.
void list_for_each_axis(Sketch& s, int64_t low, int64_t high) {
  std::vector<int64_t> numbers(s.input(0, s.shape(1, 4)).size());
  for (int64_t& number : numbers) number = s.between(low, high);
  s.list(1, numbers);
}

void pad(Sketch& s) {
  const size_t rank = s.input(0, s.shape(1, 4)).size();
  const bool has_axes = s.wants(3) && s.chance(0.4);
  const std::vector<int64_t> axes = has_axes ? s.some_axes(rank) : std::vector<int64_t>(rank);
  const int64_t least = s.chance(0.2) ? -1 : 0;
  // A backend may pad only the last axes, as of an image.
  const size_t plain = !has_axes && rank > 2 && s.chance(0.4) ? 2 : 0;
  std::vector<int64_t> pads(2 * axes.size());
  for (size_t i = 0; i < pads.size(); ++i) {
    if (i % axes.size() >= plain) pads[i] = s.between(least, 3);
  }
  s.list(1, pads);
  s.optional(2, {});
  if (has_axes) list_axes(s, 3, axes, rank);
}

void blocks(Sketch& s) {
  const int64_t size = s.between(2, 3);
  s.set("blocksize", size);
  const int64_t side = s.is("SpaceToDepth") ? size : 1;
  const int64_t depth = s.is("SpaceToDepth") ? 1 : size * size;
  s.input(0, {s.between(1, 2), s.between(1, 3) * depth, s.between(1, 4) * side,
              s.between(1, 4) * side});
}

void gather(Sketch& s) {
  const Shape x = s.input(0, s.shape(1, 4));
  const auto length = static_cast<double>(x[s.axis(x)]);
  Shape picked(s.between(0, 2));
  for (int64_t& dim : picked) dim = s.between(1, 4);
  s.input(1, picked, {s.chance(0.3) ? -length : 0, length - 1});
}

/// How a scatter's indices may repeat: the order of two plain writes to one place is not defined.
enum class Places : uint8_t { Any, Distinct, One };

Places places_of(Sketch& s) {
  if (!s.is("ScatterElements") && !s.is("ScatterND")) return Places::Any;
  const bool reduces = s.chance(0.4);
  s.set(string_attribute("reduction", reduces ? s.one_of({"add", "mul", "max", "min"}) : "none"));
  if (reduces) return Places::Any;
  return !s.is_computed(1) && s.chance(0.7) ? Places::Distinct : Places::One;
}

void by_element(Sketch& s) {
  const Shape x = s.input(0, s.shape(1, 4));
  const size_t axis = s.axis(x);
  const int64_t length = x[axis];
  const Places places = places_of(s);
  Shape picked = x;
  for (int64_t& dim : picked) dim = dim > 1 && s.chance(0.3) ? s.between(1, dim - 1) : dim;
  picked[axis] = s.between(1, places == Places::Any ? 5 : std::min<int64_t>(length, 5));
  if (places == Places::One) picked[axis] = 1;
  const int64_t least = s.chance(0.3) ? -length : 0;
  if (places == Places::Distinct) {
    const std::vector<int64_t> first = distinct_below(s, length, picked[axis]);
    const int64_t inner =
        volume_of({picked.begin() + static_cast<int64_t>(axis) + 1, picked.end()});
    std::vector<double> indices(volume_of(picked));
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      const int64_t line = (i % inner) + (i / inner / picked[axis]);
      indices[i] = static_cast<double>(least + ((first[i / inner % picked[axis]] + line) % length));
    }
    s.literal(1, picked, indices);
  } else {
    s.input(1, picked, {static_cast<double>(least), static_cast<double>(length - 1)});
  }
  if (s.is("ScatterElements")) s.input(2, picked);
}

void by_coordinates(Sketch& s) {
  const Shape x = s.input(0, s.shape(1, 4));
  const int64_t batches = s.is("GatherND") && x.size() > 1 && s.chance(0.2) ? 1 : 0;
  const int64_t depth = s.between(1, std::ssize(x) - batches);
  const auto first = x.begin() + batches;
  const Places places = places_of(s);
  const int64_t volume = volume_of({first, first + depth});
  const int64_t count = places == Places::One ? 1 : s.between(1, std::min<int64_t>(volume, 5));
  if (batches > 0) s.set("batch_dims", batches);
  if (places == Places::Distinct) {
    std::vector<double> indices;
    for (int64_t place : distinct_below(s, volume, count)) {
      for (int64_t i = 0; i < depth; place /= x[i++])
        indices.push_back(static_cast<double>(place % x[i]));
    }
    s.literal(1, {count, depth}, indices);
  } else {
    Range indices = indices_below(*std::min_element(first, first + depth));
    if (s.chance(0.3)) indices.low = -indices.high - 1;
    s.input(1, batches > 0 ? Shape{x[0], count, depth} : Shape{count, depth}, indices);
  }
  Shape updates = {count};
  updates.insert(updates.end(), x.begin() + depth, x.end());
  if (s.is("ScatterND")) s.input(2, updates);
}

void tensor_scatter(Sketch& s) {
  Shape x = s.input(0, s.shape(3, 4));
  int64_t& along = x.at(x.size() - 2);
  const int64_t length = std::exchange(along, s.between(1, along));
  s.input(1, x);
  s.optional(2, {x[0]}, indices_below(length - along + 1));
}

void reverse_sequence(Sketch& s) {
  const Shape x = s.input(0, s.shape(2, 4));
  const int64_t time = s.between(0, 1);
  s.set("time_axis", time);
  s.set("batch_axis", 1 - time);
  s.input(1, {x.at(1 - time)}, {1, static_cast<double>(x.at(time))});
}

void triangle(Sketch& s) {
  s.input(0, s.shape(2, 4));
  s.optional(1, {});
}

void one_hot(Sketch& s) {
  const int64_t depth = s.between(1, 6);
  s.input(0, s.shape(0, 3), indices_below(depth));
  s.literal(1, {}, {static_cast<double>(depth)});
  s.input(2, {2});
  s.set("axis", s.one_of<int64_t>({-1, 0}));
}

void compress(Sketch& s) {
  const Shape x = s.input(0, s.shape(1, 4));
  s.input(1, {s.chance(0.5) ? x[s.axis(x)] : volume_of(x)});
}

void range(Sketch& s) {
  const auto start = static_cast<double>(s.between(-5, 5));
  const double step = s.one_of({1.0, 2.0, -3.0});
  s.literal(0, {}, {start});
  s.literal(1, {}, {start + (step * static_cast<double>(s.between(1, 9)))});
  s.literal(2, {}, {step});
}

void eye(Sketch& s) {
  s.input(0, s.shape(2, 2));
  s.set("k", s.between(-2, 2));
}

void expand(Sketch& s) {
  const Shape from = s.input(0, s.broadcast_to(s.hint()));
  // The target broadcasts too.
  Shape to = s.hint();
  for (size_t back = 1; back <= std::min(from.size(), to.size()); ++back) {
    int64_t& dim = to[to.size() - back];
    if (dim == from[from.size() - back] && s.chance(0.3)) dim = 1;
  }
  if (!to.empty() && to.size() == from.size() && to[0] == 1 && s.chance(0.5)) to.erase(to.begin());
  s.list(1, to);
}

}  // namespace

std::vector<RecipeRow> layout_recipes() {
  return {
      {"Reshape", reshape},
      {"Flatten", [](Sketch& s) { s.axis(s.input(0, s.shape(1))); }},
      {"Squeeze", squeeze},
      {"Unsqueeze", unsqueeze},
      {"Transpose", transpose},
      {"Concat", concat},
      {"Split", split},
      {"Slice", slice},
      {"Expand", expand},
      {"Tile", [](Sketch& s) { list_for_each_axis(s, 1, 3); }},
      {"CenterCropPad", [](Sketch& s) { list_for_each_axis(s, 1, 6); }},
      {"Pad", pad},
      {"DepthToSpace SpaceToDepth", blocks},
      {"Gather", gather},
      {"GatherElements ScatterElements", by_element},
      {"GatherND ScatterND com.microsoft::GatherND", by_coordinates},
      {"TensorScatter", tensor_scatter},
      {"ReverseSequence", reverse_sequence},
      {"Trilu com.microsoft::Trilu", triangle},
      {"OneHot", one_hot},
      {"Compress", compress},
      {"EyeLike", eye},
      {"ConstantOfShape", [](Sketch& s) { s.list(0, s.hint()); }},
      {"Range", range},
  };
}

}  // namespace tenon::check
