// A node's oldest ONNX form. Runtimes lag the standard, and a device's kernels lag the runtime.
#pragma once

#include <algorithm>
#include <string_view>
#include <tenon/plugin/graph.hpp>

namespace tenon::kit {

/// From this opset to TENON_ONNX_OPSET, no operator changed but by gaining a type or an attribute.
inline constexpr int64_t kOldestOnnxOpset = 21;

/// False for an Attention with Tenon's own `mask_hides` or `nan_guard`, whose parts can be said.
inline bool has_onnx_form(plugin::Node node) {
  return node.get_int("mask_hides") == 0 && node.get_int("nan_guard") == 0;
}

/// Whether a model leaves the attribute out: it says what older opsets do anyway, or is Tenon's
/// own.
inline bool is_left_out_of_onnx(plugin::Node node, std::string_view attribute) {
  using plugin::DType;
  if (attribute == "auto_pad") return node.get_string(attribute) == "NOTSET";
  const std::string_view op = node.op();
  if (op == "LabelEncoder") return attribute == "default_float" && node.version() < 2;
  if (op == "TransposeMatMul") {
    return (attribute == "transBatchA" || attribute == "transBatchB") &&
           node.get_int(attribute) == 0;
  }
  if (op == "QLinearAveragePool" && attribute == "dilations") {
    const auto steps = node.get_ints(attribute);
    return std::all_of(steps.begin(), steps.end(), [](int64_t step) { return step == 1; });
  }
  if (!node.domain().empty()) return false;
  if (op == "Attention") {
    if (attribute == "q_num_heads" || attribute == "kv_num_heads") return node.input(0).rank() == 4;
    const bool is_window = attribute == "left_window_size" || attribute == "right_window_size";
    return attribute == "mask_hides" || attribute == "nan_guard" ||
           (is_window && node.get_int(attribute) < 0);
  }
  if (op == "Cast") return attribute == "round_mode" && node.output().dtype() != DType::Float8E8M0;
  if (op == "QuantizeLinear") return attribute == "precision" && node.get_int(attribute) == 0;
  if (op == "DequantizeLinear") {
    return attribute == "output_dtype" && node.output().dtype() == node.input(1).dtype();
  }
  return op == "Range" && attribute == "stash_type" && node.output().dtype() != DType::Float16 &&
         node.output().dtype() != DType::BFloat16;
}

/// The oldest opset of ONNX's own domain that can say this node.
inline int64_t oldest_onnx_opset(plugin::Node node) {
  using plugin::DType;
  struct Since {
    std::string_view op;
    int64_t opset;
    std::string_view attribute = {};
  };
  static constexpr Since kAdditions[] = {{"Attention", 23},
                                         {"Attention", 25, "left_window_size"},
                                         {"Attention", 25, "right_window_size"},
                                         {"BitCast", 26},
                                         {"CausalConvWithState", 27},
                                         {"CumProd", 26},
                                         {"DequantizeLinear", 23, "output_dtype"},
                                         {"DequantizePacked", 29},
                                         {"Expm1", 29},
                                         {"GeGLU", 29},
                                         {"GroupedMatMul", 29},
                                         {"LinearAttention", 27},
                                         {"Log1p", 29},
                                         {"LogCumSumExp", 29},
                                         {"Pack", 29},
                                         {"QuantizeLinear", 23, "precision"},
                                         {"RMSNormalization", 23},
                                         {"Range", 27, "stash_type"},
                                         {"RotaryEmbedding", 23},
                                         {"SwiGLU", 28},
                                         {"Swish", 24},
                                         {"TensorScatter", 24},
                                         {"Unpack", 29}};
  int64_t opset = kOldestOnnxOpset;
  if (!node.domain().empty()) return opset;
  const auto needs = [&](int64_t least) { opset = std::max(opset, least); };
  for (const Since& since : kAdditions) {
    if (since.op != node.op()) continue;
    const std::string_view name = since.attribute;
    if (name.empty() || (node.has(name) && !is_left_out_of_onnx(node, name))) needs(since.opset);
  }
  if (node.op() == "Attention" && node.input(6)) needs(24);
  const auto look_at = [&](plugin::Value value) {
    const DType dtype = value ? value.dtype() : DType::Undefined;
    if (dtype == DType::BFloat16) needs(22);
    if (dtype == DType::Float4E2M1) needs(23);
    if (dtype == DType::Float8E8M0) needs(24);
    if (dtype == DType::Int2 || dtype == DType::UInt2) needs(25);
  };
  for (const plugin::Value value : node.inputs()) look_at(value);
  for (const plugin::Value value : node.outputs()) look_at(value);
  return opset;
}

}  // namespace tenon::kit
