// Operators that read at indices. One that is out of range fails the run, as on the CPU.
#include "operators/operators.hpp"

namespace tenon::vulkan {
namespace {

/// The most axes that one list of indices addresses: Parameters::sizes has four entries.
constexpr int64_t kMostIndexedAxes = 4;

/// `data` and `indices` have the output's shape. `indexed` has the axes that each list addresses.
Step make_gather_step(Lowering& lowering, int operation, const Operands& operands,
                      const View& indexed) {
  const Grain grain = format_of(operands[0]) == kInt64 ? Grain::Element : Grain::Quad;
  Step step = make_flat_step(Kernel::Gather, operands, grain, lowering.limits());
  step.variant.operation = operation;
  step.parameters.depth = static_cast<int32_t>(indexed.rank());
  for (size_t i = 0; i < indexed.rank(); ++i) {
    step.parameters.sizes[i] = indexed.dims[i];
    step.parameters.own_steps[i] = indexed.strides[i];
  }
  if (operation == kLookUp) lowering.watch(step);
  return step;
}

/// The axes [first, end) of a view.
View axes_of(const View& view, size_t first, size_t end) {
  return {view.place, Dims(view.dims.begin() + first, view.dims.begin() + end),
          Dims(view.strides.begin() + first, view.strides.begin() + end)};
}

/// With `dims` in place of the axes [first, end), all at one place.
View with_spread_axes(View view, size_t first, size_t end, const Dims& dims) {
  view.dims.insert(view.dims.erase(view.dims.begin() + first, view.dims.begin() + end),
                   dims.begin(), dims.end());
  view.strides.insert(view.strides.erase(view.strides.begin() + first, view.strides.begin() + end),
                      dims.size(), 0);
  return view;
}

/// With `count` more axes of one element at its end.
View with_trailing_axes(const View& view, size_t count) {
  return view ? with_spread_axes(view, view.rank(), view.rank(), Dims(count, 1)) : view;
}

}  // namespace

View take(Lowering& lowering, const View& x, size_t axis, const View& indices, Format format,
          int operation, const View& weights) {
  const size_t rank = indices.rank() - (weights ? 1 : 0);
  const View places = axes_of(indices, 0, rank);
  const View data = with_spread_axes(x, axis, axis + 1, places.dims);
  View result = lowering.temporary({data.dims, format}, rank == 1 ? x.memory_order() : Order());
  const size_t inner = x.rank() - axis - 1;
  const View factors = weights ? with_trailing_axes(axes_of(weights, 0, rank), inner) : View();
  Step step = make_gather_step(lowering, operation,
                               {data, with_trailing_axes(places, inner), factors, result},
                               axes_of(x, axis, axis + 1));
  if (weights) {
    step.parameters.depth = indices.dims.back();
    step.parameters.own_offset = 1;
    step.loop_steps = indices.dims.back() + 8;
    step.work *= indices.dims.back();
  }
  lowering.emit(std::move(step));
  return result;
}

View take(Lowering& lowering, const View& x, size_t axis, const Dims& picks) {
  require(x.dims[axis] <= (1 << 24), "an axis has more than 2^24 elements");
  const View indices =
      lowering.table({picks.begin(), picks.end()}, {static_cast<int64_t>(picks.size())}, kInt32);
  return take(lowering, x, axis, indices, format_of(x), kLookUpOrZero);
}

void lower_gather(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const int64_t axis = node.get_int("axis");
  const Target target = lowering.target(node.output());
  if (node.input(1).is_constant() && node.input(1).size() == 1) {
    const int64_t index = integers_of(node.input(1))[0];
    if (index >= -x.dims[axis] && index < x.dims[axis]) {
      const View one = x.sliced(axis, index < 0 ? index + x.dims[axis] : index, 1);
      return lowering.define(node.output(), lowering.reshape(one, target.dims));
    }
  }
  lowering.define(node.output(),
                  take(lowering, x, axis, lowering.view(node.input(1)), target.format));
}

void lower_gather_elements(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const auto axis = static_cast<size_t>(node.get_int("axis"));
  const View result = lowering.temporary(lowering.target(node.output()));
  View data = {x.place, result.dims, x.strides};
  data.strides[axis] = 0;
  for (size_t other = 0; other < x.rank(); ++other) {
    require(other == axis || result.dims[other] <= x.dims[other], "its indices outgrow its data");
  }
  lowering.emit(make_gather_step(lowering, kLookUp,
                                 {data, lowering.view(node.input(1)), {}, result},
                                 axes_of(x, axis, axis + 1)));
  lowering.define(node.output(), result);
}

void lower_gather_nd(Lowering& lowering, const Node& node) {
  const View x = lowering.view(node.input(0));
  const View indices = lowering.view(node.input(1));
  require(indices.dims.back() <= kMostIndexedAxes, "it indexes more than 4 axes");
  const auto batch = static_cast<size_t>(node.get_int("batch_dims"));
  const size_t end = batch + indices.dims.back();
  const View places = axes_of(indices, 0, indices.rank() - 1);
  const View data = with_spread_axes(x, batch, end, axes_of(places, batch, places.rank()).dims);
  const View result = lowering.temporary(lowering.target(node.output()));
  Step step = make_gather_step(lowering, kLookUp,
                               {data, with_trailing_axes(places, x.rank() - end), {}, result},
                               axes_of(x, batch, end));
  step.parameters.own_offset = indices.strides.back();
  lowering.emit(std::move(step));
  lowering.define(node.output(), result);
}

}  // namespace tenon::vulkan
