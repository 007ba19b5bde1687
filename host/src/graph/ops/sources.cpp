// Operators that read a shape, or make a tensor from a few numbers.
#include <algorithm>
#include <cmath>

#include "graph/literals.hpp"
#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

void infer_shape(Inference& op) {
  const int64_t rank = op.rank(0);
  const auto bound = [&](std::string_view attribute, int64_t otherwise) {
    const int64_t given = op.node().get_int(attribute, otherwise);
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  op.per_shape_output(make_ints({op.shape(0).begin() + start, op.shape(0).begin() + end}));
}

void infer_size(Inference& op) { op.per_shape_output(make_constant({}, Ints{op.count(0)})); }

void infer_constant_of_shape(Inference& op) {
  if (op.node().find("value") == nullptr) {
    op.set({.name = "value",
            .type = AttributeType::Tensor,
            .tensor = make_constant({1}, std::vector<float>{0})});
  }
  const Constant& value = *op.node().find("value")->tensor;
  if (product(value.shape) != 1) {
    fail("attribute \"value\" has shape {}; expected one element", shape_text(value.shape));
  }
  op.output(0, op.ints(0), value.dtype);
}

void infer_eye_like(Inference& op) {
  op.expect_rank(0, 2);
  if (op.node().find("dtype") == nullptr) {
    op.set(int_attribute("dtype", static_cast<int64_t>(op.dtype(0))));
  }
  op.output(0, op.shape(0), op.type_attribute("dtype"));
}

int64_t integer_range_length(int64_t start, int64_t limit, int64_t delta) {
  int64_t span = 0;
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  if (__builtin_sub_overflow(limit, start, &span) || span == INT64_MIN) {
    fail("the range from {} to {} is too long", start, limit);
  }
  return (span / delta) + (span % delta == 0 ? 0 : 1);
}

int64_t float_range_length(double start, double limit, double delta, DType dtype) {
  // The quotient is not rounded to the inputs' type: 0.01f is below 0.01, so 101 steps are below 1.
  const double span = dtype == DType::Float64 ? limit - start : static_cast<float>(limit - start);
  const double steps = span / delta;
  if (std::isnan(steps) || steps > 0x1p62) {
    fail("the range from {} to {} by {} has no usable length", start, limit, delta);
  }
  return steps > 0 ? static_cast<int64_t>(std::ceil(steps)) : 0;
}

void infer_range(Inference& op) {
  if (op.one_number(2) == 0) fail("delta is 0");
  op.output(0, {is_float(op.dtype(0))
                    ? float_range_length(op.one_number(0), op.one_number(1), op.one_number(2),
                                         op.dtype(0))
                    : integer_range_length(op.one_int(0), op.one_int(1), op.one_int(2))});
}

}  // namespace

Rows generator_rows() {
  return {
      {"Shape", "data:any -> shape; replaced", "start:int=0 end:int", infer_shape},
      {"Size", "data:any -> size; replaced", "", infer_size},
      {"ConstantOfShape", "$shape:int64 -> output", "value:tensor", infer_constant_of_shape},
      {"EyeLike", "input:number|bool -> output", "dtype:int k:int=0", infer_eye_like},
      {"Range", "$start:float|signed $limit:start $delta:start -> output", "stash_type:int=1",
       infer_range},
  };
}

}  // namespace tenon::ops
