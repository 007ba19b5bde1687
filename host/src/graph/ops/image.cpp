// Resampling and detection.
#include <algorithm>
#include <cmath>

#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

enum ResizeInput : size_t { kRoi = 1, kScales, kSizes };

int64_t whole_size(double size) {
  if (size >= 0x1p62) fail("a resized dimension of {} is too large", size);
  return static_cast<int64_t>(size);
}

void resize_by_scales(const Inference& op, const Ints& axes, Shape& shape) {
  const std::vector<double> scales = op.numbers(kScales);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!std::isfinite(scales[i]) || scales[i] <= 0) {
      fail("the scale of axis {} is {}; expected a positive number", axes[i], scales[i]);
    }
    // In float32, like the scale: 10 * 0.7f is 7, where in float64 it falls just short.
    int64_t& dim = shape[axes[i]];
    if (scales[i] != 1) dim = whole_size(static_cast<float>(dim) * static_cast<float>(scales[i]));
  }
}

void resize_to_sizes(const Inference& op, const Ints& axes, Shape& shape) {
  const Ints sizes = op.ints(kSizes);
  const std::string_view policy = op.node().get_string("keep_aspect_ratio_policy");
  if (std::ranges::min(sizes) < 0) fail("sizes {} has a negative dimension", list_text(sizes));
  if (policy == "stretch") {
    for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
    return;
  }
  std::vector<double> scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (shape[axes[i]] == 0) fail("axis {} is empty, so there is no aspect ratio", axes[i]);
    scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(shape[axes[i]]));
  }
  const double scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (const int64_t axis : axes) {
    shape[axis] = whole_size(std::round(scale * static_cast<double>(shape[axis])));
  }
}

void infer_resize(Inference& op) {
  op.expect_min_rank(0, 1);
  const bool crops = op.node().get_string("coordinate_transformation_mode") == "tf_crop_and_resize";
  for (const size_t input : {kRoi, kScales, kSizes}) {
    if (op.has(input) && (op.count(input) == 0 || (input == kRoi && !crops))) op.omit(input);
  }
  if (op.has(kScales) == op.has(kSizes)) fail("needs either scales or sizes, and not both");
  const Ints axes = op.axes(op.rank(0));
  op.expect_shape(kRoi, {2 * std::ssize(axes)});
  op.expect_shape(kScales, {std::ssize(axes)});
  op.expect_shape(kSizes, {std::ssize(axes)});
  Shape shape = op.shape(0);
  if (op.has(kScales)) {
    resize_by_scales(op, axes, shape);
  } else {
    resize_to_sizes(op, axes, shape);
  }
  op.expect_something_to_sample(0, shape);
  op.output(0, std::move(shape));
}

void infer_grid_sample(Inference& op) {
  op.expect_min_rank(0, 3);
  op.expect_rank(1, op.rank(0));
  const Shape& x = op.shape(0);
  Shape grid = op.shape(1);
  grid.front() = x[0];
  grid.back() = op.rank(0) - 2;
  op.expect_shape(1, grid);
  Shape shape = joined(Dims(x).first(2), Dims(grid).subspan(1, grid.size() - 2));
  op.expect_something_to_sample(0, shape);
  op.output(0, std::move(shape));
}

void infer_affine_grid(Inference& op) {
  Shape shape = op.ints(1);
  if (shape.size() != 4 && shape.size() != 5) {
    fail("size is {}; expected [N, C, H, W] or [N, C, D, H, W]", list_text(shape));
  }
  const int64_t axes = std::ssize(shape) - 2;
  op.expect_shape(0, {shape[0], axes, axes + 1});
  shape.erase(shape.begin() + 1);
  shape.push_back(axes);
  op.output(0, std::move(shape));
}

void infer_roi_align(Inference& op) {
  op.expect_rank(0, 4);
  op.expect_rank(1, 2);
  const int64_t regions = op.shape(1)[0];
  op.expect_shape(1, {regions, 4});
  op.expect_shape(2, {regions});
  if (const int64_t ratio = op.node().get_int("sampling_ratio"); ratio < 0 || ratio > INT16_MAX) {
    fail("attribute \"sampling_ratio\" is {}; expected 0 to {}", ratio, INT16_MAX);
  }
  Shape shape = {regions, op.shape(0)[1], op.positive("output_height"),
                 op.positive("output_width")};
  op.expect_something_to_sample(0, shape);
  op.output(0, std::move(shape));
}

void infer_max_roi_pool(Inference& op) {
  op.expect_rank(0, 4);
  op.expect_rank(1, 2);
  const int64_t regions = op.shape(1)[0];
  op.expect_shape(1, {regions, 5});
  const Dims bins = op.node().get_ints("pooled_shape");
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1) {
    fail("pooled_shape is {}; expected a height and a width of 1 or more", list_text(bins));
  }
  op.output(0, {regions, op.shape(0)[1], bins[0], bins[1]});
}

void infer_non_max_suppression(Inference& op) {
  op.expect_rank(0, 3);
  op.expect_rank(1, 3);
  const Shape& boxes = op.shape(0);
  op.expect_shape(0, {boxes[0], boxes[1], 4});
  op.expect_shape(1, {boxes[0], op.shape(1)[1], boxes[1]});
  for (const size_t input : {2, 3, 4}) op.expect_optional_element(input);
  op.data_dependent_output(0, {kUnknownDim, 3}, DType::Int64);
}

}  // namespace

Rows image_rows() {
  return {
      {"Resize", "X:any roi?:float $scales?:float32 $sizes?:int64 -> Y",
       "mode:string=nearest|linear|cubic "
       "coordinate_transformation_mode:string=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
       "align_corners|asymmetric|tf_crop_and_resize|tf_half_pixel_for_nn "
       "nearest_mode:string=round_prefer_floor|round_prefer_ceil|floor|ceil "
       "keep_aspect_ratio_policy:string=stretch|not_larger|not_smaller axes:ints antialias:flag=0 "
       "cubic_coeff_a:float=-0.75 exclude_outside:flag=0 extrapolation_value:float=0",
       infer_resize},
      {"GridSample", "X:any grid:float -> Y",
       "mode:string=linear|nearest|cubic padding_mode:string=zeros|border|reflection "
       "align_corners:flag=0",
       infer_grid_sample},
      {"AffineGrid", "theta:float $size:int64 -> grid", "align_corners:flag=0", infer_affine_grid},
      {"RoiAlign", "X:float rois:X batch_indices:int64 -> Y",
       "mode:string=avg|max coordinate_transformation_mode:string=half_pixel|output_half_pixel "
       "output_height:int=1 output_width:int=1 sampling_ratio:int=0 spatial_scale:float=1",
       infer_roi_align},
      {"MaxRoiPool", "X:float rois:X -> Y", "pooled_shape:ints! spatial_scale:float=1",
       infer_max_roi_pool},
      {"NonMaxSuppression",
       "boxes:float32 scores:float32 max_output_boxes_per_class?:int64 iou_threshold?:float32 "
       "score_threshold?:float32 -> selected_indices",
       "center_point_box:flag=0", infer_non_max_suppression},
  };
}

}  // namespace tenon::ops
