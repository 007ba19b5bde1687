// LSTM and GRU.
#include "steps/recurrent.hpp"

#include "operators/operators.hpp"

namespace tenon::onednn {
namespace {

Verdict check_recurrent(Node node) {
  // The last four are DynamicQuantizeLSTM's scales and zero points.
  for (const size_t input : {1, 2, 3, 8, 9, 10, 11}) {
    const Value weights = node.input(input);
    if (weights && !is_fixed(weights)) return decline("the weights are computed at run time");
  }
  if (node.input(7)) return decline("it has peepholes");
  if (node.has("clip")) return decline("it clips its gates");
  if (node.get_int("input_forget") != 0) return decline("it couples two gates");
  const std::vector<std::string_view> names = node.get_strings("activations");
  const size_t each = node.op() == "GRU" ? 2 : 3;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != (i % each == 0 ? "Sigmoid" : "Tanh")) {
      return decline("its activations are not the usual ones");
    }
  }
  return accept();
}

void lower_recurrent(Builder& builder, Node node) {
  const bool batch_first = node.get_int("layout") != 0;
  const Dims order = batch_first ? Dims{1, 0, 2} : Dims{0, 1, 2};
  const auto state = [&](Value value) {
    return value ? builder.row_major(builder.view(value).permuted(order)).place : Place();
  };
  Recurrent::Cell cell = Recurrent::Cell::Lstm;
  if (node.op() == "GRU") {
    cell = node.get_int("linear_before_reset") != 0 ? Recurrent::Cell::GruResettingLate
                                                    : Recurrent::Cell::Gru;
  }
  const RecurrentResult result = emit_recurrent(
      builder,
      {cell, node.get_string("direction") == "reverse", builder.view(node.input(0)).permuted(order),
       node.input(1), node.input(2), node.input(3),
       node.input(4) ? builder.row_major(builder.held(node.input(4))).place : Place(),
       state(node.input(5)), state(node.input(6)), node.input(8), node.input(9), node.input(10),
       node.input(11)});
  const View outputs[] = {result.all.permuted(batch_first ? Dims{1, 0, 2, 3} : Dims{0, 2, 1, 3}),
                          result.last_hidden.permuted(order), result.last_cell.permuted(order)};
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i)) builder.define(node.output(i), outputs[i]);
  }
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"lstm", "LSTM", lower_recurrent, check_recurrent},
      {"quantized_lstm", "com.microsoft::DynamicQuantizeLSTM", lower_recurrent, check_recurrent},
      {"gru", "GRU", lower_recurrent, check_recurrent}};
}

}  // namespace tenon::onednn
