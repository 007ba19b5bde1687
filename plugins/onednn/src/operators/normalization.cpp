#include "operators/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "operators/elementwise.hpp"
#include "steps/group_norm.hpp"
#include "steps/loop_nest.hpp"
#include "steps/reduce.hpp"

namespace tenon::onednn {
namespace {

void lower_softmax(Builder& builder, Node node) {
  const View given = builder.view(node.input(0));
  const Dims order = order_with_last(given.rank(), static_cast<size_t>(node.get_int("axis")));
  const View moved = given.permuted(order);
  const Matrix input = builder.matrix(moved, static_cast<size_t>(moved.dims.back()));
  const View result = builder.allocate(moved.dims);
  const Matrix output = *as_matrix(result, input.columns);
  builder.emit("softmax", {input.place, output.place}, 0, [=](const Run& run) {
    for_each_row(run.team, input.rows, input.columns, [&](size_t row) {
      run.kernels.softmax(run.read(input).row(row), 1, nullptr, NAN, NAN,
                          run.write(output).row(row), input.columns);
    });
  });
  builder.define(node.output(), result.permuted(inverse_order(order)));
}

void lower_log_softmax(Builder& builder, Node node) {
  const View input = builder.view(node.input(0));
  const Axes axes = Axes().set(static_cast<size_t>(node.get_int("axis")));
  const View largest = emit_reduction(builder, Reduction::Largest, input, axes);
  const auto shifted = [&] { return Chain(builder, input).combine(Arithmetic::Subtract, largest); };
  const View total =
      emit_reduction(builder, Reduction::Sum, shifted().apply({Function::Exp}).finish(), axes);
  const View logarithm = Chain(builder, total).apply({Function::Log}).finish();
  builder.define(node.output(), shifted().combine(Arithmetic::Subtract, logarithm).finish());
}

bool is_row_norm(Node node) {
  return node.op() == "LayerNormalization" || node.op() == "RMSNormalization";
}

Verdict check_row_norm(Node norm) {
  if (norm.output(1) || norm.output(2)) return decline("the mean or the deviation is asked for");
  return norm.get_int("stash_type", 1) == 1 ? accept()
                                            : decline("its statistics are not in float32");
}

/// All but the input may be absent.
struct NormOperands {
  Matrix input;
  Matrix addend = {};
  Place scale = {};
  Place shift = {};
};

View normalised_rows(Builder& builder, Node norm, const Dims& dims, const NormOperands& given) {
  const View result = builder.allocate(dims);
  const Matrix output = *as_matrix(result, given.input.columns);
  const float epsilon = norm.get_float("epsilon");
  const bool centres = norm.op() != "RMSNormalization";
  constexpr const char* kKinds[2][2] = {{"rms_norm", "add_rms_norm"},
                                        {"layer_norm", "add_layer_norm"}};
  builder.emit(kKinds[centres ? 1 : 0][given.addend.place ? 1 : 0],
               {given.input.place, given.addend.place, given.scale, given.shift, output.place}, 0,
               [=](const Run& run) {
                 for_each_row(run.team, output.rows, output.columns, [&](size_t row) {
                   run.kernels.layer_norm(run.read(given.input).row(row),
                                          run.read(given.addend).from(row).data,
                                          run.at(given.scale), run.at(given.shift), epsilon,
                                          centres, run.write(output).row(row), output.columns);
                 });
               });
  return result;
}

void emit_row_norm(Builder& builder, Node norm, Value first, Value second) {
  const plugin::Shape shape = first.shape();
  const auto axis = static_cast<size_t>(norm.get_int("axis"));
  const size_t size = plugin::element_count({shape.data() + axis, shape.size() - axis});
  const auto rows_of = [&](Value value) {
    return value ? builder.matrix(builder.view(value), size) : Matrix();
  };
  const auto is_one_row = [&](Value factor) {
    return !factor || (factor.size() == size && factor.shape().size() <= shape.size() - axis);
  };
  const Matrix input = rows_of(first);
  const Matrix addend = rows_of(second);
  // A scale or a bias that broadcasts in another way is applied afterwards.
  const bool plain = is_one_row(norm.input(1)) && is_one_row(norm.input(2));
  const Place scale = plain ? rows_of(norm.input(1)).place : Place();
  const Place shift = plain ? rows_of(norm.input(2)).place : Place();
  const View result = normalised_rows(builder, norm, dims_of(first), {input, addend, scale, shift});
  if (plain) return builder.define(norm.output(), result);
  Chain chain(builder, result);
  chain.combine(Arithmetic::Multiply, builder.view(norm.input(1)));
  if (norm.input(2)) chain.combine(Arithmetic::Add, builder.view(norm.input(2)));
  builder.define(norm.output(), chain.finish());
}

void lower_row_norm(Builder& builder, Node norm) {
  emit_row_norm(builder, norm, norm.input(0), {});
}

/// A norm's scale or bias, which has an element for each channel or for each group, as [channels].
View by_channels(Builder& builder, Value list, int64_t channels) {
  const View column = builder.reshaped(builder.view(list), {list.dim(0), 1});
  return builder.reshaped(column.broadcast_to({list.dim(0), channels / list.dim(0)}), {channels});
}

void emit_group_norm(Builder& builder, Node norm, Value input, int64_t groups, Value output) {
  const View given = builder.view(input);
  const int64_t channels = given.dims[1];
  const auto spread = [&](const View& list, int64_t count) {
    Dims dims(given.rank(), 1);
    dims[0] = count;
    dims[1] = channels;
    return builder.reshaped(list, dims);
  };
  const View scale = spread(by_channels(builder, norm.input(1), channels), 1);
  const View bias = spread(by_channels(builder, norm.input(2), channels), 1);

  // A convolution leaves the channels last, and the next one wants them there.
  constexpr int64_t kLeastChannels = 8;
  const View pixels = given.permuted(order_with_last(given.rank(), 1));
  if (channels < kLeastChannels || pixels.strides.back() != 1) {
    const Matrix rows = builder.matrix(given, input.size() / (given.dims[0] * groups));
    Chain chain(builder, normalised_rows(builder, norm, given.dims, {rows}));
    chain.combine(Arithmetic::Multiply, scale).combine(Arithmetic::Add, bias);
    return finish_chain(builder, chain, output);
  }
  const GroupMoments moments = emit_group_moments(
      builder, builder.row_major(pixels), static_cast<size_t>(groups), norm.get_float("epsilon"));
  const View factor = Chain(builder, spread(moments.factor, given.dims[0]))
                          .combine(Arithmetic::Multiply, scale)
                          .finish();
  Chain chain(builder, given);
  chain.combine(Arithmetic::Subtract, spread(moments.mean, given.dims[0]))
      .combine(Arithmetic::Multiply, factor)
      .combine(Arithmetic::Add, bias);
  finish_chain(builder, chain, output);
}

void lower_group_norm(Builder& builder, Node norm) {
  const Value input = norm.input(0);
  emit_group_norm(builder, norm, input, norm.get_int("num_groups", input.dim(1)), norm.output());
}

Verdict check_batch_norm(Node norm) {
  return norm.get_int("training_mode") == 0 ? accept() : decline("it is in training mode");
}

void lower_batch_norm(Builder& builder, Node norm) {
  const auto by_channel = [&](size_t input) {
    return along_axis(builder, norm.input(input), 1, norm.input(0).rank());
  };
  const View factor = Chain(builder, by_channel(4))
                          .combine(Arithmetic::Add, builder.scalar(norm.get_float("epsilon")))
                          .apply({Function::Sqrt})
                          .combine(Arithmetic::Divide, by_channel(1), true)
                          .finish();
  Chain chain(builder, builder.view(norm.input(0)));
  chain.combine(Arithmetic::Subtract, by_channel(3))
      .combine(Arithmetic::Multiply, factor)
      .combine(Arithmetic::Add, by_channel(2));
  finish_chain(builder, chain, norm.output());
}

}  // namespace

bool lower_sum_with_norm(Builder& builder, Node sum) {
  const Node norm = builder.only_reader(sum.output());
  if (!norm || !is_row_norm(norm) || norm.input(0) != sum.output()) return false;
  if (sum.input(0).shape() != sum.input(1).shape()) return false;
  for (const Value factor : {norm.input(1), norm.input(2)}) {
    if (factor && !builder.is_ready(factor)) return false;
  }
  builder.absorb(norm);
  emit_row_norm(builder, norm, sum.input(0), sum.input(1));
  return true;
}

bool lower_reshape_with_norm(Builder& builder, Node reshape) {
  const Value input = reshape.input(0);
  const Value grouped = reshape.output();
  const Node norm = builder.only_reader(grouped);
  if (!norm || norm.op() != "InstanceNormalization" || norm.input(0) != grouped) return false;
  const Node back = builder.only_reader(norm.output());
  if (!back || back.op() != "Reshape" || back.output().shape() != input.shape()) return false;
  if (input.rank() < 3 || input.dim(0) != grouped.dim(0) || input.dim(1) % grouped.dim(1) != 0)
    return false;
  if (!builder.is_ready(norm.input(1)) || !builder.is_ready(norm.input(2))) return false;
  builder.absorb(norm);
  builder.absorb(back);
  emit_group_norm(builder, norm, input, grouped.dim(1), back.output());
  return true;
}

Operators normalization_operators() {
  return {{"softmax", "Softmax", lower_softmax},
          {"log_softmax", "LogSoftmax", lower_log_softmax},
          {"layer_norm", "LayerNormalization", lower_row_norm, check_row_norm},
          {"rms_norm", "RMSNormalization", lower_row_norm, check_row_norm},
          {"instance_norm", "InstanceNormalization", lower_group_norm},
          {"group_norm", "GroupNormalization", lower_group_norm, check_row_norm},
          {"batch_norm", "BatchNormalization", lower_batch_norm, check_batch_norm}};
}

}  // namespace tenon::onednn
