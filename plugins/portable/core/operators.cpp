#include "core/operators.hpp"

#include <cstring>

namespace tenon::portable {
namespace {

Verdict check_operand(Value value) {
  if (!value) return accept();
  if (bit_width(value.dtype()) == 0) {
    return decline("element type " + std::to_string(static_cast<int>(value.dtype())) +
                   " is not supported");
  }
  if (value.rank() > kMaxRank) {
    return decline("a tensor has more than " + std::to_string(kMaxRank) + " axes");
  }
  return accept();
}

Operators collect_operators() {
  Operators all;
  for (const auto family :
       {algebra_operators, attention_operators, binary_operators, convolution_operators,
        gather_operators, generator_operators, layout_operators, loss_operators, matmul_operators,
        normalization_operators, pooling_operators, quantize_operators, recurrent_operators,
        reduce_operators, resize_operators, sampling_operators, selection_operators,
        signal_operators, unary_operators}) {
    for (const Operator& entry : family()) all.push_back(entry);
  }
  std::sort(all.begin(), all.end(),
            [](const Operator& a, const Operator& b) { return std::strcmp(a.name, b.name) < 0; });
  return all;
}

}  // namespace

const Operators& all_operators() {
  static const Operators all = collect_operators();
  return all;
}

Verdict check_node(const Operator& entry, const Node& node, const Options& options) {
  for (const auto& values : {node.inputs(), node.outputs()}) {
    for (const Value value : values) {
      if (Verdict verdict = check_operand(value); !verdict) return verdict;
    }
  }
  for (const Value value : node.inputs()) {
    if (value && !value.is_static()) return decline("the shape of an input is not known");
  }
  return entry.check == nullptr ? accept() : entry.check(node, options);
}

Verdict whole_bytes(const Node& node, const Options& /*options*/) {
  for (const Value value : {node.input(0), node.output()}) {
    if (value && bit_width(value.dtype()) < 8) return decline("elements are smaller than a byte");
  }
  return accept();
}

void copy_input(Call& call) {
  call.convert_all(DType::UInt8, call.in_bytes(0), DType::UInt8, call.out_bytes(),
                   static_cast<int64_t>(call.out().byte_size()));
}

}  // namespace tenon::portable
