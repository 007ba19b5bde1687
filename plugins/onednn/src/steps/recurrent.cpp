#include "steps/recurrent.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "steps/byte_recurrent.hpp"
#include "steps/product.hpp"

namespace tenon::onednn {
namespace {

/// A task takes one direction and some rows of the batch through every step. Their input's share of
/// the gates has been computed for all steps at once.
struct RecurrentStep {
  using Cell = Recurrent::Cell;

  /// A task's own rows.
  struct State {
    size_t rows;
    Rows<float> hidden;
    Rows<float> cell;
    Rows<float> gates;
    /// The input's and the state's together, and the state's alone.
    const float* bias;
    const float* state_bias;
    /// For the product of bytes.
    float* spare;
  };

  size_t float_bytes() const {
    return round_up((divide_up(batch, parts) + 2) * (width + size) * sizeof(float), 64);
  }
  size_t workspace() const { return float_bytes() + (bytes ? bytes->workspace() : 0); }

  void operator()(const Run& run) const {
    for (size_t b = 0; b < batch; ++b) {
      const int64_t length = length_of(run, b);
      if (length >= 0 && length <= static_cast<int64_t>(steps)) continue;
      throw plugin::Failure(plugin::fail("sequence length " + std::to_string(length) +
                                             " is not from 0 to " + std::to_string(steps),
                                         plugin::Code::InvalidArgument));
    }
    run.team.at_most(sharers > 1 ? 1 : threads)
        .run(directions * parts, [&](size_t task, size_t worker) {
          compute(run, task / parts, Range(batch, parts, task % parts), run.workspace(worker));
        });
  }

  int64_t length_of(const Run& run, size_t row) const {
    return lengths ? run.at<int32_t>(lengths)[row] : static_cast<int64_t>(steps);
  }

  State start(const Run& run, size_t direction, Range rows, float* workspace) const {
    const size_t first = (direction * batch) + rows.begin;
    float* sums = workspace;
    float* own = sums + width;
    std::fill_n(sums, 2 * width, 0.0F);
    if (biases != nullptr) {
      const float* given = biases + (direction * 2 * width);
      std::copy_n(given + width, width, own);
      // A late reset multiplies the state's bias of the last gate, which so stays apart.
      std::copy_n(given, width, sums);
      run.kernels.combine(Arithmetic::Add, sums, true, own, true, sums,
                          cell == Cell::GruResettingLate ? 2 * size : width);
    }
    const auto begin = [&](Place given, Place last) {
      const Rows<float> state = Rows<float>{run.at(last), size}.from(first);
      std::fill_n(state.data, rows.size() * size, 0.0F);
      for (size_t r = 0; r < rows.size() && given; ++r) {
        if (length_of(run, rows.begin + r) == 0) continue;
        std::copy_n(run.at(given) + ((first + r) * size), size, state.row(r));
      }
      return state;
    };
    return {rows.size(),
            begin(first_hidden, last_hidden),
            begin(first_cell, last_cell),
            {own + width, width + size},
            sums,
            own,
            workspace + (float_bytes() / sizeof(float))};
  }

  void compute(const Run& run, size_t direction, Range rows, float* workspace) const {
    const State state = start(run, direction, rows, workspace);
    for (size_t step = 0; step < steps; ++step) {
      if (step % 64 == 63 && run.context.should_stop()) return;
      const size_t time = backwards || direction == 1 ? steps - 1 - step : step;
      const size_t first = (time * batch) + rows.begin;
      const Rows<const float> given = run.read(from_input).from(first, direction * width);
      open_gates(run, direction, step, state, given);
      for (size_t r = 0; r < rows.size(); ++r) {
        float* output = run.at(all) + ((((first + r) * directions) + direction) * size);
        if (static_cast<int64_t>(time) >= length_of(run, rows.begin + r)) {
          std::fill_n(output, size, 0.0F);
          continue;
        }
        if (cell == Cell::Lstm) {
          advance_lstm(run.kernels, state.gates.row(r), state.hidden.row(r), state.cell.row(r));
        } else {
          advance_gru(run.kernels, state, r, given.row(r));
        }
        std::copy_n(state.hidden.row(r), size, output);
      }
    }
  }

  /// Weights that overflow the cache are read from each end in turn, so that most are still there.
  void multiply(const Run& run, size_t step, const PackedWeights& matrix,
                const Product& whole) const {
    constexpr size_t kStretchWeights = 16384;
    const size_t panel = run.kernels.panel_width;
    run.team.at_most(sharers).run(sharers, [&](size_t share, size_t /*worker*/) {
      const Range own(matrix.columns, sharers, share, panel);
      const size_t count = divide_up(own.size() * size, kStretchWeights);
      for (size_t i = 0; i < count; ++i) {
        const Range stretch(own.size(), count, step % 2 == 0 ? i : count - 1 - i, panel);
        if (stretch.size() == 0) continue;
        const size_t first = own.begin + stretch.begin;
        run.kernels.multiply({whole.rows, stretch.size(), size, whole.input, matrix.from(first),
                              whole.output.from(0, first), whole.bias + first,
                              whole.addend.from(0, first)});
      }
    });
  }

  /// Leaves each row's gates, all but the last through their sigmoid.
  void open_gates(const Run& run, size_t direction, size_t step, const State& state,
                  Rows<const float> given) const {
    const Kernels& kernels = run.kernels;
    const Rows<const float> hidden = {state.hidden.data, size};
    const Product product = {state.rows, 0, 0, hidden, {}, state.gates, state.bias, given};
    if (bytes) {
      bytes->multiply(run, direction, product, state.spare);
    } else {
      multiply(run, step, weights[direction][0], product);
    }
    for (size_t r = 0; r < state.rows; ++r) {
      float* gates = state.gates.row(r);
      kernels.activate({Function::Sigmoid}, gates, gates, width - size);
      if (cell != Cell::Gru) continue;
      kernels.combine(Arithmetic::Multiply, gates + size, true, hidden.row(r), true, gates + width,
                      size);
    }
    if (cell == Cell::Lstm) return;
    const bool late = cell == Cell::GruResettingLate;
    const Rows<const float> reset = {state.gates.data + width, state.gates.stride};
    multiply(run, step, weights[direction][1],
             {state.rows,
              0,
              0,
              late ? hidden : reset,
              {},
              state.gates.from(0, 2 * size),
              (late ? state.state_bias : state.bias) + (2 * size)});
  }

  /// The gates are input, output, forget and cell.
  void advance_lstm(const Kernels& kernels, float* gates, float* hidden, float* memory) const {
    float* fresh = gates + (3 * size);
    kernels.activate({Function::Tanh}, fresh, fresh, size);
    kernels.combine(Arithmetic::Multiply, fresh, true, gates, true, fresh, size);
    kernels.combine(Arithmetic::Multiply, memory, true, gates + (2 * size), true, memory, size);
    kernels.combine(Arithmetic::Add, memory, true, fresh, true, memory, size);
    kernels.activate({Function::Tanh}, memory, hidden, size);
    kernels.combine(Arithmetic::Multiply, hidden, true, gates + size, true, hidden, size);
  }

  /// The gates are update, reset and hidden.
  void advance_gru(const Kernels& kernels, const State& state, size_t row,
                   const float* given) const {
    const float* gates = state.gates.row(row);
    float* fresh = state.gates.row(row) + (2 * size);
    float* hidden = state.hidden.row(row);
    const auto update = [&](float* target, Arithmetic operation, const float* other) {
      kernels.combine(operation, target, true, other, true, target, size);
    };
    if (cell == Cell::GruResettingLate) {
      update(fresh, Arithmetic::Multiply, gates + size);
      update(fresh, Arithmetic::Add, state.bias + (2 * size));
    }
    update(fresh, Arithmetic::Add, given + (2 * size));
    kernels.activate({Function::Tanh}, fresh, fresh, size);
    update(hidden, Arithmetic::Subtract, fresh);
    update(hidden, Arithmetic::Multiply, gates);
    update(hidden, Arithmetic::Add, fresh);
  }

  Cell cell;
  bool backwards;
  size_t steps, batch, directions;
  /// Of the state, and of all gates together.
  size_t size, width;
  size_t threads, parts;
  /// If there is one task, how many threads share the product of each of its steps.
  size_t sharers;
  /// For each direction: all of the gates, or a GRU's first two and its last.
  std::array<std::array<PackedWeights, 2>, 2> weights;
  /// In their place.
  std::optional<ByteStateProduct> bytes;
  const float* biases;
  Matrix from_input;
  Place lengths, first_hidden, first_cell;
  Place all, last_hidden, last_cell;
};

}  // namespace

RecurrentResult emit_recurrent(Builder& builder, const Recurrent& layer) {
  const Dims& dims = layer.input.dims;
  const int64_t directions = layer.state_weights.dim(0);
  const bool quantized = static_cast<bool>(layer.state_scales);
  const int64_t size = layer.state_weights.dim(quantized ? 1 : 2);
  RecurrentStep step = {};
  step.cell = layer.cell;
  step.backwards = layer.backwards;
  step.steps = static_cast<size_t>(dims[0]);
  step.batch = static_cast<size_t>(dims[1]);
  step.directions = static_cast<size_t>(directions);
  step.size = static_cast<size_t>(size);
  step.width = static_cast<size_t>(layer.state_weights.dim(quantized ? 2 : 1));
  step.threads = builder.threads_for(step.steps * std::max(step.batch, kTileRows) * step.width *
                                     step.size * step.directions);
  step.parts = std::min(divide_up(step.threads, step.directions), divide_up(step.batch, 2));
  constexpr size_t kWeightsOfASharer = size_t{1} << 16U;
  step.sharers =
      step.directions * step.parts > 1
          ? 1
          : std::clamp<size_t>(step.width * step.size / kWeightsOfASharer, 1, step.threads);
  step.biases = builder.floats(layer.bias);
  step.lengths = layer.lengths;
  step.first_hidden = layer.first_hidden;
  step.first_cell = layer.first_cell;

  for (size_t direction = 0; direction < step.directions && !quantized; ++direction) {
    const auto pack = [&](size_t first, size_t columns) {
      const size_t skipped = (direction * step.width) + first;
      return pack_weights(builder, {{layer.state_weights, columns, true, 1, 1, skipped}},
                          step.size);
    };
    const bool lstm = layer.cell == Recurrent::Cell::Lstm;
    step.weights[direction][0] = pack(0, lstm ? step.width : 2 * step.size);
    if (!lstm) step.weights[direction][1] = pack(2 * step.size, step.size);
  }

  const size_t columns = step.directions * step.width;
  step.from_input =
      *as_matrix(builder.allocate({dims[0], dims[1], static_cast<int64_t>(columns)}), columns);
  if (quantized) {
    emit_byte_input_product(builder, layer, step.from_input);
    step.bytes.emplace(builder, layer);
    builder.use(step.bytes->scales());
  } else {
    const Matrix input = builder.matrix(layer.input, static_cast<size_t>(dims[2]));
    emit_product(builder, input,
                 {pack_weights(builder, {{layer.input_weights, columns, true}}, input.columns), {}},
                 step.from_input);
  }

  const RecurrentResult result = {builder.allocate({dims[0], dims[1], directions, size}),
                                  builder.allocate({directions, dims[1], size}),
                                  builder.allocate({directions, dims[1], size})};
  step.all = result.all.place;
  step.last_hidden = result.last_hidden.place;
  step.last_cell = result.last_cell.place;
  builder.emit(layer.cell == Recurrent::Cell::Lstm ? "lstm" : "gru",
               {step.from_input.place, step.lengths, step.first_hidden, step.first_cell, step.all,
                step.last_hidden, step.last_cell},
               step.workspace(), step);
  return result;
}

}  // namespace tenon::onednn
