// ai.onnx.ml and TfIdfVectorizer, on numbers. No case has strings, which few backends take.
#include "tools/check/sketch.hpp"

namespace tenon::check {
namespace {

using Integers = std::vector<int64_t>;

constexpr int64_t kClasses = 3;

// Eighths, so that a threshold is the same in every float type.
std::vector<float> eighths(Sketch& s, int64_t count) {
  std::vector<float> numbers(count);
  for (float& number : numbers) number = static_cast<float>(s.between(-12, 12)) / 8;
  return numbers;
}

void set_reals(Sketch& s, const std::string& name, int64_t count) {
  s.set(floats_attribute(name, eighths(s, count)));
}

void set_list(Sketch& s, const std::string& name, Integers values) {
  s.set(ints_attribute(name, std::move(values)));
}

template <class T>
void set_tensor(Sketch& s, const char* name, const std::vector<T>& values) {
  s.set({.name = name,
         .type = AttributeType::Tensor,
         .tensor = make_constant({std::ssize(values)}, values)});
}

// Returns the number of features.
int64_t feature_rows(Sketch& s) { return s.input(0, s.shape(2, 2)).back(); }

// PROBIT is defined only between 0 and 1.
void set_transform(Sketch& s) {
  s.set(string_attribute("post_transform", s.one_of({"NONE", "SOFTMAX", "LOGISTIC"})));
}

// Two trees, each a root with a branch and a leaf below it.
void trees_by_id(Sketch& s) {
  const int64_t last = std::max<int64_t>(feature_rows(s) - 1, 0);
  const auto mode = [&] {
    return s.one_of({"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"});
  };
  s.set({.name = "nodes_modes",
         .type = AttributeType::Strings,
         .strings = {mode(), mode(), "LEAF", "LEAF", "LEAF", mode(), mode(), "LEAF", "LEAF",
                     "LEAF"}});
  set_list(s, "nodes_treeids", {0, 0, 0, 0, 0, 1, 1, 1, 1, 1});
  set_list(s, "nodes_nodeids", {0, 1, 2, 3, 4, 0, 1, 2, 3, 4});
  set_list(s, "nodes_featureids",
           {s.between(0, last), last, 0, 0, 0, 0, s.between(0, last), 0, 0, 0});
  set_list(s, "nodes_truenodeids", {1, 3, 0, 0, 0, 2, 3, 0, 0, 0});
  set_list(s, "nodes_falsenodeids", {2, 4, 0, 0, 0, 1, 4, 0, 0, 0});
  set_reals(s, "nodes_values", 10);
  const std::string prefix = s.is("TreeEnsembleRegressor") ? "target" : "class";
  set_list(s, prefix + "_treeids", {0, 0, 0, 1, 1, 1});
  set_list(s, prefix + "_nodeids", {2, 3, 4, 2, 3, 4});
  set_list(s, prefix + "_ids", {0, 1, 2, 2, 0, 1});
  set_reals(s, prefix + "_weights", 6);
  set_reals(s, "base_values", kClasses);
  set_transform(s);
  if (prefix == "target") return s.set("n_targets", kClasses);
  set_list(s, "classlabels_int64s", {4, 7, 9});
}

void trees_by_index(Sketch& s) {
  const int64_t last = std::max<int64_t>(feature_rows(s) - 1, 0);
  s.set("n_targets", 2);
  s.set("aggregate_function", s.between(0, 3));
  set_list(s, "tree_roots", {0, 2});
  set_list(s, "nodes_featureids", {s.between(0, last), last, 0});
  set_list(s, "nodes_truenodeids", {1, 1, 3});
  set_list(s, "nodes_trueleafs", {0, 1, 1});
  set_list(s, "nodes_falsenodeids", {0, 2, 4});
  set_list(s, "nodes_falseleafs", {1, 1, 1});
  set_list(s, "leaf_targetids", {0, 1, 0, 1, 0});
  set_tensor<uint8_t>(s, "nodes_modes", {0, 1, static_cast<uint8_t>(s.between(0, 5))});
  set_tensor(s, "nodes_splits", eighths(s, 3));
  set_tensor(s, "leaf_weights", eighths(s, 5));
}

void linear_model(Sketch& s) {
  set_reals(s, "coefficients", kClasses * feature_rows(s));
  set_reals(s, "intercepts", kClasses);
  set_transform(s);
  if (s.is("LinearRegressor")) return s.set("targets", kClasses);
  set_list(s, "classlabels_ints", {4, 7, 9});
}

void support_vector_machine(Sketch& s) {
  constexpr int64_t kVectors = 4;
  set_reals(s, "support_vectors", kVectors * feature_rows(s));
  s.set(floats_attribute("kernel_params", {0.125F, 0.5F, 2}));
  s.set(string_attribute("post_transform", "NONE"));
  if (s.is("SVMRegressor")) {
    s.set("n_supports", kVectors);
    set_reals(s, "coefficients", kVectors);
    return set_reals(s, "rho", 1);
  }
  set_list(s, "classlabels_ints", {4, 7, 9});
  set_list(s, "vectors_per_class", {1, 2, 1});
  set_reals(s, "coefficients", (kClasses - 1) * kVectors);
  set_reals(s, "rho", kClasses);
}

void per_feature(Sketch& s) {
  const int64_t features = feature_rows(s);
  if (s.is("Scaler")) {
    set_reals(s, "offset", features);
    return set_reals(s, "scale", features);
  }
  if (s.dtype(0) == DType::Int64 || s.dtype(0) == DType::Int32) {
    return set_list(s, "imputed_value_int64s", {7});
  }
  set_reals(s, "imputed_value_floats", features);
}

void feature_extractor(Sketch& s) {
  const int64_t last = std::max<int64_t>(feature_rows(s) - 1, 0);
  s.list(1, {s.between(0, last), s.between(0, last)});
}

void feature_vectorizer(Sketch& s) {
  const Shape first = s.input(0, s.shape(2, 2));
  s.input(1, {first.at(0), 2});
  set_list(s, "inputdimensions", {first.back(), 2});
}

void encoder(Sketch& s) {
  s.input(0, s.shape(), {0, 4}, DType::Int64);
  if (s.is("OneHotEncoder")) {
    s.set("zeros", 1);
    return set_list(s, "cats_int64s", {3, 0, 1});
  }
  set_list(s, "keys_int64s", {3, 0, 1});
  set_reals(s, "values_floats", 3);
}

void ngram_counts(Sketch& s) {
  s.input(0, s.shape(1, 2), {0, 3}, DType::Int64);
  s.set("min_gram_length", s.between(1, 2));
  s.set("max_gram_length", 2);
  s.set("max_skip_count", s.between(0, 2));
  set_list(s, "pool_int64s", {0, 2, 1, 2, 2, 0});
  set_list(s, "ngram_counts", {0, 2});
  set_list(s, "ngram_indexes", {0, 1, 2, 3});
  set_reals(s, "weights", 4);
}

}  // namespace

std::vector<RecipeRow> classical_recipes() {
  return {
      {"ai.onnx.ml::TreeEnsembleClassifier ai.onnx.ml::TreeEnsembleRegressor", trees_by_id},
      {"ai.onnx.ml::TreeEnsemble", trees_by_index},
      {"ai.onnx.ml::LinearClassifier ai.onnx.ml::LinearRegressor", linear_model},
      {"ai.onnx.ml::SVMClassifier ai.onnx.ml::SVMRegressor", support_vector_machine},
      {"ai.onnx.ml::Scaler ai.onnx.ml::Imputer", per_feature},
      {"ai.onnx.ml::Normalizer", [](Sketch& s) { s.input(0, s.shape(2, 2), {0.25, 4}); }},
      {"ai.onnx.ml::ArrayFeatureExtractor", feature_extractor},
      {"ai.onnx.ml::FeatureVectorizer", feature_vectorizer},
      {"ai.onnx.ml::OneHotEncoder ai.onnx.ml::LabelEncoder", encoder},
      {"TfIdfVectorizer", ngram_counts},
  };
}

}  // namespace tenon::check
