// Pools over a window, and local response normalisation.
#include "operators/bytes.hpp"
#include "operators/windows.hpp"
#include "steps/pool.hpp"
#include "steps/primitives.hpp"

namespace tenon::onednn {
namespace {

Verdict check_pool(Node pool) {
  if (pool.output(1)) return decline("the indices are asked for");
  if (multiplies_past(pool.get_ints("kernel_shape"), 65536)) {
    return decline("its window has more than 65,536 taps");
  }
  return check_spatial_axes(pool);
}

void lower_pool(Builder& builder, Node node) {
  Pool pool = node.get_int("count_include_pad") != 0 ? Pool::AverageWithPadding : Pool::Average;
  if (node.op() == "MaxPool") pool = Pool::Max;
  const Value given = node.input(0);
  View input;
  if (pool == Pool::Max) {
    input = is_byte(given.dtype()) ? as_bytes(builder, given) : coded_view(builder, given);
  }
  input = input ? builder.with_slack(input.permuted(order_with_last(input.rank(), 1)))
                : builder.channels_last(given);
  const View output =
      builder.allocate_like(input.place, pixel_dims(node.output()), plain_order(input.rank()));
  emit_pool(builder, pool, input, window_of(node), output);
  define_by_pixels(builder, node.output(), output);
}

Verdict check_lrn(Node node) {
  if (node.input(0).rank() != 4) return decline("the input is not an image");
  if (node.get_int("size") % 2 == 0) return decline("the size is even");
  return accept();
}

void lower_lrn(Builder& builder, Node node) {
  const View output = builder.allocate(pixel_dims(node.output()));
  emit_local_response_norm(builder, builder.channels_last(node.input(0)), node.get_int("size"),
                           node.get_float("alpha"), node.get_float("beta"), node.get_float("bias"),
                           output);
  define_by_pixels(builder, node.output(), output);
}

}  // namespace

Operators pooling_operators() {
  return {{"max_pool",
           "MaxPool",
           lower_pool,
           check_pool,
           {DType::Float32, DType::Float16, DType::BFloat16, DType::Int8, DType::UInt8}},
          {"average_pool", "AveragePool", lower_pool, check_pool},
          {"lrn", "LRN", lower_lrn, check_lrn}};
}

}  // namespace tenon::onednn
