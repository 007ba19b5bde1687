#include "core/operators.hpp"

#include <cstring>

namespace tenon::portable {

#define TENON_FAMILY(function) Operators function();
#include "kernel_families.inc"
#undef TENON_FAMILY

namespace {

Verdict check_operand(const Operator& entry, Value value) {
  if (!value) return accept();
  if (value.dtype() == DType::String && !entry.strings)
    return decline("it has no kernel for strings");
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
#define TENON_FAMILY(function) \
  for (const Operator& entry : function()) all.push_back(entry);
#include "kernel_families.inc"
#undef TENON_FAMILY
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
      if (Verdict verdict = check_operand(entry, value); !verdict) return verdict;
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
  const Value y = call.out();
  const size_t bytes = bit_width(y.dtype()) < 8 ? y.byte_size() : y.size() * call.width();
  call.convert_all(DType::UInt8, call.in_bytes(0), DType::UInt8, call.out_bytes(),
                   static_cast<int64_t>(bytes));
}

}  // namespace tenon::portable
