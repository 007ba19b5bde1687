#include "lowering/step.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

bool continues_into_next(const Operands& operands, size_t axis) {
  return std::all_of(operands.begin(), operands.end(), [&](const View& view) {
    return !view || view.strides[axis] == view.strides[axis + 1] * view.dims[axis + 1];
  });
}

int access_of(const View& view) {
  if (has_aligned_quads(view)) return kVector;
  return view.dims.back() == 1 || view.strides.back() == 0 ? kSplat : kGather;
}

/// Of the first `count` axes, which all operands share, drops those of size 1 and joins those that
/// are evenly spaced in every operand. Returns how many are left.
size_t merge_axes(Operands& operands, size_t count) {
  for (size_t axis = count; axis-- > 0;) {
    const int64_t dim = operands.back().dims[axis];
    if (dim != 1 && (axis + 1 == count || !continues_into_next(operands, axis))) continue;
    for (View& view : operands) {
      if (!view) continue;
      if (dim != 1) view.dims[axis + 1] *= dim;
      view.dims.erase(view.dims.begin() + axis);
      view.strides.erase(view.strides.begin() + axis);
    }
    --count;
  }
  return count;
}

void append_unit_axis(Operands& operands) {
  for (View& view : operands) {
    view.dims.push_back(1);
    view.strides.push_back(0);
  }
}

}  // namespace

Step make_exact_step(Kernel kernel, const Operands& operands, size_t outer_rank,
                     Activation activation) {
  require(outer_rank <= kMaxRank, "it walks more than 8 axes");
  Step step;
  step.kernel = kernel;
  step.variant.outer_rank = static_cast<int32_t>(outer_rank);
  step.variant.activation = activation.function;
  Parameters& p = step.parameters;
  p.alpha = activation.alpha;
  p.beta = activation.beta;
  p.scale = 1;
  p.columns = operands.back().dims.back();
  step.work = kElementWork * operands.back().size();

  for (size_t i = 0; i < operands.size(); ++i) {
    const View& view = operands[i];
    if (!view) continue;
    attach(step, i + 1 == operands.size() ? kOutput : static_cast<Operand>(i), view);
    step.variant.access[i] = access_of(view);
    p.offsets[i] = view.place.offset;
    p.steps[i] = view.strides.back();
    p.row_steps[i] = view.strides[outer_rank];
    for (size_t inner = 0; inner < outer_rank; ++inner) {
      p.dims[inner / 4][inner % 4] = view.dims[outer_rank - 1 - inner];
      p.strides[inner][i] = view.strides[outer_rank - 1 - inner];
    }
  }
  return step;
}

Step make_step(Kernel kernel, Operands operands, size_t outer_rank, Activation activation) {
  outer_rank = merge_axes(operands, outer_rank);
  return make_exact_step(kernel, operands, outer_rank, activation);
}

Step make_flat_step(Kernel kernel, const Operands& operands, Grain grain, const Limits& limits,
                    Activation activation) {
  const View& output = operands.back();
  const Order order = output.memory_order();
  Operands walked;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i]) walked[i] = operands[i].broadcast_to(output.dims).permuted(order);
  }
  size_t rank = merge_axes(walked, output.rank());
  // A quad of gather.comp has one index.
  const bool is_mixed = kernel == Kernel::Gather && rank > 0 && walked[1].strides.back() != 0;
  if (rank == 0 || grain == Grain::Element || is_mixed) {
    append_unit_axis(walked);
    ++rank;
  }
  Step step = make_exact_step(kernel, walked, rank - 1, activation);
  const int64_t columns = step.parameters.columns;
  deal_to_threads(step, output.size() / columns * divide_up<int64_t>(columns, 4), limits);
  return step;
}

void attach(Step& step, Operand operand, const View& view) {
  if (!view) return;
  step.slots[operand] = view.place.buffer;
  step.variant.formats[operand] = format_of(view);
}

void set_threads(Step& step, int x, int y) {
  step.variant.threads = x * y;
  step.variant.threads_x = x;
  step.variant.threads_y = y;
}

int usual_threads(const Limits& limits) {
  if (limits.software) return 64;
  return limits.max_threads >= 256 ? 256 : 128;  // every device has 128
}

void deal_to_threads(Step& step, int64_t count, const Limits& limits) {
  set_threads(step, usual_threads(limits), 1);
  step.parameters.count = count;
  step.groups = divide_up<int64_t>(count, step.variant.threads);
}

}  // namespace tenon::vulkan
