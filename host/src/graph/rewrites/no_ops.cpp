// Nodes that give back their input.
#include <algorithm>

#include "graph/literals.hpp"
#include "graph/rewrites/rules.hpp"

namespace tenon::rewrites {
namespace {

bool is_absent_or_zero(const Rewriter& rewriter, ValueId id) {
  return id == kNone || is_all_zero(rewriter.constant(id));
}

// The input that the output equals if their shapes and types do; kNone if that is not enough.
ValueId input_kept_by(const Rewriter& rewriter, const Node& node) {
  const ValueId first = node.input(0);
  if (node.is("Expand") || node.is("Tile") || (node.is("Split") && node.outputs.size() == 1))
    return first;
  if (node.is("Cast")) {
    // A float8 cast to its own type still saturates infinities.
    return rewriter.value(first).dtype <= DType::BFloat16 ? first : kNone;
  }
  if (node.is("Pad")) return is_absent_or_zero(rewriter, node.input(1)) ? first : kNone;
  if (node.is("Slice")) {
    if (node.input(4) == kNone) return first;
    const ConstantPtr steps = rewriter.constant(node.inputs[4]);
    const auto is_forward = [](int64_t step) { return step > 0; };
    return steps && std::ranges::all_of(integers_of(*steps), is_forward) ? first : kNone;
  }
  if (node.is("Concat")) {
    const auto whole = std::ranges::find_if(node.inputs, [&](ValueId id) {
      return rewriter.value(id).shape == rewriter.value(node.outputs[0]).shape;
    });
    return whole == node.inputs.end() ? kNone : *whole;
  }
  const auto scaling = as_scaling(rewriter, &node);
  return scaling && scaling->number == 1 ? scaling->operand : kNone;
}

}  // namespace

bool drop_identity(Rewriter& rewriter, const Node& node) {
  const bool is_idle_dropout = node.is("Dropout") && rewriter.reader_count(node.output(1)) == 0 &&
                               is_absent_or_zero(rewriter, node.input(2));
  if (!node.is("Identity") && !is_idle_dropout) return false;
  rewriter.forward(node, node.inputs[0]);
  return true;
}

bool drop_no_op(Rewriter& rewriter, const Node& node) {
  const ValueId kept = input_kept_by(rewriter, node);
  if (kept == kNone || !rewriter.is_inferred(node)) return false;
  const Value& input = rewriter.value(kept);
  const Value& output = rewriter.value(node.outputs[0]);
  if (input.dtype != output.dtype || input.shape != output.shape) return false;
  rewriter.forward(node, kept);
  return true;
}

}  // namespace tenon::rewrites
