// Functions of elements that no layer has absorbed. Neighbours become one chain.
#include "operators/elementwise.hpp"

#include <algorithm>
#include <iterator>

#include "operators/bytes.hpp"
#include "operators/normalization.hpp"
#include "operators/quantization.hpp"
#include "steps/byte_elements.hpp"
#include "steps/copy.hpp"

namespace tenon::onednn {
namespace {

struct Binary {
  const char* pattern;
  std::string_view op;
  Arithmetic operation;
  bool swapped = false;
};

/// Those with more than two inputs fold them.
constexpr Binary kBinaries[] = {{"add", "Add", Arithmetic::Add},
                                {"mul", "Mul", Arithmetic::Multiply},
                                {"sub", "Sub", Arithmetic::Subtract},
                                {"div", "Div", Arithmetic::Divide},
                                {"pow", "Pow", Arithmetic::Power},
                                {"prelu", "PRelu", Arithmetic::Leak},
                                {"max", "Max", Arithmetic::Larger},
                                {"min", "Min", Arithmetic::Smaller},
                                {"sum", "Sum", Arithmetic::Add},
                                {"mean", "Mean", Arithmetic::Add},
                                {"and", "And", Arithmetic::Smaller},
                                {"or", "Or", Arithmetic::Larger},
                                {"equal", "Equal", Arithmetic::Equal},
                                {"less", "Less", Arithmetic::Less},
                                {"less_or_equal", "LessOrEqual", Arithmetic::AtMost},
                                {"greater", "Greater", Arithmetic::Less, true},
                                {"greater_or_equal", "GreaterOrEqual", Arithmetic::AtMost, true}};

const Binary* binary_of(std::string_view op) {
  const Binary* found = std::find_if(std::begin(kBinaries), std::end(kBinaries),
                                     [&](const Binary& binary) { return binary.op == op; });
  return found == std::end(kBinaries) ? nullptr : found;
}

/// A chain decodes bytes itself, a block at a time.
View operand_of(Builder& builder, Value value) {
  const View coded = coded_view(builder, value);
  return coded ? coded : builder.view(value);
}

/// Goes on from the node's input at `position`. Returns the last node that it did.
Node add_link(Builder& builder, Chain& chain, Node node, size_t position) {
  if (const std::optional<Activation>& activation = builder.region().activation(node)) {
    chain.apply(*activation);
    return node;
  }
  const std::string_view op = node.op();
  if (const Binary* binary = binary_of(op)) {
    const size_t count = node.inputs().size();
    for (size_t i = 0; i < count; ++i) {
      if (i == position) continue;
      if (count == 2 && node.input(i) == node.input(position)) {
        chain.combine_with_itself(binary->operation);
      } else {
        chain.combine(binary->operation, operand_of(builder, node.input(i)),
                      (i < position) != binary->swapped);
      }
    }
    if (op == "Mean") chain.combine(Arithmetic::Divide, builder.scalar(static_cast<float>(count)));
  } else if (op == "Not" || op == "IsNaN") {
    if (op == "IsNaN") chain.combine_with_itself(Arithmetic::Equal);
    chain.combine(Arithmetic::Equal, builder.scalar(0));
  } else if (op == "Where") {
    chain.select(builder.view(node.input(0)), builder.view(node.input(3 - position)),
                 position == 2);
  } else if (op == "QuantizeLinear") {
    return add_quantize(builder, chain, node);
  } else {
    add_dequantize(builder, chain, node);
  }
  return node;
}

struct NextLink {
  Node node;
  size_t position = 0;
};

/// The node that alone reads a chain's value and can join it, if there is one.
NextLink next_link(const Builder& builder, Value running) {
  const plugin::Span<int32_t> readers = builder.region().readers(running);
  if (readers.empty() || readers[0] != readers.back() || builder.is_output(running)) return {};
  const Node node = builder.node(readers[0]);
  if (!node.output() || node.output().shape() != running.shape()) return {};
  size_t position = 0;
  while (node.input(position) != running) ++position;
  for (const Value input : node.inputs()) {
    if (input && input != running && !builder.is_ready(input)) return {};
  }
  const std::string_view op = node.op();
  if (binary_of(op) != nullptr) {
    return readers.size() == 1 || node.inputs().size() == 2 ? NextLink{node, position} : NextLink();
  }
  const bool fits =
      op == "Where"
          ? position > 0
          : position == 0 && (builder.region().activation(node) || op == "QuantizeLinear" ||
                              op == "DequantizeLinear" || op == "Not" || op == "IsNaN");
  return fits && readers.size() == 1 ? NextLink{node, position} : NextLink();
}

void add_links(Builder& builder, Chain& chain, NextLink link, Value running) {
  for (; link.node; link = next_link(builder, running)) {
    if (gives_bytes(builder, link.node)) {
      builder.absorb(link.node);
      const Coding integers = integer_coding(link.node.output().dtype());
      const View bytes = chain.finish_as_bytes(coding_of(link.node), integers.zero);
      return builder.define(link.node.output(), with_coding(bytes, integers));
    }
    const Node last = add_link(builder, chain, link.node, link.position);
    builder.absorb(link.node);
    builder.absorb(last);
    running = last.output();
  }
  builder.define(running, chain.finish());
}

void lower_chain(Builder& builder, Node first) {
  const NextLink link = {first, first.op() == "Where" ? 1U : 0U};
  Chain chain(builder, operand_of(builder, first.input(link.position)), dims_of(first.output()));
  add_links(builder, chain, link, {});
}

void lower_add(Builder& builder, Node node) {
  if (!lower_sum_with_norm(builder, node)) lower_chain(builder, node);
}

void lower_quantize(Builder& builder, Node node) {
  const View given = coded_view(builder, node.input(0));
  if (!given || !(given.place.coding == coding_of(node))) return lower_chain(builder, node);
  builder.define(node.output(), with_coding(given, integer_coding(node.output().dtype())));
}

/// Only notes how the bytes stand for the result, unless a table can do the nodes that follow.
void lower_coding(Builder& builder, Node node) {
  const Value integers = node.input(0);
  const View bytes = as_bytes(builder, integers);
  // Its earlier readers have taken it as it is.
  const bool is_first = builder.region().readers(integers)[0] == node.index();
  const ByteTable table = is_first ? take_table(builder, integers) : ByteTable{integers, nullptr};
  if (table.output == integers) {
    return builder.define(node.output(), with_coding(bytes, coding_of(node)));
  }
  View result = bytes;
  if (table.entries != nullptr) {
    result = builder.allocate(bytes.dims, bytes.memory_order(), DType::UInt8);
    emit_look_up(builder, table.entries, bytes, result);
  }
  builder.define(table.output, with_coding(result, integer_coding(table.output.dtype())));
}

void lower_dequantize(Builder& builder, Node node) {
  const Value output = node.output();
  if (!builder.is_weights(output)) {
    return coding_of(node) ? lower_coding(builder, node) : lower_chain(builder, node);
  }
  // Its readers pack it as they would a constant.
  if (builder.is_output(output)) builder.define(output, builder.view(output));
}

void lower_cast(Builder& builder, Node node) {
  const DType to = node.get_int("unrounded") != 0 ? DType::Float32 : node.output().dtype();
  builder.define(node.output(), emit_conversion(builder, builder.view(node.input(0)), to));
}

Verdict check_gives_floats(Node node) {
  return kit::is_floating(node.output().dtype()) ? accept() : decline("its result is not a float");
}

Verdict check_clip(Node clip) {
  return activation_of(clip) ? accept() : decline("a limit is computed at run time");
}

Verdict check_celu(Node celu) {
  return celu.get_float("alpha") > 0 ? accept() : decline("its alpha is not positive");
}

}  // namespace

void finish_chain(Builder& builder, Chain& chain, Value running) {
  add_links(builder, chain, next_link(builder, running), running);
}

Operators elementwise_operators() {
  constexpr std::pair<const char*, const char*> kFunctions[] = {
      {"abs", "Abs"},
      {"ceil", "Ceil"},
      {"cos", "Cos"},
      {"elu", "Elu"},
      {"erf", "Erf"},
      {"exp", "Exp"},
      {"floor", "Floor"},
      {"gelu", "Gelu"},
      {"hard_sigmoid", "HardSigmoid"},
      {"hard_swish", "HardSwish"},
      {"leaky_relu", "LeakyRelu"},
      {"log", "Log"},
      {"mish", "Mish"},
      {"neg", "Neg"},
      {"reciprocal", "Reciprocal"},
      {"relu", "Relu"},
      {"round", "Round"},
      {"selu", "Selu"},
      {"sigmoid", "Sigmoid"},
      {"sign", "Sign"},
      {"sin", "Sin"},
      {"softplus", "Softplus"},
      {"softsign", "Softsign"},
      {"sqrt", "Sqrt"},
      {"swish", "Swish"},
      {"tanh", "Tanh"},
      {"thresholded_relu", "ThresholdedRelu"}};
  Operators all = {{"clip", "Clip", lower_chain, check_clip},
                   {"celu", "Celu", lower_chain, check_celu},
                   {"is_nan", "IsNaN", lower_chain},
                   {"not", "Not", lower_chain, nullptr, {DType::Bool}},
                   {"where", "Where", lower_chain, check_gives_floats, {DType::Bool}},
                   {"cast",
                    "Cast",
                    lower_cast,
                    check_gives_floats,
                    {DType::Float32, DType::Float16, DType::BFloat16, DType::Bool, DType::Int8,
                     DType::UInt8, DType::Int16, DType::UInt16, DType::Int32, DType::Int64}},
                   {"quantize", "QuantizeLinear", lower_quantize, check_quantize},
                   {"dequantize",
                    "DequantizeLinear",
                    lower_dequantize,
                    check_dequantize,
                    {DType::Int4, DType::UInt4, DType::Int8, DType::UInt8, DType::Int16,
                     DType::UInt16, DType::Int32}}};
  all.reserve(all.size() + std::size(kFunctions) + std::size(kBinaries));
  for (const auto& [pattern, op] : kFunctions) all.push_back({pattern, op, lower_chain});
  for (const Binary& binary : kBinaries) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a literal
    all.push_back({binary.pattern, binary.op.data(), binary.op == "Add" ? lower_add : lower_chain});
    if (binary.op == "And" || binary.op == "Or") all.back().dtypes = {DType::Bool};
  }
  return all;
}

}  // namespace tenon::onednn
