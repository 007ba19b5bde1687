// What a Conv can take over from its neighbours.
#include <algorithm>

#include "graph/literals.hpp"
#include "graph/rewrites/rules.hpp"

namespace tenon::rewrites {

bool fold_batch_norm_into_conv(Rewriter& rewriter, const Node& node) {
  if (!node.is("BatchNormalization") || node.get_int("training_mode") != 0 ||
      node.outputs.size() > 1)
    return false;
  const Node* conv = rewriter.producer(node.inputs[0], "Conv");
  if (conv == nullptr || !rewriter.is_private(node.inputs[0])) return false;
  // Scaled 16-bit weights would be rounded a second time.
  const ConstantPtr weights = rewriter.constant(conv->inputs[1]);
  if (!weights || weights->dtype != DType::Float32 || weights->shape.size() < 3 ||
      weights->bytes.size() == 0)
    return false;
  const auto is_per_channel = [&](ValueId id) {
    const ConstantPtr constant = rewriter.constant(id);
    return constant && constant->dtype == DType::Float32 &&
           constant->shape == Shape{weights->shape[0]};
  };
  const ValueId conv_bias = conv->input(2);
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_per_channel) ||
      (conv_bias != kNone && !is_per_channel(conv_bias))) {
    return false;
  }

  const auto emit = [&](const char* op, std::vector<ValueId> inputs) {
    return rewriter.emit(node, op, std::move(inputs));
  };
  const ValueId epsilon =
      rewriter.add_constant(make_scalar(DType::Float32, node.get_float("epsilon")));
  const ValueId factor =
      emit("Div", {node.inputs[1], emit("Sqrt", {emit("Add", {node.inputs[4], epsilon})})});
  Shape column(weights->shape.size(), 1);
  column[0] = weights->shape[0];
  const ValueId scaled =
      emit("Mul",
           {conv->inputs[1], emit("Reshape", {factor, rewriter.add_constant(make_ints(column))})});
  const ValueId mean =
      conv_bias == kNone ? node.inputs[3] : emit("Sub", {node.inputs[3], conv_bias});
  const ValueId bias = emit("Sub", {node.inputs[2], emit("Mul", {mean, factor})});
  rewriter.replace({.name = conv->name, .outputs = node.outputs, .origins = node.origins}, "Conv",
                   {conv->inputs[0], scaled, bias}, conv->attributes, {conv});
  return true;
}

bool fold_pad_into_conv(Rewriter& rewriter, const Node& node) {
  const Node* pad = node.is("Conv") ? rewriter.producer(node.inputs[0], "Pad") : nullptr;
  if (pad == nullptr || pad->get_string("mode") != "constant" || pad->input(3) != kNone ||
      (pad->input(2) != kNone && !is_all_zero(rewriter.constant(pad->inputs[2])))) {
    return false;
  }
  const ConstantPtr amounts = rewriter.constant(pad->inputs[1]);
  const std::optional<Shape> weights = rewriter.shape(node.inputs[1]);
  const std::string_view auto_pad = node.get_string("auto_pad");
  if (!amounts || amounts->dtype != DType::Int64 || !weights || weights->size() < 3 ||
      (auto_pad != "NOTSET" && auto_pad != "VALID")) {
    return false;
  }
  const size_t rank = weights->size();
  const auto added = amounts->elements<int64_t>();
  const auto own = node.get_ints("pads");
  if (added.size() != 2 * rank ||
      (!own.empty() && (own.size() != 2 * (rank - 2) || auto_pad == "VALID")))
    return false;

  constexpr int64_t kPlausible = int64_t{1} << 20U;
  std::vector<int64_t> pads;
  for (size_t i = 0; i < added.size(); ++i) {
    const bool is_spatial = i % rank >= 2;
    const int64_t before = is_spatial && !own.empty() ? own[pads.size()] : 0;
    if (std::min(added[i], before) < 0 ||
        std::max(added[i], before) > (is_spatial ? kPlausible : 0))
      return false;
    if (is_spatial) pads.push_back(added[i] + before);
  }
  Node conv = node;
  conv.inputs[0] = pad->inputs[0];
  conv.erase("auto_pad");
  conv.set(ints_attribute("pads", std::move(pads)));
  rewriter.replace(node, "Conv", std::move(conv.inputs), std::move(conv.attributes), {pad});
  return true;
}

}  // namespace tenon::rewrites
