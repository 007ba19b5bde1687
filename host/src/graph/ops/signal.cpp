// Fourier transforms, and the windows and filters used with them.
#include <cmath>

#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

int64_t positive_input(const Inference& op, size_t input) {
  const int64_t value = op.one_int(input);
  if (value < 1) fail("{} is {}; expected 1 or more", op.name(input), value);
  return value;
}

void check_real_or_complex(const Inference& op) {
  if (const Shape& x = op.shape(0); x.back() != 1 && x.back() != 2) {
    fail("{} has shape {}; its last dimension must be 1 (real) or 2 (complex)", op.name(0),
         shape_text(x));
  }
}

void infer_dft(Inference& op) {
  op.expect_min_rank(0, 2);
  check_real_or_complex(op);
  const int64_t axis = resolve_axis(op.has(2) ? op.one_int(2) : -2, op.rank(0));
  if (axis == op.rank(0) - 1) fail("the last axis holds real and imaginary parts, not a signal");
  const bool onesided = op.node().get_int("onesided") != 0;
  const bool to_real = onesided && op.node().get_int("inverse") != 0;
  Shape shape = op.shape(0);
  const int64_t implied = to_real ? 2 * (shape[axis] - 1) : shape[axis];
  const int64_t length = op.has(1) ? positive_input(op, 1) : implied;
  if (length < 1) fail("axis {} of {} is too short to transform", axis, shape_text(shape));
  shape[axis] = onesided && !to_real ? (length / 2) + 1 : length;
  shape.back() = to_real ? 1 : 2;
  op.output(0, std::move(shape));
}

void infer_stft(Inference& op) {
  // PyTorch writes a real signal without the last axis, and ONNX Runtime takes it.
  if (op.rank(0) != 2) {
    op.expect_rank(0, 3);
    check_real_or_complex(op);
  }
  op.expect_rank(2, 1);
  const Shape& signal = op.shape(0);
  int64_t frame = op.has(2) ? op.count(2) : signal[1];
  if (op.has(3)) frame = positive_input(op, 3);
  op.expect_shape(2, {frame});
  if (frame < 1 || frame > signal[1]) {
    fail("a frame of {} does not suit a signal of {}", frame, counted(signal[1], "sample"));
  }
  const int64_t frames = ((signal[1] - frame) / positive_input(op, 1)) + 1;
  op.output(0,
            {signal[0], frames, op.node().get_int("onesided") != 0 ? (frame / 2) + 1 : frame, 2});
}

void infer_cosine_window(Inference& op) {
  op.output(0, {op.one_int(0)}, op.type_attribute("output_datatype"));
}

void infer_mel_weights(Inference& op) {
  const double highest = static_cast<double>(positive_input(op, 2)) / 2;
  const double lower = op.one_number(3);
  const double upper = op.one_number(4);
  if (std::isnan(lower + upper) || lower < 0 || upper < lower || upper > highest) {
    fail("the edges {} Hz and {} Hz must rise from 0 to at most half the sample rate", lower,
         upper);
  }
  op.output(0, {(positive_input(op, 1) / 2) + 1, op.one_int(0)},
            op.type_attribute("output_datatype"));
}

}  // namespace

Rows signal_rows() {
  return {
      {"DFT", "input:float $dft_length?:index $axis?:int64 -> output",
       "inverse:flag=0 onesided:flag=0", infer_dft},
      {"STFT", "signal:float $frame_step:index window?:signal $frame_length?:frame_step -> output",
       "onesided:flag=1", infer_stft},
      {"BlackmanWindow HammingWindow HannWindow", "$size:index -> output",
       "periodic:flag=1 output_datatype:int=1", infer_cosine_window},
      {"MelWeightMatrix",
       "$num_mel_bins:index $dft_length:num_mel_bins $sample_rate:num_mel_bins "
       "$lower_edge_hertz:float $upper_edge_hertz:lower_edge_hertz -> output",
       "output_datatype:int=1", infer_mel_weights},
  };
}

}  // namespace tenon::ops
