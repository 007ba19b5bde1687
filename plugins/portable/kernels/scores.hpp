// What ai.onnx.ml's models share: rows of features in, and scores and labels out.
#pragma once

#include <string>
#include <vector>

#include "core/call.hpp"

namespace tenon::portable {

/// A list is one row.
struct FeatureRows {
  explicit FeatureRows(Value input)
      : count(input.rank() < 2 ? 1 : input.dim(0)),
        columns(product(input.shape(), input.rank() < 2 ? 0 : 1)) {}

  int64_t count;
  int64_t columns;
};

/// In the order of TreeEnsemble's post_transform.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// Of a node whose post_transform is a string.
Transform transform_of(const Node& node);
/// For float and double.
template <class T>
void transform_row(Transform transform, T* scores, int64_t count);

/// Makes two classes' scores from the second's alone, which is a probability or else a margin.
void write_both_classes(float score, bool is_probability, Transform transform, float* scores);

/// A classifier's labels, which are int64 or strings.
class Labels {
 public:
  Labels(const Node& node, const char* integer_attribute);

  int64_t size() const { return static_cast<int64_t>(std::max(texts_.size(), numbers_.size())); }
  /// Sets one element of the node's first output, which then points into this object.
  void write(void* output, int64_t row, int64_t label) const;

 private:
  std::vector<std::string> texts_;
  std::vector<int64_t> numbers_;
};

/// The first of the highest.
template <class T>
int64_t place_of_highest(const T* scores, int64_t count) {
  return std::max_element(scores, scores + count) - scores;
}

/// A list of floats, or the tensor that gives it in more precision.
std::vector<double> reals_of(const Node& node, const char* list, const char* tensor);

}  // namespace tenon::portable
