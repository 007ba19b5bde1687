// The two classification losses.
#include "core/operators.hpp"
#include "kernels/normalization.hpp"

namespace tenon::portable {
namespace {

template <class T>
void write_loss(Call& call, const T* log_probabilities) {
  const Around around(call.in(0).shape(), 1);
  const Shape labels = call.list(1);
  const T* weights = call.read<T>(2);
  const bool ignores = call.node().has("ignore_index");
  const int64_t ignored = call.integer("ignore_index");
  const std::string_view reduction = call.text("reduction");
  const bool keeps_each = reduction == "none";
  T* y = call.write<T>();
  double total_loss = 0;
  double total_weight = 0;
  for (int64_t line = 0; line < around.lines(); ++line) {
    const int64_t label = labels[line];
    T loss = 0;
    if (!ignores || label != ignored) {
      if (label < 0 || label >= around.length) reject_index(label, around.length);
      const T weight = weights == nullptr ? 1 : weights[label];
      loss = -log_probabilities[around.start(line) + label * around.inner] * weight;
      total_weight += weight;
    }
    total_loss += loss;
    if (keeps_each) y[line] = loss;
  }
  if (!keeps_each) *y = static_cast<T>(reduction == "sum" ? total_loss : total_loss / total_weight);
}

template <class T>
void likelihood_loss(Call& call) {
  write_loss(call, call.read<T>(0));
}

template <class T>
void cross_entropy_loss(Call& call) {
  const Shape shape = call.in(0).shape();
  T* logs = call.out(1) ? call.write<T>(1) : call.temporary<T>(shape);
  softmax_along(call, Around(shape, 1), true, call.read<T>(0), logs);
  write_loss(call, logs);
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", by_type<likelihood_loss<float>, likelihood_loss<double>>},
      {"SoftmaxCrossEntropyLoss", by_type<cross_entropy_loss<float>, cross_entropy_loss<double>>},
  };
}

}  // namespace tenon::portable
