// The experimental operators that ONNX removed in opset 10, and that zoo models still use.
#include <algorithm>
#include <array>
#include <limits>

#include "onnx/upgrade_step.hpp"

namespace tenon::onnx {
namespace {

ValueId factor_of(Upgrade& u, std::string_view attribute, float otherwise) {
  const auto given = u.take(attribute, AttributeType::Float);
  return u.scalar_like_input(given ? given->floats[0] : otherwise);
}

std::vector<int64_t> ints_of(Upgrade& u, std::string_view attribute) {
  const auto given = u.take(attribute, AttributeType::Ints);
  return given ? given->ints : std::vector<int64_t>();
}

void replace_affine(Upgrade& u) {
  const ValueId scaled = u.before("Mul", {u.required_input(0), factor_of(u, "alpha", 1)});
  u.become("Add", {scaled, factor_of(u, "beta", 0)});
}

void replace_scale(Upgrade& u) { u.become("Mul", {u.required_input(0), factor_of(u, "scale", 1)}); }

void replace_image_scaler(Upgrade& u) {
  const auto bias = u.take("bias", AttributeType::Floats);
  replace_scale(u);
  if (!bias || bias->floats.empty()) return;
  const ValueId channels =
      u.graph.add_constant(make_constant({std::ssize(bias->floats), 1, 1}, bias->floats));
  u.then(0, "Add", u.before("CastLike", {channels, u.required_input(0)}));
}

// alpha * f(beta * x)
void replace_scaled(Upgrade& u, const char* function) {
  const ValueId inner = u.before("Mul", {u.required_input(0), factor_of(u, "beta", 1)});
  u.become("Mul", {u.before(function, {inner}), factor_of(u, "alpha", 1)});
}

void replace_crop(Upgrade& u) {
  const std::vector<int64_t> border = ints_of(u, "border");  // left, top, right, bottom
  const std::vector<int64_t> size = ints_of(u, "scale");     // height, width
  const auto is_unsound = [](int64_t pixels) { return pixels < 0 || pixels > INT32_MAX; };
  if (border.size() != 4 || (!size.empty() && size.size() != 2) ||
      std::ranges::any_of(border, is_unsound) || std::ranges::any_of(size, is_unsound)) {
    raise(ErrorCode::InvalidModel,
          "{}: expected a border of 4 counts of pixels, and a scale of 2 or none", u.node.label());
  }
  const std::vector<int64_t> starts = {border[1], border[0]};
  std::vector<int64_t> ends(2);
  for (size_t i = 0; i < ends.size(); ++i) {
    const int64_t margin = border[3 - i];
    const int64_t inside_margin = margin == 0 ? std::numeric_limits<int64_t>::max() : -margin;
    ends[i] = size.empty() ? inside_margin : starts[i] + size[i];
  }
  u.become("Slice", {u.required_input(0), u.list(starts), u.list(ends), u.list<int64_t>({2, 3})});
}

// The shape that Caffe2's fill operators give their output.
ValueId filled_shape(Upgrade& u) {
  const std::vector<int64_t> stated = ints_of(u, "shape");
  const std::vector<int64_t> extra = ints_of(u, "extra_shape");
  if (u.node.input(0) == kNone) return u.list(stated);
  const auto to_int64 = int_attribute("to", static_cast<int64_t>(DType::Int64));
  const ValueId front = u.node.get_int("input_as_shape") != 0
                            ? u.before("Cast", {u.node.inputs[0]}, {to_int64})
                            : u.before("Shape", {u.node.inputs[0]});
  return extra.empty() ? front
                       : u.before("Concat", {front, u.list(extra)}, {int_attribute("axis", 0)});
}

// ConstantFill and ConstantLike. Without a dtype, only the second takes its input's.
void replace_constant_fill(Upgrade& u) {
  const bool follows_input =
      u.node.is("ConstantLike") && u.node.find("dtype") == nullptr && u.node.input(0) != kNone;
  const int64_t dtype = u.node.get_int("dtype", static_cast<int64_t>(DType::Float32));
  const float value = u.node.get_float("value");
  const ValueId element = follows_input
                              ? u.scalar_like_input(value)
                              : u.before("Cast", {u.scalar(value)}, {int_attribute("to", dtype)});
  u.become("Expand", {element, filled_shape(u)});
}

void replace_given_tensor_fill(Upgrade& u) {
  const ValueId values = u.list(u.take_required("values", AttributeType::Floats).floats);
  u.become("Reshape", {values, filled_shape(u)});
}

// Before opset 9 nothing specified the axes. These are ONNX Runtime's.
void replace_first_variance_normalization(Upgrade& u) {
  const auto axes = u.node.get_int("across_channels") != 0 ? std::vector<int64_t>{0, 1, 2, 3}
                                                           : std::vector<int64_t>{0, 2, 3};
  const ValueId input = u.required_input(0);
  if (u.node.get_int("normalize_variance", 1) == 0) {
    u.become("Sub", {input, u.before("ReduceMean", {input, u.list(axes)})});
    return;
  }
  u.node.attributes = {ints_attribute("axes", axes)};
}

struct Retired {
  std::string_view op;
  void (*replace)(Upgrade&);
};

constexpr auto kRetired = std::to_array<Retired>({
    {"Affine", replace_affine},
    {"ConstantFill", replace_constant_fill},
    {"ConstantLike", replace_constant_fill},
    {"Crop", replace_crop},
    {"DynamicSlice", [](Upgrade& u) { u.node.op = "Slice"; }},
    {"GivenTensorFill", replace_given_tensor_fill},
    {"ImageScaler", replace_image_scaler},
    {"ParametricSoftplus", [](Upgrade& u) { replace_scaled(u, "Softplus"); }},
    {"Scale", replace_scale},
    {"ScaledTanh", [](Upgrade& u) { replace_scaled(u, "Tanh"); }},
});

}  // namespace

void replace_retired(Upgrade& u, int64_t opset) {
  if (opset < 9 && u.node.is("MeanVarianceNormalization") && u.node.find("axes") == nullptr) {
    replace_first_variance_normalization(u);
    return;
  }
  const auto* found = std::ranges::find(kRetired, u.node.op, &Retired::op);
  if (found != kRetired.end()) found->replace(u);
}

}  // namespace tenon::onnx
