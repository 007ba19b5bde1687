#include "kernels/scores.hpp"

#include <cmath>

namespace tenon::portable {
namespace {

template <class T>
T logistic_of(T score) {
  const T small = std::exp(-std::abs(score));
  return (score < 0 ? small : 1) / (1 + small);
}

// By Winitzki's approximation of erf's inverse, as in ONNX's reference.
double probit_of(double probability) {
  constexpr double kShape = 0.147;
  constexpr double kPi = 3.14159265358979323846;
  const double centred = (2 * probability) - 1;
  const double logarithm = std::log((1 - centred) * (1 + centred));
  if (std::isinf(logarithm)) return std::copysign(HUGE_VAL, centred);
  const double middle = (2 / (kPi * kShape)) + (logarithm / 2);
  const double root = std::sqrt((middle * middle) - (logarithm / kShape));
  return std::copysign(std::sqrt(2 * (root - middle)), centred);
}

template <class T>
void softmax_of_scores(T* scores, int64_t count, bool keeps_zeros) {
  const T highest = scores[place_of_highest(scores, count)];
  T sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const bool is_zero = keeps_zeros && std::abs(scores[i]) <= T(1e-7);
    scores[i] = is_zero ? 0 : std::exp(scores[i] - highest);
    sum += scores[i];
  }
  for (int64_t i = 0; i < count; ++i) scores[i] = sum == 0 ? T(1) / count : scores[i] / sum;
}

}  // namespace

Transform transform_of(const Node& node) {
  const std::string_view name = node.get_string("post_transform");
  if (name == "SOFTMAX") return Transform::Softmax;
  if (name == "LOGISTIC") return Transform::Logistic;
  if (name == "SOFTMAX_ZERO") return Transform::SoftmaxZero;
  return name == "PROBIT" ? Transform::Probit : Transform::None;
}

template <class T>
void transform_row(Transform transform, T* scores, int64_t count) {
  if (transform == Transform::Logistic) {
    std::transform(scores, scores + count, scores, logistic_of<T>);
  } else if (transform == Transform::Probit) {
    std::transform(scores, scores + count, scores, probit_of);
  } else if (transform != Transform::None && count > 0) {
    softmax_of_scores(scores, count, transform == Transform::SoftmaxZero);
  }
}

template void transform_row(Transform, float*, int64_t);
template void transform_row(Transform, double*, int64_t);

void write_both_classes(float score, bool is_probability, Transform transform, float* scores) {
  scores[0] = is_probability && transform != Transform::Logistic ? 1 - score : -score;
  scores[1] = score;
  if (transform == Transform::Logistic || transform == Transform::Probit) {
    transform_row(transform, scores, 2);
  }
}

Labels::Labels(const Node& node, const char* integer_attribute) {
  const std::vector<std::string_view> texts = node.get_strings("classlabels_strings");
  texts_.assign(texts.begin(), texts.end());
  if (texts_.empty()) numbers_ = node.get_ints(integer_attribute).to_vector();
}

void Labels::write(void* output, int64_t row, int64_t label) const {
  if (output == nullptr) return;
  if (texts_.empty()) {
    static_cast<int64_t*>(output)[row] = numbers_[label];
  } else {
    static_cast<TenonString*>(output)[row] = {texts_[label].data(), texts_[label].size()};
  }
}

std::vector<double> reals_of(const Node& node, const char* list, const char* tensor) {
  const Value given = node.get_tensor(tensor);
  if (!given) return {node.get_floats(list).begin(), node.get_floats(list).end()};
  if (given.dtype() == DType::String) reject(std::string(tensor) + " holds strings");
  std::vector<double> reals(given.size());
  convert(given.dtype(), given.data(), DType::Float64, reals.data(), 0, size_of(given));
  return reals;
}

}  // namespace tenon::portable
