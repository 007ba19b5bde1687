#include "operators/tail.hpp"

#include <cfloat>

namespace tenon::onednn {
namespace {

std::optional<Activation> clip_activation(Node clip) {
  Activation clamp = {Function::Clamp, -FLT_MAX, FLT_MAX};
  for (const size_t i : {1, 2}) {
    const Value limit = clip.input(i);
    if (limit && !limit.is_constant()) return std::nullopt;
    if (limit) (i == 1 ? clamp.alpha : clamp.beta) = *limit.data<float>();
  }
  return clamp;
}

Value other_operand(Node node, Value operand) {
  return node.input(node.input(0) == operand ? 1 : 0);
}

/// x * Sigmoid(x), as exporters spell Swish.
bool take_spelled_swish(const Builder& builder, Tail& tail) {
  const plugin::Span<int32_t> readers = builder.readers(tail.output);
  if (readers.size() != 2 || builder.is_output(tail.output)) return false;
  const Node sigmoid = builder.node(readers[0]);
  const Node product = builder.node(readers[1]);
  if (sigmoid.op() != "Sigmoid" || product.op() != "Mul") return false;
  if (builder.only_reader(sigmoid.output()).index() != product.index()) return false;
  tail.nodes.insert(tail.nodes.end(), {sigmoid, product});
  tail.activation = {Function::Swish, 1};
  tail.output = product.output();
  return true;
}

/// `reshaped` says that the tail's output no longer has the layer's shape.
bool take_sum(const Builder& builder, Node sum, const TailRules& rules, bool reshaped, Tail& tail) {
  if (sum.op() != "Add" || sum.output().shape() != tail.output.shape()) return false;
  const Value other = other_operand(sum, tail.output);
  if (!tail.bias && !reshaped && is_bias_for(other, tail.output, rules.feature_axis)) {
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

std::optional<Activation> activation_of(Node node) {
  const std::string_view op = node.op();
  if (op == "Relu") return Activation{Function::Clamp, 0, kInfinity};
  if (op == "Clip") return clip_activation(node);
  if (op == "LeakyRelu") return Activation{Function::LeakyRelu, node.get_float("alpha")};
  if (op == "HardSigmoid") {
    return Activation{Function::HardSigmoid, node.get_float("alpha"), node.get_float("beta")};
  }
  if (op == "HardSwish") return Activation{Function::HardSwish};
  if (op == "Sigmoid") return Activation{Function::Sigmoid};
  if (op == "Swish") return Activation{Function::Swish, node.get_float("alpha", 1)};
  if (op == "Tanh") return Activation{Function::Tanh};
  if (op == "Sqrt") return Activation{Function::Sqrt};
  if (op != "Gelu") return std::nullopt;
  return Activation{node.get_string("approximate") == "tanh" ? Function::GeluTanh : Function::Gelu};
}

bool is_bias_for(Value constant, Value value, int64_t axis) {
  const int64_t own_axis = axis - (value.rank() - constant.rank());
  return constant.is_constant() && own_axis >= 0 && constant.dim(own_axis) == value.dim(axis) &&
         constant.size() == static_cast<size_t>(value.dim(axis));
}

void Tail::absorb(Builder& builder) const {
  for (const Node node : nodes) builder.absorb(node);
}

Tail find_tail(const Builder& builder, Value output, Value bias, const TailRules& rules) {
  Tail tail = {output, bias};
  bool reshaped = false;
  while (const Node next = builder.only_reader(tail.output)) {
    const std::optional<Activation> activation = activation_of(next);
    if (activation && (rules.takes_activation == nullptr || rules.takes_activation(*activation))) {
      tail.activation = *activation;
      tail.nodes.push_back(next);
      tail.output = next.output();
      return tail;
    }
    if (rules.crosses_reshapes && next.op() == "Reshape") {
      reshaped = true;
    } else if (!take_sum(builder, next, rules, reshaped, tail)) {
      return tail;
    }
    tail.nodes.push_back(next);
    tail.output = next.output();
  }
  take_spelled_swish(builder, tail);
  return tail;
}

}  // namespace tenon::onednn
