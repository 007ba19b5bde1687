#include "limits.hpp"

#include <tenon/kit/limits.hpp>

#include "session.hpp"

namespace tenon::openvino {
namespace {

using plugin::DType;
using plugin::Node;
using plugin::Value;

bool has_foreign_type(Node node) {
  return kit::has_value(node, [](Value value) { return element_of(value.dtype()).is_dynamic(); });
}

bool has_4_bit_activation(Node node) {
  return kit::has_value(
      node, [](Value value) { return kit::bit_width(value.dtype()) == 4 && !value.is_constant(); });
}

// The rest are computed in floats, and rounded or saturated otherwise than ONNX says.
bool computes_on_integers(Node node) {
  const char* exact =
      "Abs Add And ArgMax ArgMin BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast Clip Compress "
      "Concat ConstantOfShape ConvInteger CumSum DepthToSpace DequantizeLinear Div Equal Expand "
      "Flatten Gather GatherBlockQuantized GatherElements GatherND Greater GreaterOrEqual Identity "
      "Less LessOrEqual MatMulInteger Max Min Mod Mul Neg NonZero Not OneHot Or Pad QLinearConv "
      "QLinearMatMul ReduceMax ReduceMin ReduceSum Relu Reshape ScatterElements ScatterND Sign "
      "Slice "
      "SpaceToDepth Split Squeeze Sub Tile TopK Transpose Trilu Unique Unsqueeze Where Xor";
  if (node.op() == "QLinearConcat") return true;
  return node.input(0) && !kit::is_floating(node.input(0).dtype()) && !kit::is_one_of(node, exact);
}

bool has_bytes(Node node) { return kit::bit_width(node.input(0).dtype()) == 8; }

bool has_wide_constant(Node node) {
  return node.op() != "Slice" && kit::has_value(node, [](Value value) {
           if (!value.is_constant() || value.dtype() != DType::Int64) return false;
           const plugin::Span numbers(value.data<int64_t>(), value.size());
           return std::any_of(numbers.begin(), numbers.end(), [](int64_t number) {
             return number != static_cast<int32_t>(number);
           });
         });
}

bool is_unusual_recurrence(Node node) {
  return node.get_int("input_forget") != 0 || node.get_int("layout") != 0 || node.has("clip") ||
         node.has("activation_alpha") || node.has("activation_beta") || node.input(4) ||
         node.input(7);
}

bool reduces_no_axis(Node node) {
  return node.input(0).rank() == 0 || node.get_int("noop_with_empty_axes") != 0;
}

// With constants the node is worth taking all the same: it lets the next layer run in integers.
bool has_computed_grid(Node node) {
  return !node.input(1).is_constant() || (node.input(2) && !node.input(2).is_constant());
}

// At some sizes the last window starts past the input, and ONNX drops it.
bool may_drop_a_window(Node node) {
  if (node.get_int("ceil_mode") == 0) return false;
  const auto kernel = node.get_ints("kernel_shape");
  const auto strides = node.get_ints("strides");
  const auto pads = node.get_ints("pads");
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t end = pads.empty() ? 0 : pads[kernel.size() + i];
    if (end + (strides.empty() ? 1 : strides[i]) > kernel[i]) return true;
  }
  return false;
}

bool counts_the_overhang(Node node) {
  return node.get_int("ceil_mode") != 0 &&
         (node.op() == "LpPool" || node.get_int("count_include_pad") != 0);
}

constexpr kit::Limit kLimits[] = {
    {"", has_foreign_type, "OpenVINO's devices do not compute in this type"},
    {"", has_4_bit_activation, "OpenVINO takes 4-bit numbers only as weights"},
    {"", kit::has_empty_value, "OpenVINO fails on some empty tensors"},
    {"", computes_on_integers, "OpenVINO computes it in floats"},
    {"", has_wide_constant, "OpenVINO computes int64 in 32 bits"},
    {"Abs Add CumSum Mul Neg ReduceSum Sub", has_bytes, "OpenVINO saturates where ONNX wraps"},
    {"RotaryEmbedding", nullptr, "OpenVINO gets it right only as its parts"},
    {"RoiAlign", [](Node node) { return node.get_string("mode") == "max"; },
     "OpenVINO takes the maximum of other samples"},
    {"Pad", [](Node node) { return node.input(2) && !node.input(2).is_constant(); },
     "OpenVINO pads only with a constant"},
    {"Pad", kit::mirrors_past_an_end, "OpenVINO mirrors an axis only once"},
    {"BatchNormalization", [](Node node) { return node.get_int("training_mode") != 0; },
     "OpenVINO does not train"},
    {"Attention", kit::is_unusual_attention, "OpenVINO takes only the usual form"},
    {"Attention", [](Node node) { return node.get_int("is_causal") != 0 && node.input(4); },
     "OpenVINO aligns a causal mask with past keys otherwise"},
    {"Attention", [](Node node) { return !node.domain().empty(); },
     "OpenVINO crashes on some of com.microsoft's"},
    {"MaxUnpool", [](Node node) { return static_cast<bool>(node.input(2)); },
     "OpenVINO counts the indices in another shape"},
    {"Resize",
     [](Node node) { return node.get_int("antialias") + node.get_int("exclude_outside") > 0; },
     "OpenVINO ignores antialias and exclude_outside"},
    {"Hardmax", nullptr, "OpenVINO may not take the first of equal maxima"},
    {"MaxPool", may_drop_a_window, "OpenVINO keeps a window that starts past the input"},
    {"AveragePool LpPool", counts_the_overhang, "OpenVINO counts the last window otherwise"},
    {"TopK", nullptr, "OpenVINO may not take the first of equal elements"},
    {"IsInf", nullptr, "OpenVINO misses some infinities"},
    {"LpNormalization", nullptr, "OpenVINO adds to the norm of a short vector"},
    {"DFT", nullptr, "OpenVINO mistakes some axes"},
    {"Resize", kit::aligns_corners_by_scales, "OpenVINO rounds the size before it aligns"},
    {"QLinearConv QLinearMatMul ConvInteger", [](Node) { return kit::cpu_saturates(); },
     "its sums may saturate on this CPU, which has no VNNI"},
    {"QLinearConv", [](Node node) { return node.output().dtype() == DType::Int8; },
     "OpenVINO rounds some signed results down"},
    {"ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp", reduces_no_axis,
     "OpenVINO skips the function where there is no axis"},
    {"Compress", nullptr, "OpenVINO crashes when nothing is kept"},
    {"Unique", [](Node node) { return node.get_int("sorted") == 0; },
     "OpenVINO is right only when it sorts"},
    {"Dropout", nullptr, "OpenVINO does not train"},
    {"NonMaxSuppression", [](Node node) { return !node.input(3) || !node.input(4); },
     "OpenVINO has other default thresholds"},
    {"LRN", [](Node node) { return node.get_int("size") % 2 == 0; },
     "OpenVINO takes only an odd size"},
    {"LRN", [](Node node) { return node.get_float("bias") != std::floor(node.get_float("bias")); },
     "OpenVINO drops the fraction of the bias"},
    {"QuantizeLinear", has_computed_grid, "OpenVINO may round a near tie the other way"},
    {"RNN GRU LSTM", is_unusual_recurrence, "OpenVINO takes only the usual form"},
    {"QLinearMatMul QLinearConv", [](Node node) { return node.input(1).dtype() != DType::Float32; },
     "OpenVINO rounds to the type of the scales"},
    {"FusedConv FusedGemm DynamicQuantizeMatMul DynamicQuantizeLSTM", nullptr,
     "OpenVINO gets it right only as its parts"},
};

}  // namespace

plugin::Verdict check_node(Node node) { return kit::check_limits(node, kLimits); }

bool survives_cpu_export(plugin::Graph graph) {
  for (const Node node : graph.nodes()) {
    if (kit::is_one_of(node, "RNN GRU LSTM")) return false;
  }
  return true;
}

}  // namespace tenon::openvino
