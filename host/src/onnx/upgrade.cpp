#include "onnx/upgrade.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.hpp"
#include "onnx/upgrade_step.hpp"

namespace tenon::onnx {
namespace {

void axes_to_input(Upgrade& u) { u.move_optional_ints("axes", 1); }

void upgrade_clip(Upgrade& u) {
  u.move_optional_float("min", 1);
  u.move_optional_float("max", 2);
}

void upgrade_pad(Upgrade& u) {
  u.move_ints("pads", 1);
  if (u.node.get_float("value") == 0) u.node.erase("value");
  u.move_optional_float("value", 2);
}

void upgrade_slice(Upgrade& u) {
  u.move_ints("starts", 1);
  u.move_ints("ends", 2);
  u.move_optional_ints("axes", 3);
}

void count_split_outputs(Upgrade& u) {
  if (u.node.input(1) == kNone)
    u.node.set(int_attribute("num_outputs", std::ssize(u.node.outputs)));
}

void upgrade_dft(Upgrade& u) {
  const auto axis = u.take("axis", AttributeType::Int);
  u.set_input(2, u.scalar<int64_t>(axis ? axis->ints[0] : 1));
}

void upgrade_grid_sample(Upgrade& u) {
  const std::string_view mode = u.node.get_string("mode");
  if (mode.starts_with("bi")) u.node.set(string_attribute("mode", std::string(mode.substr(2))));
}

// The operator saw its input as a matrix, split at the axis.
void upgrade_softmax(Upgrade& u) {
  const auto stated = u.take("axis", AttributeType::Int);
  const int64_t axis = stated ? stated->ints[0] : 1;
  if (axis == -1) return;
  const ValueId input = u.required_input(0);
  u.node.inputs[0] = u.before("Flatten", {input}, {int_attribute("axis", axis)});
  u.then(0, "Reshape", u.before("Shape", {input}), {int_attribute("allowzero", 1)});
}

// With spatial=0 there are statistics for each element, not for each channel.
void drop_spatial(Upgrade& u) {
  const auto spatial = u.take("spatial", AttributeType::Int);
  if (!spatial || spatial->ints[0] != 0) return;
  const ValueId input = u.required_input(0);
  u.node.inputs[0] = u.before("Flatten", {input});
  for (size_t i = 1; i <= 4; ++i) {
    const ValueId parameter = u.required_input(i);
    u.node.inputs[i] = u.before("Reshape", {parameter, u.list<int64_t>({-1})});
    if (u.node.output(i) != kNone) u.then(i, "Reshape", u.before("Shape", {parameter}));
  }
  u.then(0, "Reshape", u.before("Shape", {input}), {int_attribute("allowzero", 1)});
}

// Asking for statistics was what chose training.
void state_training_mode(Upgrade& u) {
  Node& node = u.node;
  while (node.outputs.size() > 1 && node.outputs.back() == kNone) node.outputs.pop_back();
  if (node.outputs.size() <= 1 || node.outputs.size() > 5) return;
  node.set(int_attribute("training_mode", 1));
  if (node.outputs.size() > 3) {
    Node saved = node;  // with no momentum, the running statistics are this batch's own
    saved.outputs = {u.fresh(), node.output(3), node.output(4)};
    saved.set(float_attribute("momentum", 0));
    u.graph.nodes.push_back(std::move(saved));
  }
  node.outputs.resize(3, kNone);
}

// Scale and bias were given for each group, not for each channel.
void upgrade_group_normalization(Upgrade& u) {
  const ValueId groups = u.list<int64_t>({u.node.get_int("num_groups", 1)});
  const ValueId channels = u.before("Shape", {u.required_input(0)},
                                    {int_attribute("start", 1), int_attribute("end", 2)});
  const ValueId group_size = u.before("Div", {channels, groups});
  for (size_t i = 1; i <= 2; ++i) {
    const ValueId column = u.before("Reshape", {u.required_input(i), u.list<int64_t>({-1, 1})});
    u.node.inputs[i] =
        u.before("Reshape", {u.before("Expand", {column, group_size}), u.list<int64_t>({-1})});
  }
}

// A negative index was out of range, not counted from the end.
void upgrade_one_hot(Upgrade& u) {
  const ValueId indices = u.before("Cast", {u.required_input(0)},
                                   {int_attribute("to", static_cast<int64_t>(DType::Int64))});
  const ValueId is_negative = u.before("Less", {indices, u.scalar<int64_t>(0)});
  u.node.inputs[0] =
      u.before("Where", {is_negative, u.scalar(std::numeric_limits<int64_t>::max()), indices});
}

std::vector<Attribute> asymmetric_resize(std::string_view mode, std::string rounding) {
  return {string_attribute("mode", std::string(mode == "bilinear" ? "linear" : mode)),
          string_attribute("coordinate_transformation_mode", "asymmetric"),
          string_attribute("nearest_mode", std::move(rounding))};
}

void upsample_to_resize(Upgrade& u) {
  auto attributes = asymmetric_resize(u.node.get_string("mode", "nearest"), "floor");
  u.become("Resize", {u.required_input(0), kNone, u.required_input(1)});
  u.node.attributes = std::move(attributes);
}

// "nearest" rounded down on axes that grow, and up on those that shrink.
void upgrade_first_resize(Upgrade& u) {
  const ValueId scales = u.required_input(1);
  const ConstantPtr known = u.graph.value(scales).constant;
  const bool only_grows =
      known && known->dtype == DType::Float32 &&
      std::ranges::all_of(known->elements<float>(), [](float scale) { return scale >= 1; });
  if (u.node.get_string("mode", "nearest") == "nearest" && !only_grows) {
    const ValueId shrinking = u.before("Min", {scales, u.scalar(1.0F)});
    u.node.inputs[0] = u.before("Resize", {u.required_input(0), kNone, shrinking},
                                asymmetric_resize("nearest", "ceil"));
    u.node.inputs[1] = u.before("Max", {scales, u.scalar(1.0F)});
  }
  upsample_to_resize(u);
}

bool is_tf_half_pixel(const Node& node) {
  return node.is("Resize") &&
         node.get_string("coordinate_transformation_mode") == "tf_half_pixel_for_nn";
}

// Its coordinates are half_pixel's plus a half, which a different rounding makes up for.
std::string rounding_for_tf_half_pixel(const Node& node) {
  if (node.get_string("mode", "nearest") != "nearest") return "";
  const std::string_view rounding = node.get_string("nearest_mode", "round_prefer_floor");
  if (rounding == "floor") return "round_prefer_ceil";
  return rounding == "round_prefer_floor" ? "ceil" : "";
}

void drop_tf_half_pixel(Upgrade& u) {
  if (!is_tf_half_pixel(u.node)) return;
  u.node.set(string_attribute("nearest_mode", rounding_for_tf_half_pixel(u.node)));
  u.node.erase("coordinate_transformation_mode");
}

void upgrade_roi_align(Upgrade& u) {
  if (u.node.find("coordinate_transformation_mode") != nullptr) return;
  u.node.set(string_attribute("coordinate_transformation_mode", "output_half_pixel"));
}

// An optional that holds a value is that value.
void unwrap_optional(Upgrade& u) {
  if (u.node.input(0) != kNone) u.become("Identity", {u.node.inputs[0]});
}

// In a function it asks whether an input was omitted, which is known at once.
void answer_has_element(Upgrade& u) {
  if (u.node.input(0) != kNone && !u.graph.value(u.node.inputs[0]).constant) return;
  const std::byte answer{static_cast<uint8_t>(u.node.input(0) != kNone)};
  u.become("Identity",
           {u.graph.add_constant(make_constant(DType::Bool, {}, copy_bytes(&answer, 1)))});
}

struct Rule {
  /// A final * matches any ending.
  std::string_view op;
  /// The first opset that no longer needs it.
  int64_t until;
  void (*apply)(Upgrade&);
};

constexpr int64_t kEveryOpset = std::numeric_limits<int64_t>::max();

// Oldest first for each operator. A change that only adds a type, or an attribute whose default is
// the old behaviour, needs no rule.
constexpr auto kRules = std::to_array<Rule>({
    {"BatchNormalization", 9, drop_spatial},
    {"BatchNormalization", 14, state_training_mode},
    {"Clip", 11, upgrade_clip},
    {"DFT", 20, upgrade_dft},
    {"Dropout", 10, [](Upgrade& u) { u.then(1, "CastLike", u.required_input(0)); }},
    {"Dropout", 12, [](Upgrade& u) { u.node.erase("ratio"); }},  // only training read it
    {"GridSample", 20, upgrade_grid_sample},
    {"GroupNormalization", 21, upgrade_group_normalization},
    {"Hardmax", 13, upgrade_softmax},
    {"LogSoftmax", 13, upgrade_softmax},
    {"OneHot", 11, upgrade_one_hot},
    {"Optional", kEveryOpset, unwrap_optional},
    {"OptionalHasElement", kEveryOpset, answer_has_element},
    {"Pad", 11, upgrade_pad},
    {"Reduce*", 18, axes_to_input},
    {"Resize", 11, upgrade_first_resize},
    {"Resize", kEveryOpset, drop_tf_half_pixel},
    {"RoiAlign", 16, upgrade_roi_align},
    {"Scan", 9, [](Upgrade& u) { u.node = upgrade_batched_scan(std::move(u.node)); }},
    {"Scatter", kEveryOpset, [](Upgrade& u) { u.node.op = "ScatterElements"; }},
    // ONNX Runtime's optimiser writes this into ONNX's own domain.
    {"SimplifiedLayerNormalization", kEveryOpset,
     [](Upgrade& u) {
       if (u.node.outputs.size() == 1) u.node.op = "RMSNormalization";
     }},
    {"Slice", 10, upgrade_slice},
    {"Softmax", 13, upgrade_softmax},
    {"Split", 13, [](Upgrade& u) { u.move_optional_ints("split", 1); }},
    {"Split", 18, count_split_outputs},
    {"Squeeze", 13, axes_to_input},
    {"TopK", 10,
     [](Upgrade& u) { u.set_input(1, u.list(u.take_required("k", AttributeType::Int).ints)); }},
    {"Unsqueeze", 13, [](Upgrade& u) { u.move_ints("axes", 1); }},
    {"Upsample", 9,
     [](Upgrade& u) {
       u.set_input(1, u.list(u.take_required("scales", AttributeType::Floats).floats));
     }},
    {"Upsample", kEveryOpset, upsample_to_resize},
});

bool applies(const Rule& rule, const Node& node, int64_t opset) {
  if (opset >= rule.until) return false;
  return rule.op.ends_with('*') ? node.op.starts_with(rule.op.substr(0, rule.op.size() - 1))
                                : node.op == rule.op;
}

struct Since {
  std::string_view op;
  int64_t opset;
};

// Below opset 7, an operator is read only if it has not changed since.
constexpr auto kEarliestForms = std::to_array<Since>({
    {"Add", 7},     {"And", 7},          {"BatchNormalization", 7},
    {"Cast", 6},    {"Concat", 4},       {"Div", 7},
    {"Dropout", 7}, {"Equal", 7},        {"GRU", 7},
    {"Gemm", 7},    {"GlobalLpPool", 2}, {"Greater", 7},
    {"LSTM", 7},    {"Less", 7},         {"LpPool", 2},
    {"Mul", 7},     {"Or", 7},           {"PRelu", 7},
    {"Pad", 2},     {"Pow", 7},          {"RNN", 7},
    {"Reshape", 5}, {"Selu", 6},         {"Split", 2},
    {"Sub", 7},     {"Tile", 6},         {"Upsample", 7},
    {"Xor", 7},
});

}  // namespace

std::string reason_against(const Node& node, int64_t opset) {
  if (!node.domain.empty()) return "";
  const auto* earliest = std::ranges::find(kEarliestForms, node.op, &Since::op);
  if (earliest != kEarliestForms.end() && opset < earliest->opset) {
    return formatted("as of opset {}; convert the model to opset 7 or later", opset);
  }
  if (is_tf_half_pixel(node) && rounding_for_tf_half_pixel(node).empty()) {
    return "tf_half_pixel_for_nn with this mode and rounding";
  }
  // Later opsets' changes that would otherwise be ignored, and give a wrong answer.
  const bool has_changed =
      (opset > kOpset && node.is("SpaceToDepth") && node.get_string("mode", "DCR") != "DCR") ||
      (opset >= 29 && node.is("HammingWindow"));
  return has_changed ? formatted("as of opset {}", opset) : "";
}

void append_upgraded(Graph& graph, Node node, int64_t opset) {
  if (!node.domain.empty()) {
    node.version = opset;
    graph.nodes.push_back(std::move(node));
    return;
  }
  if (opset < 6) node.erase("consumed_inputs");  // a hint about memory
  Upgrade upgrade{graph, std::move(node)};
  for (const Rule& rule : kRules) {
    if (applies(rule, upgrade.node, opset)) rule.apply(upgrade);
  }
  replace_retired(upgrade, opset);
  graph.nodes.push_back(std::move(upgrade.node));
  std::ranges::move(upgrade.after, std::back_inserter(graph.nodes));
}

}  // namespace tenon::onnx
