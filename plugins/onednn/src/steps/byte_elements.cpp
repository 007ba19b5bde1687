#include "steps/byte_elements.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/bytes.hpp"
#include "steps/loop_nest.hpp"

namespace tenon::onednn {

void emit_look_up(Builder& builder, const uint8_t* table, const View& from, const View& to) {
  const LoopNest<2> nest(builder, to, to.memory_order(), &from, 1);
  const auto step = [nest, table, source = from.place, target = to.place](const Run& run) {
    const std::array<int64_t, 2> steps = nest.columns().strides;
    nest.for_each_row(run.team, [&](const std::array<int64_t, 2>& at, size_t count) {
      const uint8_t* input = run.at<uint8_t>(source) + at[1];
      uint8_t* output = run.at<uint8_t>(target) + at[0];
      if (steps[0] == 1 && steps[1] == 1) {
        return run.kernels.bytes->look_up(table, input, output, count);
      }
      for (size_t i = 0; i < count; ++i) output[i * steps[0]] = table[input[i * steps[1]]];
    });
  };
  builder.emit("look_up", {from.place, to.place}, 0, step);
}

DynamicQuantization emit_dynamic_quantization(Builder& builder, const View& input) {
  const Dims order = input.memory_order();
  const Place source = builder.row_major(input.permuted(order)).place;
  const DynamicQuantization result = {builder.allocate(input.dims, order, DType::UInt8),
                                      builder.allocate({}), builder.allocate({}, DType::UInt8)};
  const size_t count = element_count(input.dims);
  const auto step = [source, count, bytes = result.bytes.place, scale_place = result.scale.place,
                     zero_place = result.zero_point.place](const Run& run) {
    std::array<Limits, 32> parts;
    const size_t tasks = std::min(divide_up(count, 16384), parts.size());
    run.team.run(tasks, [&](size_t task, size_t /*worker*/) {
      const Range range(count, tasks, task, 64);
      parts[task] = run.kernels.limits(run.at(source) + range.begin, range.size());
    });
    Limits all = parts[0];
    for (size_t i = 1; i < tasks; ++i) {
      all = {std::min(all.low, parts[i].low), std::max(all.high, parts[i].high)};
    }
    const float scale = all.high == all.low ? 1 : (all.high - all.low) / UINT8_MAX;
    const float steps = -all.low / scale;
    const float zero =
        std::isnan(steps) ? 0 : std::nearbyint(std::clamp<float>(steps, 0, UINT8_MAX));
    *run.at(scale_place) = scale;
    *run.at<uint8_t>(zero_place) = static_cast<uint8_t>(zero);
    run.team.run(tasks, [&](size_t task, size_t /*worker*/) {
      const Range range(count, tasks, task, 64);
      run.kernels.bytes->quantize(run.at(source) + range.begin, scale, zero, 0,
                                  run.at<uint8_t>(bytes) + range.begin, range.size());
    });
  };
  builder.emit("dynamic_quantize",
               {source, result.bytes.place, result.scale.place, result.zero_point.place}, 0, step);
  return result;
}

}  // namespace tenon::onednn
