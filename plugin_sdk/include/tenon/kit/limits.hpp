// A table of the nodes that a wrapped runtime loads, and then gets wrong.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <tenon/plugin/graph.hpp>

namespace tenon::kit {

struct Limit {
  /// Names with spaces between, of any domain. Empty for every operator.
  std::string_view operators;
  /// Null if it always applies.
  bool (*applies)(plugin::Node node);
  const char* reason;
};

/// Whether the node's operator is in a list like Limit::operators.
inline bool is_one_of(plugin::Node node, std::string_view operators) {
  return (' ' + std::string(operators) + ' ').find(' ' + std::string(node.op()) + ' ') !=
         std::string::npos;
}

/// Whether `test` holds for an input or output that is not omitted.
template <class Test>
bool has_value(plugin::Node node, const Test& test) {
  for (const auto& values : {node.inputs(), node.outputs()}) {
    for (const plugin::Value value : values) {
      if (value && test(value)) return true;
    }
  }
  return false;
}

inline bool has_empty_value(plugin::Node node) {
  return has_value(node,
                   [](plugin::Value value) { return value.is_static() && value.size() == 0; });
}

/// For Pad: whether it reflects or wraps by as much as an axis that it pads is long, or also crops.
inline bool mirrors_past_an_end(plugin::Node pad) {
  const std::string_view mode = pad.get_string("mode");
  if (mode != "reflect" && mode != "wrap") return false;
  const plugin::Value x = pad.input(0);
  for (const int64_t amount : plugin::Span(pad.input(1).data<int64_t>(), pad.input(1).size())) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (amount < 0 || (amount >= x.dim(axis) && pad.output().dim(axis) > x.dim(axis)))
        return true;
    }
  }
  return false;
}

/// For Resize: ONNX then aligns to a length that may have a fraction.
inline bool aligns_corners_by_scales(plugin::Node resize) {
  const plugin::Value scales = resize.input(2);
  if (resize.get_string("coordinate_transformation_mode") != "align_corners" || !scales)
    return false;
  const plugin::Span factors(scales.data<float>(), scales.size());
  return std::any_of(factors.begin(), factors.end(),
                     [](float each) { return each != std::floor(each); });
}

/// For Attention: what few runtimes have, which is a mask that is shorter than the keys, a count of
/// valid keys, a window, and the scores as an output.
inline bool is_unusual_attention(plugin::Node node) {
  if (!node.domain().empty()) return false;
  const plugin::Value mask = node.input(3);
  const int64_t keys = node.input(1).dim(-2) + (node.input(4) ? node.input(4).dim(-2) : 0);
  return (mask && (mask.rank() == 0 || mask.dim(-1) != keys)) || node.input(6) || node.output(3) ||
         node.get_int("left_window_size") >= 0 || node.get_int("right_window_size") >= 0;
}

/// Whether this CPU's products of unsigned and signed bytes saturate, as they do with no VNNI.
inline bool cpu_saturates() {
#ifdef __x86_64__
  return !__builtin_cpu_supports("avx512vnni") && !__builtin_cpu_supports("avxvnni");
#else
  return false;
#endif
}

/// Declines with the reason of the first limit that applies.
template <size_t Count>
plugin::Verdict check_limits(plugin::Node node, const Limit (&limits)[Count]) {
  for (const Limit& limit : limits) {
    if (!limit.operators.empty() && !is_one_of(node, limit.operators)) continue;
    if (limit.applies == nullptr || limit.applies(node)) return plugin::decline(limit.reason);
  }
  return plugin::accept();
}

}  // namespace tenon::kit
