// ai.onnx.ml's linear models and support vector machines. The host has checked their lists' sizes.
#include <cmath>
#include <memory>
#include <numeric>

#include "core/operators.hpp"
#include "kernels/products.hpp"
#include "kernels/scores.hpp"
#include "math/vector_math.hpp"

namespace tenon::portable {
namespace {

/// `width` scores for each row: its products with the rows of "coefficients", and the intercepts.
/// One intercept serves all.
void linear_scores(Call& call, int64_t width, plugin::Span<float> intercepts, float* scores) {
  const FeatureRows rows(call.in(0));
  for (int64_t i = 0; i < rows.count * width; ++i) {
    scores[i] = intercepts.empty() ? 0 : intercepts[i % width % intercepts.size()];
  }
  const Matrix<float> weights{call.node().get_floats("coefficients").data(), rows.columns, true};
  parallel_gemm<float>(call, rows.count, width, rows.columns, 1,
                       {call.read<float>(0), rows.columns}, weights, scores);
}

void regress_linearly(Call& call) {
  const int64_t targets = call.out().dim(1);
  auto* scores = call.write<float>();
  linear_scores(call, targets, call.node().get_floats("intercepts"), scores);
  const Transform transform = transform_of(call.node());
  for (int64_t row = 0; row < call.out().dim(0); ++row) {
    transform_row(transform, scores + (row * targets), targets);
  }
}

std::shared_ptr<const void> prepare_labels(const Node& node) {
  return std::make_shared<const Labels>(node, "classlabels_ints");
}

void classify_by_products(Call& call, const Labels& labels, plugin::Span<float> intercepts) {
  const FeatureRows rows(call.in(0));
  const int64_t width =
      static_cast<int64_t>(call.node().get_floats("coefficients").size()) / rows.columns;
  const int64_t classes = labels.size();
  const Transform transform = transform_of(call.node());
  void* chosen = call.out_bytes(0);
  auto* output = call.write<float>(1);
  float* margins = width == classes ? output : call.temporary<float>({rows.count});
  linear_scores(call, width, intercepts, margins);
  for (int64_t row = 0; row < rows.count; ++row) {
    float* scores = output + (row * classes);
    if (width == classes) {
      labels.write(chosen, row, place_of_highest(scores, classes));
      transform_row(transform, scores, classes);
    } else {
      labels.write(chosen, row, margins[row] > 0 ? 1 : 0);
      write_both_classes(margins[row], true, transform, scores);
    }
  }
}

void classify_linearly(Call& call) {
  classify_by_products(call, call.prepared<Labels>(), call.node().get_floats("intercepts"));
}

/// In double, since the distances of the RBF kernel are differences of large products.
class SupportVectors {
 public:
  SupportVectors(const Node& node, int64_t count)
      : kind_(node.get_string("kernel_type")),
        vectors_(reals_of(node, "support_vectors", "")),
        squares_(count) {
    const plugin::Span<float> given = node.get_floats("kernel_params");
    std::copy_n(given.begin(), std::min(given.size(), parameters_.size()), parameters_.begin());
    if (count == 0) return;
    const size_t columns = vectors_.size() / count;
    for (int64_t i = 0; i < count; ++i)
      squares_[i] = square_of(vectors_.data() + (i * columns), columns);
  }

  int64_t size() const { return static_cast<int64_t>(squares_.size()); }

  /// Calls `use(row, its kernel with each vector, worker)` in parallel.
  void for_each_row(Call& call, FunctionRef<void(int64_t, const double*, int)> use) const {
    const FeatureRows rows(call.in(0));
    const int64_t block = std::min<int64_t>(rows.count, 48);
    const double* features = call.read<double>(0);
    auto* room = call.temporary<double>({call.workers(), block, size()});
    const int64_t cost = block * size() * (rows.columns + 20);
    call.parallel(ceil_div(rows.count, block), cost, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t first = begin * block; first < std::min(end * block, rows.count);
           first += block) {
        const int64_t count = std::min(block, rows.count - first);
        double* kernels = room + (worker * block * size());
        std::fill_n(kernels, count * size(), 0.0);
        gemm<double>(count, size(), rows.columns, 1,
                     {features + (first * rows.columns), rows.columns},
                     {vectors_.data(), rows.columns, true}, kernels, size());
        for (int64_t row = first; row < first + count; ++row, kernels += size()) {
          finish(square_of(features + (row * rows.columns), rows.columns), kernels);
          use(row, kernels, worker);
        }
      }
    });
  }

 private:
  static double square_of(const double* vector, size_t columns) {
    return std::inner_product(vector, vector + columns, vector, 0.0);
  }

  // From a row's products with the vectors.
  void finish(double square, double* products) const {
    const auto [gamma, offset, degree] = parameters_;
    if (kind_ == "RBF") {
      for (int64_t i = 0; i < size(); ++i) {
        products[i] = -gamma * std::max(square + squares_[i] - (2 * products[i]), 0.0);
      }
      exp_all(products, products, size());
    } else if (kind_ == "POLY") {
      for (int64_t i = 0; i < size(); ++i)
        products[i] = std::pow((gamma * products[i]) + offset, degree);
    } else if (kind_ == "SIGMOID") {
      for (int64_t i = 0; i < size(); ++i) products[i] = std::tanh((gamma * products[i]) + offset);
    }
  }

  std::string kind_;
  std::array<double, 3> parameters_ = {};
  std::vector<double> vectors_;
  std::vector<double> squares_;
};

std::shared_ptr<const void> prepare_svm_regressor(const Node& node) {
  return std::make_shared<const SupportVectors>(node, node.get_int("n_supports"));
}

void regress_by_svm(Call& call) {
  const auto& vectors = call.prepared<SupportVectors>();
  const plugin::Span<float> coefficients = call.node().get_floats("coefficients");
  const plugin::Span<float> rho = call.node().get_floats("rho");
  auto* scores = call.write<float>();
  if (vectors.size() == 0) {
    linear_scores(call, 1, rho, scores);
  } else {
    vectors.for_each_row(call, [&](int64_t row, const double* kernels, int) {
      scores[row] = static_cast<float>(std::inner_product(kernels, kernels + vectors.size(),
                                                          coefficients.begin(), double{rho[0]}));
    });
  }
  const bool one_class = call.flag("one_class");
  const Transform transform = transform_of(call.node());
  for (int64_t row = 0; row < call.out().dim(0); ++row) {
    if (one_class) scores[row] = scores[row] > 0 ? 1 : -1;
    transform_row(transform, scores + row, 1);
  }
}

/// One machine for each pair of classes, as libsvm has them.
struct PairwiseMachines {
  explicit PairwiseMachines(const Node& node)
      : labels(node, "classlabels_ints"),
        starts(starts_of(node.get_ints("vectors_per_class"))),
        vectors(node, starts.back()) {}

  static std::vector<int64_t> starts_of(Shape counts) {
    std::vector<int64_t> sums(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), sums.begin() + 1);
    return sums;
  }

  /// The part of a pair's margin that comes from one class's vectors.
  double margin_from(int64_t own, int64_t other, const float* coefficients,
                     const double* kernels) const {
    const float* weights = coefficients + ((other > own ? other - 1 : other) * vectors.size());
    return std::inner_product(kernels + starts[own], kernels + starts[own + 1],
                              weights + starts[own], 0.0);
  }

  Labels labels;
  /// Where each class's vectors start, and the last one's end.
  std::vector<int64_t> starts;
  SupportVectors vectors;
};

std::shared_ptr<const void> prepare_svm_classifier(const Node& node) {
  return std::make_shared<const PairwiseMachines>(node);
}

// The second method of Wu, Lin and Weng (2004), with libsvm's rule for stopping. `wins[i * n + j]`
// is the chance of class i against class j. `room` holds n * (n + 2) numbers.
void couple_pairs(const double* wins, int64_t n, double* room, float* probabilities) {
  double* p = room;
  double* qp = p + n;
  double* q = qp + n;
  std::fill_n(p, n, 1.0 / static_cast<double>(n));
  for (int64_t i = 0; i < n; ++i) {
    q[(i * n) + i] = 0;
    for (int64_t j = 0; j < n; ++j) {
      if (j == i) continue;
      q[(i * n) + i] += wins[(j * n) + i] * wins[(j * n) + i];
      q[(i * n) + j] = -wins[(j * n) + i] * wins[(i * n) + j];
    }
  }
  constexpr int kMostRounds = 100;
  const double enough = 0.005 / static_cast<double>(n);
  for (int round = 0; round < kMostRounds; ++round) {
    for (int64_t i = 0; i < n; ++i) qp[i] = std::inner_product(p, p + n, q + (i * n), 0.0);
    double pqp = std::inner_product(p, p + n, qp, 0.0);
    if (std::none_of(qp, qp + n, [&](double each) { return std::abs(each - pqp) >= enough; }))
      break;
    for (int64_t i = 0; i < n; ++i) {
      const double change = (pqp - qp[i]) / q[(i * n) + i];
      const double total = 1 + change;
      p[i] += change;
      pqp = (pqp + (change * ((change * q[(i * n) + i]) + (2 * qp[i])))) / (total * total);
      for (int64_t j = 0; j < n; ++j) {
        qp[j] = (qp[j] + (change * q[(i * n) + j])) / total;
        p[j] /= total;
      }
    }
  }
  std::copy_n(p, n, probabilities);
}

void classify_by_svm(Call& call) {
  const auto& machines = call.prepared<PairwiseMachines>();
  const Node& node = call.node();
  const plugin::Span<float> rho = node.get_floats("rho");
  if (machines.vectors.size() == 0)
    return classify_by_products(call, machines.labels, {rho.data(), 1});

  const float* coefficients = node.get_floats("coefficients").data();
  const plugin::Span<float> slopes = node.get_floats("prob_a");
  const plugin::Span<float> offsets = node.get_floats("prob_b");
  const Transform transform = transform_of(node);
  const int64_t n = machines.labels.size();
  const int64_t width = call.out(1).dim(1);
  void* chosen = call.out_bytes(0);
  auto* output = call.write<float>(1);
  const int64_t room_size = n * (slopes.empty() ? 1 : (2 * n) + 3);
  auto* room = call.temporary<double>({call.workers(), room_size});
  machines.vectors.for_each_row(call, [&](int64_t row, const double* kernels, int worker) {
    double* votes = room + (worker * room_size);
    double* wins = votes + n;
    float* scores = output + (row * width);
    std::fill_n(votes, n, 0.0);
    for (int64_t i = 0, pair = 0; i < n; ++i) {
      for (int64_t j = i + 1; j < n; ++j, ++pair) {
        const double margin = machines.margin_from(i, j, coefficients, kernels) +
                              machines.margin_from(j, i, coefficients, kernels) + rho[pair];
        ++votes[margin > 0 ? i : j];
        if (slopes.empty()) {
          scores[pair] = static_cast<float>(margin);
          continue;
        }
        const double chance = 1 / (1 + std::exp((margin * slopes[pair]) + offsets[pair]));
        wins[(i * n) + j] = std::clamp(chance, 1e-7, 1 - 1e-7);
        wins[(j * n) + i] = 1 - wins[(i * n) + j];
      }
    }
    machines.labels.write(chosen, row, place_of_highest(votes, n));
    if (!slopes.empty()) couple_pairs(wins, n, wins + (n * n), scores);
    if (slopes.empty() && n == 2) {
      write_both_classes(scores[0], transform != Transform::None, transform, scores);
    } else {
      transform_row(transform, scores, width);
    }
  });
}

}  // namespace

Operators linear_model_operators() {
  return {
      {"ai.onnx.ml::LinearClassifier", classify_linearly, nullptr, true, prepare_labels},
      {"ai.onnx.ml::LinearRegressor", regress_linearly},
      {"ai.onnx.ml::SVMClassifier", classify_by_svm, nullptr, true, prepare_svm_classifier},
      {"ai.onnx.ml::SVMRegressor", regress_by_svm, nullptr, false, prepare_svm_regressor},
  };
}

}  // namespace tenon::portable
