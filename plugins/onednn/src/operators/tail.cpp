#include "operators/tail.hpp"

#include "operators/bytes.hpp"
#include "operators/quantization.hpp"

namespace tenon::onednn {
namespace {

Value other_operand(Node node, Value operand) {
  return node.input(node.input(0) == operand ? 1 : 0);
}

/// x * Sigmoid(x), as exporters spell Swish.
void take_spelled_swish(const Builder& builder, Tail& tail) {
  const plugin::Span<int32_t> readers = builder.region().readers(tail.output);
  if (readers.size() != 2 || builder.is_output(tail.output)) return;
  const Node sigmoid = builder.node(readers[0]);
  const Node product = builder.node(readers[1]);
  if (sigmoid.op() != "Sigmoid" || product.op() != "Mul") return;
  if (builder.only_reader(sigmoid.output()).index() != product.index()) return;
  tail.nodes.push_back(sigmoid);
  tail.nodes.push_back(product);
  tail.activation = {Function::Swish, 1};
  tail.output = product.output();
}

/// `reshaped` says that the tail's output no longer has the layer's shape.
bool take_sum(const Builder& builder, Node sum, const TailRules& rules, bool reshaped, Tail& tail) {
  if (sum.op() != "Add" || sum.output().shape() != tail.output.shape()) return false;
  const Value other = other_operand(sum, tail.output);
  if (!tail.bias && !reshaped && is_bias_for(builder, other, tail.output, rules.feature_axis)) {
    tail.bias = other;
    return true;
  }
  // Of two layers that feed one sum, the later takes it.
  if (!rules.takes_addend || tail.addend || !builder.is_ready(other)) return false;
  if (other.size() != tail.output.size()) return false;
  tail.addend = other;
  return true;
}

}  // namespace

bool is_bias_for(const Builder& builder, Value constant, Value value, int64_t axis) {
  const int64_t own_axis = axis - (value.rank() - constant.rank());
  return builder.is_weights(constant) && own_axis >= 0 &&
         constant.dim(own_axis) == value.dim(axis) &&
         constant.size() == static_cast<size_t>(value.dim(axis));
}

void Tail::absorb(Builder& builder) const {
  for (const Node node : nodes) builder.absorb(node);
}

Tail find_tail(const Builder& builder, Value output, Value bias, const TailRules& rules) {
  Tail tail = {output, bias};
  const auto take = [&](Node node) {
    tail.nodes.push_back(node);
    tail.output = node.output();
  };
  // An activation and a rounding are up to four more nodes.
  bool reshaped = false;
  Node next = builder.only_reader(output);
  for (; next && tail.nodes.room() > 4; next = builder.only_reader(tail.output)) {
    if (rules.crosses_reshapes && next.op() == "Reshape") {
      reshaped = true;
    } else if (!take_sum(builder, next, rules, reshaped, tail)) {
      break;
    }
    take(next);
  }
  if (!next) {
    take_spelled_swish(builder, tail);
  } else if (const std::optional<Activation>& activation = builder.region().activation(next)) {
    tail.activation = *activation;
    take(next);
  }
  next = builder.only_reader(tail.output);
  if (gives_bytes(builder, next)) return tail;
  if (const std::optional<FusedRounding> fused = rounding_of(builder, next)) {
    tail.activation.rounding = fused->rounding;
    tail.activation.rounding.divides = false;
    take(next);
    take(fused->last);
  }
  return tail;
}

}  // namespace tenon::onednn
