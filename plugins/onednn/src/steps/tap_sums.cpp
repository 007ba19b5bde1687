#include "steps/tap_sums.hpp"

namespace tenon::onednn {

void emit_tap_sums(Builder& builder, const Convolution& convolution, const View& shares) {
  const auto size = [](int64_t dim) { return static_cast<size_t>(dim); };
  const size_t axis = shares.rank() - 2;
  const size_t from = size(shares.dims[axis]);
  const size_t to = size(convolution.output.dims[axis]);
  const size_t taps = size(convolution.window.kernel.back());
  const size_t dilation = size(convolution.window.dilations.back());
  const size_t before = size(convolution.window.before.back());
  const Matrix output = *as_matrix(convolution.output, size(convolution.output.dims.back()));
  const Epilogue epilogue = convolution.epilogue;
  const auto sum_pixels = [=, place = shares.place](const Run& run, Range pixels) {
    const size_t features = output.columns;
    const Rows<const float> all = {run.at(place), taps * features};
    for (size_t pixel = pixels.begin, line = pixel / to, x = pixel % to; pixel < pixels.end;
         ++pixel) {
      for (size_t f = 0; f < features; ++f) {
        float sum = epilogue.bias == nullptr ? 0 : epilogue.bias[f];
        // Positions in the padding wrap around.
        for (size_t tap = 0, at = x - before; tap < taps; ++tap, at += dilation) {
          if (at < from) sum += all.row((line * from) + at)[(tap * features) + f];
        }
        if (epilogue.addend.place) sum += run.read(epilogue.addend).row(pixel)[f];
        run.write(output).row(pixel)[f] = sum;
      }
      if (++x < to) continue;
      x = 0;
      ++line;
    }
    float* results = run.write(output).row(pixels.begin);
    run.kernels.activate(epilogue.activation, results, results, pixels.size() * features);
  };
  constexpr size_t kTaskPixels = 1024;
  const size_t tasks = divide_up(output.rows, kTaskPixels);
  builder.emit("tap_sums", {shares.place, epilogue.addend.place, output.place}, 0,
               [=](const Run& run) {
                 run.team.run(tasks, [&](size_t task, size_t /*worker*/) {
                   sum_pixels(run, Range(output.rows, tasks, task));
                 });
               });
}

}  // namespace tenon::onednn
