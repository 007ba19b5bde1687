#include "operators/normalization.hpp"

#include <algorithm>
#include <cmath>

#include "steps/elementwise.hpp"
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
  const Place scale =
      plain ? rows_of(norm.input(1)).place
            : builder.row_major(builder.scalar(1).broadcast_to({static_cast<int64_t>(size)})).place;
  const Place shift = plain ? rows_of(norm.input(2)).place : Place();
  const View result = builder.allocate(dims_of(first));
  const Matrix output = *as_matrix(result, size);
  const float epsilon = norm.get_float("epsilon");
  const bool centres = norm.op() == "LayerNormalization";
  constexpr const char* kKinds[2][2] = {{"rms_norm", "add_rms_norm"},
                                        {"layer_norm", "add_layer_norm"}};
  builder.emit(kKinds[centres ? 1 : 0][second ? 1 : 0],
               {input.place, addend.place, scale, shift, output.place}, 0, [=](const Run& run) {
                 for_each_row(run.team, input.rows, size, [&](size_t row) {
                   run.kernels.layer_norm(run.read(input).row(row), run.read(addend).from(row).data,
                                          run.at(scale), run.at(shift), epsilon, centres,
                                          run.write(output).row(row), size);
                 });
               });
  if (plain) return builder.define(norm.output(), result);
  Chain chain(builder, result);
  chain.combine(Arithmetic::Multiply, builder.view(norm.input(1)));
  if (norm.input(2)) chain.combine(Arithmetic::Add, builder.view(norm.input(2)));
  builder.define(norm.output(), chain.finish());
}

void lower_row_norm(Builder& builder, Node norm) {
  emit_row_norm(builder, norm, norm.input(0), {});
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
  builder.define(norm.output(), Chain(builder, builder.view(norm.input(0)))
                                    .combine(Arithmetic::Subtract, by_channel(3))
                                    .combine(Arithmetic::Multiply, factor)
                                    .combine(Arithmetic::Add, by_channel(2))
                                    .finish());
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

Operators normalization_operators() {
  return {{"softmax", "Softmax", lower_softmax},
          {"log_softmax", "LogSoftmax", lower_log_softmax},
          {"layer_norm", "LayerNormalization", lower_row_norm, check_row_norm},
          {"rms_norm", "RMSNormalization", lower_row_norm, check_row_norm},
          {"batch_norm", "BatchNormalization", lower_batch_norm, check_batch_norm}};
}

}  // namespace tenon::onednn
