// Activations and arithmetic that no layer has absorbed.
#include "steps/elementwise.hpp"

#include "operators/reduction.hpp"
#include "operators/tail.hpp"

namespace tenon::onednn {
namespace {

Verdict check_clip(Node clip) {
  return activation_of(clip) ? accept() : decline("a limit is computed at run time");
}

void lower_activation(Builder& builder, Node node) {
  builder.define(node.output(),
                 emit_activation(builder, *activation_of(node), builder.view(node.input(0))));
}

template <Arithmetic kOperation>
void lower_arithmetic(Builder& builder, Node node) {
  if (kOperation == Arithmetic::Add && lower_sum_with_norm(builder, node)) return;
  builder.define(node.output(),
                 emit_arithmetic(builder, kOperation, builder.view(node.input(0)),
                                 builder.view(node.input(1)), dims_of(node.output())));
}

}  // namespace

Operators elementwise_operators() {
  return {{"relu", "Relu", lower_activation},
          {"clip", "Clip", lower_activation, check_clip},
          {"leaky_relu", "LeakyRelu", lower_activation},
          {"hard_sigmoid", "HardSigmoid", lower_activation},
          {"hard_swish", "HardSwish", lower_activation},
          {"sigmoid", "Sigmoid", lower_activation},
          {"swish", "Swish", lower_activation},
          {"tanh", "Tanh", lower_activation},
          {"gelu", "Gelu", lower_activation},
          {"sqrt", "Sqrt", lower_activation},
          {"add", "Add", lower_arithmetic<Arithmetic::Add>},
          {"sub", "Sub", lower_arithmetic<Arithmetic::Subtract>},
          {"mul", "Mul", lower_arithmetic<Arithmetic::Multiply>},
          {"div", "Div", lower_arithmetic<Arithmetic::Divide>}};
}

}  // namespace tenon::onednn
