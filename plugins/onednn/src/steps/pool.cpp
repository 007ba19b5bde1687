#include "steps/pool.hpp"

#include <algorithm>

#include "kernels/bytes.hpp"

namespace tenon::onednn {
namespace {

/// For each position of an axis, 1 / the taps that an average counts. What ceil_mode adds beyond
/// the pads never counts.
const float* shares_along(Builder& builder, const Sweep& sweep, size_t axis, bool with_padding) {
  const Window& window = sweep.window;
  const int64_t gap = window.dilations[axis];
  const auto taps_before = [&](int64_t distance) {
    return std::clamp<int64_t>((distance + gap - 1) / gap, 0, window.kernel[axis]);
  };
  const int64_t end =
      static_cast<int64_t>(sweep.from[axis]) + (with_padding ? window.after[axis] : 0);
  auto* shares = builder.table<float>(sweep.to[axis]);
  for (size_t i = 0; i < sweep.to[axis]; ++i) {
    const int64_t start = (static_cast<int64_t>(i) * window.strides[axis]) - window.before[axis];
    const int64_t taps = taps_before(end - start) - (with_padding ? 0 : taps_before(-start));
    shares[i] = 1 / static_cast<float>(std::max<int64_t>(taps, 1));
  }
  return shares;
}

}  // namespace

void emit_pool(Builder& builder, Pool pool, const View& input, const Window& window,
               const View& output) {
  constexpr size_t kMostStarts = 2048;
  constexpr size_t kTaskElements = size_t{1} << 16U;
  const Sweep sweep(window, input, output.dims);
  const size_t taps = sweep.taps();
  const size_t most =
      std::max<size_t>(std::min(kMostStarts / taps, kTaskElements / (taps * sweep.channels)), 1);
  const size_t tasks = divide_up(sweep.pixels(), most);
  const size_t threads = builder.threads_for(sweep.pixels() * taps * sweep.channels * 8);

  if (input.place.dtype == DType::UInt8) {
    auto* least = builder.table<uint8_t>(sweep.channels + kByteSlack);
    std::fill_n(least, sweep.channels + kByteSlack, 0);
    const auto step = [=, target = output.place](const Run& run) {
      run.team.at_most(threads).run(tasks, [&](size_t task, size_t worker) {
        const Range range(sweep.pixels(), tasks, task);
        auto* starts = run.workspace<const uint8_t*>(worker);
        sweep.locate(run.at<uint8_t>(sweep.input), least, range, starts);
        run.kernels.bytes->pool({starts, range.size(), taps, sweep.channels}, range.size(),
                                run.at<uint8_t>(target) + (range.begin * sweep.channels));
      });
    };
    return builder.emit("max_pool", {input.place, output.place}, most * taps * sizeof(void*), step);
  }

  auto* padding = builder.table<float>(sweep.channels);
  std::fill_n(padding, sweep.channels, pool == Pool::Max ? -kInfinity : 0);
  std::array<const float*, 3> shares = {};
  for (size_t axis = 0; axis < shares.size() && pool != Pool::Max; ++axis) {
    shares[axis] = shares_along(builder, sweep, axis, pool == Pool::AverageWithPadding);
  }

  const auto step = [=, target = output.place](const Run& run) {
    run.team.at_most(threads).run(tasks, [&](size_t task, size_t worker) {
      const Range range(sweep.pixels(), tasks, task);
      auto* starts = run.workspace<const float*>(worker);
      auto* factors =
          pool == Pool::Max ? nullptr : reinterpret_cast<float*>(starts + (most * taps));
      for (size_t pixel = range.begin; pixel < range.end && factors != nullptr; ++pixel) {
        const size_t line = pixel / sweep.to[2];
        factors[pixel - range.begin] = shares[0][line / sweep.to[1] % sweep.to[0]] *
                                       shares[1][line % sweep.to[1]] *
                                       shares[2][pixel % sweep.to[2]];
      }
      sweep.locate(run.at(sweep.input), padding, range, starts);
      run.kernels.pool({starts, range.size(), taps, sweep.channels}, range.size(), factors,
                       run.at(target) + (range.begin * sweep.channels));
    });
  };
  builder.emit(pool == Pool::Max ? "max_pool" : "average_pool", {input.place, output.place},
               most * ((taps * sizeof(float*)) + sizeof(float)), step);
}

}  // namespace tenon::onednn
