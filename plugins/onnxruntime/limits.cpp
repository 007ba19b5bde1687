#include "limits.hpp"

#include <tenon/kit/dtype.hpp>
#include <tenon/kit/limits.hpp>

namespace tenon::ort {
namespace {

using plugin::DType;
using plugin::Node;
using plugin::Value;

bool is_floating(Node node) { return kit::is_floating(node.input(0).dtype()); }

bool has_unnumbered_type(Node node) {
  return kit::has_value(node, [](Value value) { return value.dtype() > DType::Float4E2M1; });
}

// Only a constant weight can be made unsigned, and only beside unsigned activations.
bool would_saturate(Node node) {
  const bool is_scaled = kit::is_one_of(node, "QLinearConv QLinearMatMul QGemm");
  const Value weights = node.input(is_scaled ? 3 : 1);
  return kit::cpu_saturates() && weights.dtype() == DType::Int8 &&
         (!weights.is_constant() || node.input(0).dtype() == DType::Int8);
}

// Kernels of other domains may be the only ones that there are.
bool computes_on_nothing(Node node) {
  const char* safe =
      "Attention Cast Concat Expand Gather Reshape Slice Squeeze Transpose Unsqueeze";
  const bool is_standard = node.domain().empty() || node.domain() == "ai.onnx.ml";
  return kit::has_empty_value(node) && !kit::is_one_of(node, safe) &&
         (is_standard || kit::is_one_of(node, "FusedConv FusedGemm FusedMatMul"));
}

bool has_short_rotary_cache(Node node) {
  const Value cache = node.input(node.domain().empty() ? 1 : 2);
  return cache.rank() == 2 && cache.dim(0) < node.input(0).dim(-2);
}

bool interpolates_other_axes(Node node) {
  const Value x = node.input(0);
  const std::string_view mode = node.get_string("mode");
  if (mode == "nearest" || x.rank() == 2) return false;
  return (x.rank() != 4 && (x.rank() != 5 || mode != "linear")) ||
         x.dim(0) != node.output().dim(0) || x.dim(1) != node.output().dim(1);
}

// It packs the scales and zero points with a constant weight, whether it has them yet or not.
bool has_late_scales(Node node) {
  return node.get_int("accuracy_level") == 4 && node.input(1).is_constant() &&
         (!node.input(2).is_constant() || (node.input(3) && !node.input(3).is_constant()));
}

constexpr kit::Limit kLimits[] = {
    {"", computes_on_nothing, "ONNX Runtime fails on some empty tensors"},
    {"RotaryEmbedding", has_short_rotary_cache, "ONNX Runtime wants a cache as long as the input"},
    {"Resize", interpolates_other_axes, "ONNX Runtime interpolates only an image's own axes"},
    {"Resize", [](Node node) { return node.get_string("mode") == "cubic" && !is_floating(node); },
     "ONNX Runtime is cubic only in floats"},
    {"MatMulNBits",
     [](Node node) { return node.get_int("bits") == 2 && node.get_int("accuracy_level") == 4; },
     "ONNX Runtime gives zeros for 2 bits at this accuracy"},
    {"MatMulNBits", has_late_scales,
     "ONNX Runtime gives zeros at this accuracy unless its scales are constant"},
    {"Pad", kit::mirrors_past_an_end, "ONNX Runtime mirrors an axis only once"},
    {"BatchNormalization", [](Node node) { return node.get_int("training_mode") != 0; },
     "ONNX Runtime keeps statistics between runs"},
    {"QuantizeLinear", [](Node node) { return kit::is_floating(node.output().dtype()); },
     "ONNX Runtime ignores the zero point of a float"},
    {"TreeEnsembleRegressor LinearRegressor SVMRegressor",
     [](Node node) { return node.get_string("post_transform") != "NONE"; },
     "ONNX Runtime transforms a regressor's scores otherwise"},
    {"TreeEnsembleRegressor",
     [](Node node) { return node.get_int("n_targets") > 1 && node.has("base_values"); },
     "ONNX Runtime drops the base value of a target that no leaf adds to"},
    {"Attention", kit::is_unusual_attention, "ONNX Runtime takes only the usual form"},
    {"ConvInteger", [](Node node) { return node.input(3) && node.input(3).size() > 1; },
     "ONNX Runtime takes one zero point for all the weights"},
    {"MaxUnpool", [](Node node) { return static_cast<bool>(node.input(2)); },
     "ONNX Runtime counts the indices in another shape"},
    {"Resize", kit::aligns_corners_by_scales, "ONNX Runtime rounds the size before it aligns"},
    {"QLinearWhere", nullptr, "ONNX Runtime crashes on some"},
    {"", has_unnumbered_type, "ONNX Runtime's releases number this type differently"},
    {"Mod", [](Node node) { return is_floating(node) && node.get_int("fmod") == 0; },
     "ONNX Runtime takes floats only with fmod"},
    {"NonZero", [](Node node) { return node.input(0).rank() == 0; },
     "ONNX Runtime takes a scalar for a list"},
    {"GRU RNN LSTM", [](Node node) { return node.input(0).dtype() == DType::Float64; },
     "ONNX Runtime has no kernel for float64"},
    {"ReduceLogSumExp ReduceLogSum", [](Node node) { return !is_floating(node); },
     "ONNX Runtime rounds each term of integers"},
    {"QLinearSoftmax DynamicQuantizeLSTM", nullptr, "ONNX Runtime rounds it more often"},
};

constexpr kit::Limit kCpuLimits[] = {
    {"QLinearConv QLinearMatMul QGemm MatMulInteger MatMulIntegerToFloat DynamicQuantizeMatMul "
     "QAttention ConvInteger",
     would_saturate, "its sums would saturate on this CPU, which has no VNNI"},
};

}  // namespace

plugin::Verdict check_node(Node node, bool on_cpu) {
  plugin::Verdict verdict = kit::check_limits(node, kLimits);
  return verdict && on_cpu ? kit::check_limits(node, kCpuLimits) : verdict;
}

}  // namespace tenon::ort
