// Operators that move elements to or from places that data names.
#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/arithmetic.hpp"

namespace tenon::portable {
namespace {

/// Blocks of `block` elements in input 0, each named by its first element.
struct Blocks {
  Shape starts;
  int64_t block;
};

/// For GatherElements and ScatterElements.
Blocks element_blocks(Call& call) {
  const Value data = call.in(0);
  const int64_t axis = call.integer("axis");
  const int64_t length = data.dim(axis);
  const Shape indices = call.list(1);
  Dims strides = dense_strides(data.shape());
  const int64_t stride = std::exchange(strides[axis], 0);
  auto* starts = call.temporary<int64_t>(call.in(1).shape());
  for_each_row(call, call.in(1).shape(), {strides}, [&](const Row& row) {
    for (int64_t i = 0; i < row.count; ++i) {
      starts[row.at + i] =
          row.offset[0] + i * row.step[0] + checked_index(indices[row.at + i], length) * stride;
    }
  });
  return {Shape(starts, indices.size()), 1};
}

/// For GatherND and ScatterND.
Blocks tuple_blocks(Call& call) {
  const Shape data = call.in(0).shape();
  const Value tuples = call.in(1);
  const int64_t batch_axes = call.integer("batch_dims");
  const int64_t depth = tuples.dim(-1);
  const int64_t count = product(tuples.shape(), 0, tuples.rank() - 1);
  const int64_t per_batch = product(tuples.shape(), batch_axes, tuples.rank() - 1);
  const int64_t block = product(data, batch_axes + depth);
  const auto* indices = call.read<int64_t>(1);
  auto* starts = call.temporary<int64_t>({count});
  for (int64_t i = 0; i < count; ++i) {
    int64_t at = i / per_batch;
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t size = data[batch_axes + k];
      at = at * size + checked_index(indices[i * depth + k], size);
    }
    starts[i] = at * block;
  }
  return {Shape(starts, count), block};
}

void gather(Call& call) {
  const Around around(call.in(0).shape(), call.integer("axis"));
  const Shape indices = call.list(1);
  auto* picks = call.temporary<int64_t>(call.in(1).shape());
  for (size_t i = 0; i < indices.size(); ++i) picks[i] = checked_index(indices[i], around.length);
  take(call, around, Shape(picks, indices.size()), call.width(), call.in_bytes(0),
       call.out_bytes());
}

template <Blocks (*Find)(Call&)>
void gather_blocks(Call& call) {
  const Blocks blocks = Find(call);
  const size_t width = call.width();
  const char* data = call.in_bytes(0);
  char* target = call.out_bytes();
  if (blocks.block == 1) {
    const int64_t count = size_of(call.in(0));
    return take(call, Around(Shape(&count, 1), 0), blocks.starts, width, data, target);
  }
  for (const int64_t start : blocks.starts) {
    copy_bytes(target, data + start * width, blocks.block * width);
    target += blocks.block * width;
  }
}

template <class T>
void scatter_reducing(Call& call, const Blocks& blocks, std::string_view reduction) {
  T (*reduce)(T, T) = [](T a, T b) { return a + b; };
  if (reduction == "mul") reduce = [](T a, T b) { return a * b; };
  if (reduction == "max") reduce = [](T a, T b) { return Larger()(a, b); };
  if (reduction == "min") reduce = [](T a, T b) { return Smaller()(a, b); };
  T* y = call.write<T>();
  copy_bytes(y, call.read<T>(0), size_of(call.out()) * sizeof(T));
  const T* update = call.read<T>(2);
  for (const int64_t start : blocks.starts) {
    for (int64_t i = start; i < start + blocks.block; ++i) y[i] = reduce(y[i], *update++);
  }
}

void scatter_to(Call& call, const Blocks& blocks) {
  const std::string_view reduction = call.text("reduction", "none");
  if (reduction != "none") {
    return with_number_type(call.out().dtype(), [&](auto type) {
      scatter_reducing<decltype(type)>(call, blocks, reduction);
    });
  }
  copy_input(call);
  const size_t width = call.width();
  const char* update = call.in_bytes(2);
  char* target = call.out_bytes();
  for (const int64_t start : blocks.starts) {
    copy_bytes(target + start * width, update, blocks.block * width);
    update += blocks.block * width;
  }
}

Verdict check_scatter(const Node& node, const Options& options) {
  if (node.input(0).dtype() == DType::String && node.get_string("reduction", "none") != "none") {
    return decline("strings cannot be reduced");
  }
  return whole_bytes(node, options);
}

void tensor_scatter(Call& call) {
  const Value cache = call.in(0);
  const int64_t axis = checked_index(call.integer("axis"), cache.rank());
  const Around around(cache.shape(), axis);
  const int64_t count = call.in(1).dim(axis);
  const bool circular = call.text("mode") == "circular";
  const Shape starts = call.list(2);
  const size_t bytes = around.inner * call.width();
  copy_input(call);
  const char* update = call.in_bytes(1);
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    int64_t start = starts.empty() ? 0 : starts[outer / (around.outer / cache.dim(0))];
    if (circular) {
      start = start % around.length + around.length;
    } else if (start < 0 || start > around.length - count) {
      reject("write index " + std::to_string(start) + " puts " + std::to_string(count) +
             " entries outside a cache of " + std::to_string(around.length));
    }
    char* line = call.out_bytes() + outer * around.length * bytes;
    for (int64_t i = 0; i < count; ++i, update += bytes) {
      copy_bytes(line + (start + i) % around.length * bytes, update, bytes);
    }
  }
}

void reverse_sequence(Call& call) {
  const Value x = call.in(0);
  const int64_t time_axis = call.integer("time_axis");
  const int64_t batch_axis = 1 - time_axis;
  const Dims strides = dense_strides(axes_of(x.shape(), 0, 2));
  const size_t bytes = product(x.shape(), 2) * call.width();
  const Shape lengths = call.list(1);
  copy_input(call);
  for (int64_t batch = 0; batch < x.dim(batch_axis); ++batch) {
    const int64_t length = lengths[batch];
    check_sequence_length(length, x.dim(time_axis));
    const auto at = [&](int64_t time) {
      return (batch * strides[batch_axis] + time * strides[time_axis]) * bytes;
    };
    for (int64_t time = 0; time < length; ++time) {
      copy_bytes(call.out_bytes() + at(time), call.in_bytes(0) + at(length - 1 - time), bytes);
    }
  }
}

}  // namespace

Operators gather_operators() {
  return {
      moving("Gather", gather),
      moving("GatherElements", gather_blocks<element_blocks>),
      moving("GatherND", gather_blocks<tuple_blocks>),
      moving("ReverseSequence", reverse_sequence),
      moving(
          "ScatterElements", [](Call& call) { scatter_to(call, element_blocks(call)); },
          check_scatter),
      moving(
          "ScatterND", [](Call& call) { scatter_to(call, tuple_blocks(call)); }, check_scatter),
      moving("TensorScatter", tensor_scatter),
  };
}

}  // namespace tenon::portable
