// RNN, GRU and LSTM.
#include <strings.h>

#include <cmath>

#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/products.hpp"

namespace tenon::portable {
namespace {

struct Activation {
  double operator()(double x) const { return function(x, alpha, beta); }

  const char* name;
  double (*function)(double x, double alpha, double beta);
  /// How many of alpha and beta it takes from the node's lists. The rest keep these defaults.
  int parameters = 0;
  double alpha = 1;
  double beta = 0;
};

const Activation* find_activation(std::string_view name) {
  static const Activation known[] = {
      {"Relu", [](double x, double, double) { return x < 0 ? 0 : x; }},
      {"Tanh", [](double x, double, double) { return std::tanh(x); }},
      {"Sigmoid", [](double x, double, double) { return 1 / (1 + std::exp(-x)); }},
      {"Affine", [](double x, double a, double b) { return a * x + b; }, 2},
      {"LeakyRelu", [](double x, double a, double) { return x < 0 ? a * x : x; }, 1, 0.01},
      {"ThresholdedRelu", [](double x, double a, double) { return x >= a ? x : 0; }, 1},
      {"ScaledTanh", [](double x, double a, double b) { return a * std::tanh(b * x); }, 2, 1, 1},
      {"HardSigmoid", [](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); },
       2, 0.2, 0.5},
      {"Elu", [](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; }, 1},
      {"Softsign", [](double x, double, double) { return x / (1 + std::fabs(x)); }},
      {"Softplus", [](double x, double, double) { return x > 40 ? x : std::log1p(std::exp(x)); }},
  };
  for (const Activation& activation : known) {
    if (strcasecmp(std::string(name).c_str(), activation.name) == 0) return &activation;
  }
  return nullptr;
}

enum class Cell { Plain, Gru, Lstm };

Cell cell_of(const Node& node) {
  if (node.op() == "LSTM") return Cell::Lstm;
  return node.op() == "GRU" ? Cell::Gru : Cell::Plain;
}

size_t activation_count(Cell cell) { return static_cast<size_t>(cell) + 1; }

Verdict check_recurrent(const Node& node, const Options& /*options*/) {
  const std::vector<std::string_view> names = node.get_strings("activations");
  const size_t directions = node.get_string("direction") == "bidirectional" ? 2 : 1;
  if (names.size() < directions * activation_count(cell_of(node))) {
    return decline("it names too few activations");
  }
  for (const std::string_view name : names) {
    if (find_activation(name) == nullptr) {
      return decline("activation \"" + std::string(name) + "\" is not known");
    }
  }
  return accept();
}

std::vector<Activation> activations_of(const Node& node) {
  const plugin::Span<float> alphas = node.get_floats("activation_alpha");
  const plugin::Span<float> betas = node.get_floats("activation_beta");
  size_t next_alpha = 0;
  size_t next_beta = 0;
  std::vector<Activation> all;
  for (const std::string_view name : node.get_strings("activations")) {
    Activation& added = all.emplace_back(*find_activation(name));
    if (added.parameters >= 1 && next_alpha < alphas.size()) added.alpha = alphas[next_alpha++];
    if (added.parameters == 2 && next_beta < betas.size()) added.beta = betas[next_beta++];
  }
  return all;
}

/// One direction of a layer: its weights, and its state from step to step.
template <class T>
class Recurrence {
 public:
  Recurrence(Call& call, int64_t direction, const Activation* activations)
      : call_(call),
        cell_(cell_of(call.node())),
        activations_(activations),
        direction_(direction),
        directions_(call.in(1).dim(0)),
        batch_first_(call.flag("layout")),
        steps_(call.in(0).dim(batch_first_ ? 1 : 0)),
        batch_(call.in(0).dim(batch_first_ ? 0 : 1)),
        hidden_(call.in(2).dim(2)),
        width_(call.in(2).dim(1)),
        clip_(call.real("clip", INFINITY)),
        couples_gates_(call.flag("input_forget")),
        resets_late_(call.flag("linear_before_reset")),
        recurrent_(own_part(2)),
        bias_(own_part(3)),
        peepholes_(own_part(7)),
        h_(initial_state(5)),
        c_(initial_state(6)),
        from_state_(call.temporary<T>({batch_, width_})),
        from_reset_(call.temporary<T>({2, batch_, hidden_})) {}

  void run(const T* x, Shape lengths, T* y, T* last_h, T* last_c) {
    const T* from_input = project_inputs(x);
    const bool backwards = direction_ == 1 || call_.text("direction") == "reverse";
    const auto length = [&](int64_t b) { return lengths.empty() ? steps_ : lengths[b]; };
    for (int64_t step = 0; step < steps_; ++step) {
      const int64_t time = backwards ? steps_ - 1 - step : step;
      const auto gates = [&](int64_t b) {
        return from_input + (batch_first_ ? b * steps_ + time : time * batch_ + b) * width_;
      };
      project_state(gates);
      for (int64_t b = 0; b < batch_; ++b) {
        if (time >= length(b)) continue;
        advance(b, gates(b));
        const int64_t row = batch_first_ ? (b * steps_ + time) * directions_ + direction_
                                         : (time * directions_ + direction_) * batch_ + b;
        if (y != nullptr) std::copy_n(h_ + b * hidden_, hidden_, y + row * hidden_);
      }
    }
    for (int64_t b = 0; b < batch_; ++b) {
      if (length(b) == 0) continue;
      if (last_h != nullptr) std::copy_n(h_ + b * hidden_, hidden_, last_h + state_row(b));
      if (last_c != nullptr) std::copy_n(c_ + b * hidden_, hidden_, last_c + state_row(b));
    }
  }

 private:
  const T* own_part(size_t input) {
    const T* all = call_.read<T>(input);
    return all == nullptr ? nullptr : all + direction_ * product(call_.in(input).shape(), 1);
  }

  int64_t state_row(int64_t b) const {
    return (batch_first_ ? b * directions_ + direction_ : direction_ * batch_ + b) * hidden_;
  }

  T* initial_state(size_t input) {
    const T* given = call_.read<T>(input);
    T* state = call_.temporary<T>({batch_, hidden_});
    std::fill_n(state, batch_ * hidden_, T());
    for (int64_t b = 0; given != nullptr && b < batch_; ++b) {
      std::copy_n(given + state_row(b), hidden_, state + b * hidden_);
    }
    return state;
  }

  /// y = x * weights' + bias, for `columns` rows of the weights.
  void project(const T* x, int64_t rows, int64_t depth, const T* weights, int64_t columns,
               int64_t first_bias, T* y) const {
    std::fill_n(y, rows * columns, T());
    for (int64_t row = 0; bias_ != nullptr && row < rows; ++row) {
      std::copy_n(bias_ + first_bias, columns, y + row * columns);
    }
    parallel_gemm<T>(call_, rows, columns, depth, 1, {x, depth}, {weights, depth, true}, y);
  }

  const T* project_inputs(const T* x) {
    T* gates = call_.temporary<T>({steps_, batch_, width_});
    project(x, steps_ * batch_, call_.in(0).dim(2), own_part(1), width_, 0, gates);
    return gates;
  }

  void project_state(FunctionRef<const T*(int64_t)> from_input) {
    project(h_, batch_, hidden_, recurrent_, width_, width_, from_state_);
    if (cell_ != Cell::Gru || resets_late_) return;
    T* reset_state = from_reset_ + batch_ * hidden_;
    for (int64_t b = 0; b < batch_; ++b) {
      const T* x = from_input(b) + hidden_;
      const T* r = from_state_ + b * width_ + hidden_;
      for (int64_t i = 0; i < hidden_; ++i) {
        reset_state[b * hidden_ + i] = activate(0, x[i] + r[i]) * h_[b * hidden_ + i];
      }
    }
    project(reset_state, batch_, hidden_, recurrent_ + 2 * hidden_ * hidden_, hidden_,
            width_ + 2 * hidden_, from_reset_);
  }

  double activate(int which, double x) const {
    return activations_[which](std::max(std::min(x, clip_), -clip_));
  }

  void advance(int64_t b, const T* x) {
    const T* r = from_state_ + b * width_;
    for (int64_t i = 0; i < hidden_; ++i) {
      const auto gate = [&](int64_t k) -> double {
        return x[k * hidden_ + i] + r[k * hidden_ + i];
      };
      const auto peep = [&](int64_t k) {
        return peepholes_ == nullptr ? 0 : peepholes_[k * hidden_ + i] * c_[b * hidden_ + i];
      };
      T& h = h_[b * hidden_ + i];
      T& c = c_[b * hidden_ + i];
      if (cell_ == Cell::Plain) {
        h = activate(0, gate(0));
      } else if (cell_ == Cell::Gru) {  // gates in the order update, reset, hidden
        const double update = activate(0, gate(0));
        const double past =
            resets_late_ ? activate(0, gate(1)) * r[2 * hidden_ + i] : from_reset_[b * hidden_ + i];
        h = (1 - update) * activate(1, x[2 * hidden_ + i] + past) + update * h;
      } else {  // gates in the order input, output, forget, cell
        const double input = activate(0, gate(0) + peep(0));
        const double forget = couples_gates_ ? 1 - input : activate(0, gate(2) + peep(2));
        c = forget * c + input * activate(1, gate(3));
        h = activate(0, gate(1) + peep(1)) * activations_[2](c);
      }
    }
  }

  Call& call_;
  Cell cell_;
  const Activation* activations_;
  int64_t direction_;
  int64_t directions_;
  bool batch_first_;
  int64_t steps_;
  int64_t batch_;
  int64_t hidden_;
  /// Of all gates together.
  int64_t width_;
  double clip_;
  bool couples_gates_;
  bool resets_late_;
  const T* recurrent_;
  const T* bias_;
  const T* peepholes_;
  T* h_;
  T* c_;
  T* from_state_;
  T* from_reset_;
};

template <class T>
void recurrent(Call& call) {
  const int64_t steps = call.in(0).dim(call.flag("layout") ? 1 : 0);
  const Shape lengths = call.list(4);
  for (const int64_t length : lengths) check_sequence_length(length, steps);
  std::array<T*, 3> outputs = {};
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = call.write<T>(i);
    if (call.out(i)) std::fill_n(outputs[i], size_of(call.out(i)), T());
  }
  const std::vector<Activation> activations = activations_of(call.node());
  const T* x = call.read<T>(0);
  for (int64_t direction = 0; direction < call.in(1).dim(0); ++direction) {
    Recurrence<T>(call, direction, &activations[direction * activation_count(cell_of(call.node()))])
        .run(x, lengths, outputs[0], outputs[1], outputs[2]);
  }
}

}  // namespace

Operators recurrent_operators() {
  constexpr Kernel kRecurrent = by_type<recurrent<float>, recurrent<double>>;
  return {
      {"GRU", kRecurrent, check_recurrent},
      {"LSTM", kRecurrent, check_recurrent},
      {"RNN", kRecurrent, check_recurrent},
  };
}

}  // namespace tenon::portable
