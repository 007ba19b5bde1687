#include "runtime/host_slice.hpp"

#include <array>
#include <cstring>
#include <tenon/kit/slice.hpp>

#include "base/error.hpp"
#include "graph/ops/inference.hpp"
#include "plan/region_call.hpp"

namespace tenon {
namespace {

/// A list of int32 or int64, read in place.
class IndexList {
 public:
  IndexList(std::span<const Tensor> inputs, size_t index, std::string_view name) {
    if (index >= inputs.size() || inputs[index].dtype() == DType::Undefined) return;
    const Tensor& list = inputs[index];
    if ((list.dtype() != DType::Int64 && list.dtype() != DType::Int32) || list.shape().size() > 1) {
      raise(ErrorCode::InvalidModel, "input {} ({}) is {} {}; expected a list of int32 or int64",
            index, name, dtype_name(list.dtype()), shape_text(list.shape()));
    }
    wide_ = list.elements<int64_t>();
    narrow_ = list.elements<int32_t>();
    is_given_ = true;
  }

  size_t size() const { return wide_.size() + narrow_.size(); }
  bool empty() const { return size() == 0; }
  int64_t operator[](size_t i) const { return wide_.empty() ? narrow_[i] : wide_[i]; }
  bool is_omitted_or_of(size_t count) const { return !is_given_ || size() == count; }

 private:
  std::span<const int64_t> wide_;
  std::span<const int32_t> narrow_;
  bool is_given_ = false;
};

using SliceRanges = std::array<kit::SliceRange, ops::kMaxRank>;

void read_ranges(std::span<const Tensor> inputs, SliceRanges& ranges) {
  const Shape& shape = inputs[0].shape();
  const IndexList starts(inputs, 1, "starts");
  const IndexList ends(inputs, 2, "ends");
  const IndexList axes(inputs, 3, "axes");
  const IndexList steps(inputs, 4, "steps");
  if (std::ssize(shape) > ops::kMaxRank) {
    ops::fail("input 0 has rank {}, over the limit of {}", shape.size(), ops::kMaxRank);
  }
  if (ends.size() != starts.size() || !axes.is_omitted_or_of(starts.size()) ||
      !steps.is_omitted_or_of(starts.size())) {
    ops::fail("starts, ends, axes and steps differ in length");
  }
  uint64_t seen = 0;
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t given = axes.empty() ? static_cast<int64_t>(i) : axes[i];
    const uint64_t axis = uint64_t{1} << ops::resolve_axis(given, std::ssize(shape));
    if ((seen & axis) != 0) ops::fail("axis {} stands twice", given);
    if (!steps.empty() && steps[i] == 0) ops::fail("a step is 0");
    seen |= axis;
  }
  kit::decode_slice(shape, starts, ends, axes, steps, ranges.data());
}

// `stride` is the bytes of one element of the first axis. Returns the end of what it wrote.
std::byte* copy_ranges(const std::byte* from, std::span<const int64_t> shape,
                       std::span<const kit::SliceRange> ranges, size_t stride, std::byte* to) {
  const kit::SliceRange& range = ranges[0];
  from += range.first * stride;
  if (ranges.size() == 1 && range.step == 1) {
    std::memcpy(to, from, range.count * stride);
    return to + (range.count * stride);
  }
  for (int64_t i = 0; i < range.count; ++i) {
    const std::byte* item = from + (i * range.step * static_cast<int64_t>(stride));
    if (ranges.size() > 1) {
      to = copy_ranges(item, shape.subspan(1), ranges.subspan(1), stride / shape[1], to);
    } else {
      to = static_cast<std::byte*>(std::memcpy(to, item, stride)) + stride;
    }
  }
  return to;
}

}  // namespace

Tensor slice_on_host(std::span<const Tensor> inputs) {
  const Tensor& data = inputs[0];
  if (data.dtype() != DType::String && dtype_bits(data.dtype()) < 8) {
    raise(ErrorCode::Unsupported, "{} cannot be sliced", dtype_name(data.dtype()));
  }
  SliceRanges ranges;
  read_ranges(inputs, ranges);
  const Shape& whole = data.shape();
  Shape shape(whole.size());
  size_t cut_axes = 0;  // those after them are copied whole
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = ranges[axis].count;
    if (shape[axis] != whole[axis] || ranges[axis].step != 1) cut_axes = axis + 1;
  }
  if (cut_axes == 0) return data;
  Tensor slice = Tensor::allocate(data.dtype(), std::move(shape)).get();
  if (slice.byte_size() == 0) return slice;
  copy_ranges(static_cast<const std::byte*>(data.data()), whole, std::span(ranges).first(cut_axes),
              data.byte_size() / whole[0], static_cast<std::byte*>(slice.data()));
  keep_strings(slice);
  return slice;
}

}  // namespace tenon
