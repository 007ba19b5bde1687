// Attention, in its 3D and 4D forms.
#include "steps/attention.hpp"

#include <cmath>
#include <tenon/kit/attention_mask.hpp>

#include "operators/operators.hpp"

namespace tenon::onednn {
namespace {

constexpr size_t kMaskInput = 3;

Verdict check_attention(Node node) {
  for (size_t i = kMaskInput + 1; i < node.inputs().size(); ++i) {
    if (node.input(i)) return decline("it manages the key-value cache itself");
  }
  for (size_t i = 1; i < node.outputs().size(); ++i) {
    if (node.output(i)) return decline("it has more than one output");
  }
  if (node.get_float("softcap") != 0) return decline("it caps the scores");
  if (node.get_int("left_window_size", -1) >= 0 || node.get_int("right_window_size", -1) >= 0) {
    return decline("it has a sliding window");
  }
  const auto float32 = static_cast<int64_t>(DType::Float32);
  if (node.get_int("softmax_precision", float32) != float32) {
    return decline("its softmax is not in float32");
  }
  const Value mask = node.input(kMaskInput);
  if (!mask) return accept();
  if (!kit::is_floating(mask.dtype()) && mask.dtype() != DType::Bool) {
    return decline("the mask is neither a float nor bool");
  }
  return mask.rank() <= 4 ? accept() : decline("the mask has more than four axes");
}

View with_contiguous_rows(Builder& builder, const View& view) {
  return view.dims.back() == 1 || view.strides.back() == 1 ? view : builder.row_major(view);
}

/// As [batch, heads, sequence, size].
View by_heads(Builder& builder, Value value, int64_t heads) {
  View view = with_contiguous_rows(builder, builder.view(value));
  if (view.rank() == 4) return view;
  return builder.reshaped(view, {view.dims[0], view.dims[1], heads, view.dims[2] / heads})
      .permuted({0, 2, 1, 3});
}

void lower_attention(Builder& builder, Node node) {
  Attention attention;
  attention.queries = by_heads(builder, node.input(0), node.get_int("q_num_heads"));
  attention.keys = by_heads(builder, node.input(1), node.get_int("kv_num_heads"));
  attention.values = by_heads(builder, node.input(2), node.get_int("kv_num_heads"));
  const Dims& dims = attention.queries.dims;
  if (const Value mask = node.input(kMaskInput)) {
    const View given = mask.dtype() == DType::Bool ? builder.exact(mask) : builder.view(mask);
    const View rows = given.broadcast_to(given.dims.padded_to(4, 1));
    attention.mask =
        with_contiguous_rows(builder, rows).broadcast_to({dims[0], dims[1], dims[2], rows.dims[3]});
  }
  attention.hiding_limit = kit::hiding_limit(node);
  attention.nan_guard = node.get_int("nan_guard") != 0;
  attention.causal = node.get_int("is_causal") != 0;
  attention.scale = node.get_float("scale", 1 / std::sqrt(static_cast<float>(dims[3])));

  // The heads lie side by side, as the next layer wants them in either form.
  const View result = builder.allocate({dims[0], dims[2], dims[1], attention.values.dims[3]});
  attention.output = result.permuted({0, 2, 1, 3});
  emit_attention(builder, attention);
  const Value output = node.output();
  builder.define(output,
                 output.rank() == 4 ? attention.output : builder.reshaped(result, dims_of(output)));
}

}  // namespace

Operators attention_operators() {
  return {{"attention", "Attention", lower_attention, check_attention}};
}

}  // namespace tenon::onednn
