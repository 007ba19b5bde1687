// ai.onnx.ml, but for its operators of maps. These rules run at each new shape, so whatever takes a
// pass over the trees is left to the backend that reads them.
#include <algorithm>

#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

int64_t length_of_list(const Node& node, std::string_view attribute) {
  const Attribute* found = node.find(attribute);
  if (found == nullptr) return 0;
  if (found->tensor) return product(found->tensor->shape);
  return std::ssize(found->ints) + std::ssize(found->floats) + std::ssize(found->strings);
}

void expect_entries(const Node& node, std::string_view attribute, int64_t expected) {
  const int64_t length = length_of_list(node, attribute);
  if (length != expected) fail("{} has {} entries; expected {}", attribute, length, expected);
}

/// A list is one row.
struct FeatureTable {
  explicit FeatureTable(const Inference& op, size_t input = 0) {
    op.expect_min_rank(input, 1);
    const Shape& shape = op.shape(input);
    rows = shape.size() == 1 ? 1 : shape[0];
    columns = product(Dims(shape).subspan(shape.size() == 1 ? 0 : 1));
  }

  int64_t rows = 0;
  int64_t columns = 0;
};

// `count` vectors, each as long as a row.
void expect_vectors(const Inference& op, std::string_view attribute, int64_t count) {
  const int64_t columns = FeatureTable(op).columns;
  const int64_t length = length_of_list(op.node(), attribute);
  if (columns > 0 && length == checked_mul(count, columns)) return;
  fail("{} has shape {}, but {} holds {} numbers for {}", op.name(0), shape_text(op.shape(0)),
       attribute, length, counted(count, "vector"));
}

int64_t class_count(const Node& node, std::string_view integer_labels) {
  const int64_t texts = length_of_list(node, "classlabels_strings");
  const int64_t count = texts > 0 ? texts : length_of_list(node, integer_labels);
  if (count == 0) fail("it needs classlabels_strings or {}", integer_labels);
  return count;
}

void output_classes(Inference& op, int64_t scores) {
  const int64_t rows = FeatureTable(op).rows;
  const bool is_text = length_of_list(op.node(), "classlabels_strings") > 0;
  op.output(0, {rows}, is_text ? DType::String : DType::Int64);
  op.output(1, {rows, scores}, DType::Float32);
}

void infer_tree_classifier(Inference& op) {
  output_classes(op, class_count(op.node(), "classlabels_int64s"));
}

void infer_tree_regressor(Inference& op) {
  op.output(0, {FeatureTable(op).rows, op.positive("n_targets")}, DType::Float32);
}

void infer_tree_ensemble(Inference& op) {
  for (const auto& [attribute, last] :
       {std::pair("aggregate_function", 3), {"post_transform", 4}}) {
    const int64_t given = op.node().get_int(attribute);
    if (given < 0 || given > last) fail("{} is {}; expected 0 to {}", attribute, given, last);
  }
  op.output(0, {FeatureTable(op).rows, op.positive("n_targets")});
}

void infer_linear_classifier(Inference& op) {
  const Node& node = op.node();
  const int64_t classes = class_count(node, "classlabels_ints");
  const int64_t intercepts = length_of_list(node, "intercepts");
  // Two classes may share one margin.
  const bool is_shared = classes == 2 && intercepts < 2 &&
                         length_of_list(node, "coefficients") == FeatureTable(op).columns;
  expect_vectors(op, "coefficients", is_shared ? 1 : classes);
  if (intercepts > 0) expect_entries(node, "intercepts", is_shared ? 1 : classes);
  output_classes(op, classes);
}

void infer_linear_regressor(Inference& op) {
  const int64_t targets = op.positive("targets");
  expect_vectors(op, "coefficients", targets);
  if (length_of_list(op.node(), "intercepts") > 1) expect_entries(op.node(), "intercepts", targets);
  op.output(0, {FeatureTable(op).rows, targets}, DType::Float32);
}

void infer_svm_classifier(Inference& op) {
  const Node& node = op.node();
  const int64_t classes = class_count(node, "classlabels_ints");
  int64_t vectors = 0;
  for (const int64_t count : node.get_ints("vectors_per_class")) {
    if (count < 0) fail("vectors_per_class has the count {}", count);
    vectors = checked_add(vectors, count);
  }
  if (vectors == 0) {
    expect_vectors(op, "coefficients", classes);
    if (length_of_list(node, "rho") == 0) fail("rho is empty");
    return output_classes(op, classes);
  }
  if (classes < 2) fail("it has support vectors, and only one class");
  const int64_t pairs = checked_mul(classes, classes - 1) / 2;
  expect_entries(node, "vectors_per_class", classes);
  expect_vectors(op, "support_vectors", vectors);
  expect_entries(node, "coefficients", checked_mul(classes - 1, vectors));
  expect_entries(node, "rho", pairs);
  const bool has_probabilities = length_of_list(node, "prob_a") > 0;
  expect_entries(node, "prob_a", has_probabilities ? pairs : 0);
  expect_entries(node, "prob_b", has_probabilities ? pairs : 0);
  output_classes(op, has_probabilities || classes == 2 ? classes : pairs);
}

void infer_svm_regressor(Inference& op) {
  const int64_t vectors = op.node().get_int("n_supports");
  if (vectors == 0) {
    expect_vectors(op, "coefficients", 1);
  } else {
    expect_entries(op.node(), "coefficients", vectors);
    expect_vectors(op, "support_vectors", vectors);
  }
  expect_entries(op.node(), "rho", 1);
  op.output(0, {FeatureTable(op).rows, 1}, DType::Float32);
}

// One value for all features, or one for each.
void expect_per_feature(const Inference& op, std::string_view attribute) {
  if (length_of_list(op.node(), attribute) <= 1) return;
  expect_entries(op.node(), attribute, op.rank(0) == 0 ? 1 : op.shape(0).back());
}

void infer_scaler(Inference& op) {
  expect_per_feature(op, "offset");
  expect_per_feature(op, "scale");
  op.output(0, op.shape(0), DType::Float32);
}

void infer_imputer(Inference& op) {
  const char* values = is_float(op.dtype(0)) ? "imputed_value_floats" : "imputed_value_int64s";
  if (length_of_list(op.node(), values) == 0) {
    fail("{} is {}, so it needs {}", op.name(0), dtype_name(op.dtype(0)), values);
  }
  expect_per_feature(op, values);
  like_input(op);
}

void infer_row_normalizer(Inference& op) {
  if (op.rank(0) != 1) op.expect_rank(0, 2);
  op.output(0, op.shape(0), DType::Float32);
}

void infer_feature_extractor(Inference& op) {
  op.expect_min_rank(0, 1);
  Shape shape = op.rank(0) == 1 ? Shape{1, 0} : op.shape(0);
  shape.back() = op.count(1);
  op.output(0, std::move(shape));
}

void infer_feature_vectorizer(Inference& op) {
  expect_entries(op.node(), "inputdimensions", static_cast<int64_t>(op.input_count()));
  const int64_t rows = FeatureTable(op).rows;
  int64_t total = 0;
  for (size_t i = 0; i < op.input_count(); ++i) {
    const int64_t width = op.node().get_ints("inputdimensions")[i];
    if (width < 0) fail("inputdimensions has the width {}", width);
    if (FeatureTable(op, i).rows != rows) {
      fail("{} has shape {}; expected {}", op.name(i), shape_text(op.shape(i)),
           counted(rows, "row"));
    }
    total = checked_add(total, width);
  }
  op.output(0, {rows, total}, DType::Float32);
}

void infer_one_hot_encoder(Inference& op) {
  const bool is_text = op.dtype(0) == DType::String;
  const char* categories = is_text ? "cats_strings" : "cats_int64s";
  const int64_t count = length_of_list(op.node(), categories);
  if (count == 0 || length_of_list(op.node(), is_text ? "cats_int64s" : "cats_strings") > 0) {
    fail("{} is {}, so it needs {} alone", op.name(0), dtype_name(op.dtype(0)), categories);
  }
  op.output(0, joined(op.shape(0), Ints{count}), DType::Float32);
}

void infer_two_way_mapping(Inference& op) {
  if (op.dtype(0) != DType::String && op.dtype(0) != DType::Int64) {
    fail("{} is {}; expected string or int64", op.name(0), dtype_name(op.dtype(0)));
  }
  op.output(0, op.shape(0), op.dtype(0) == DType::String ? DType::Int64 : DType::String);
}

// Of the first of LabelEncoder's lists with this prefix that has an element.
DType listed_type(const Node& node, const std::string& prefix) {
  const auto has = [&](const char* suffix) { return length_of_list(node, prefix + suffix) > 0; };
  if (has("_tensor")) return node.find(prefix + "_tensor")->tensor->dtype;
  if (has("_strings")) return DType::String;
  if (has("_int64s")) return DType::Int64;
  if (!has("_floats")) fail("it has no {}", prefix);
  return DType::Float32;
}

void infer_label_encoder(Inference& op) {
  if (length_of_list(op.node(), "classes_strings") > 0) return infer_two_way_mapping(op);
  const DType keys = listed_type(op.node(), "keys");
  if ((keys == DType::String) != (op.dtype(0) == DType::String)) {
    fail("{} is {}, and its keys are {}", op.name(0), dtype_name(op.dtype(0)), dtype_name(keys));
  }
  op.output(0, op.shape(0), listed_type(op.node(), "values"));
}

}  // namespace

Rows classical_rows() {
  const std::string transform = "post_transform:string=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT ";
  const std::string labels = "classlabels_ints:ints classlabels_strings:strings ";
  const std::string defaults = "default_int64:int=-1 default_string:string ";
  const std::string trees =
      transform +
      "base_values:floats base_values_as_tensor:tensor nodes_falsenodeids:ints "
      "nodes_featureids:ints "
      "nodes_hitrates:floats nodes_hitrates_as_tensor:tensor nodes_missing_value_tracks_true:ints "
      "nodes_modes:strings nodes_nodeids:ints nodes_treeids:ints nodes_truenodeids:ints "
      "nodes_values:floats nodes_values_as_tensor:tensor ";
  const std::string machines =
      transform +
      "kernel_type:string=LINEAR|POLY|RBF|SIGMOID kernel_params:floats coefficients:floats "
      "rho:floats support_vectors:floats ";
  return {
      {"ai.onnx.ml::TreeEnsemble", "X:float16|float32|float64 -> Y",
       "aggregate_function:int=1 post_transform:int=0 n_targets:int tree_roots:ints! "
       "leaf_targetids:ints! leaf_weights:tensor! membership_values:tensor nodes_falseleafs:ints! "
       "nodes_falsenodeids:ints! nodes_featureids:ints! nodes_hitrates:tensor "
       "nodes_missing_value_tracks_true:ints nodes_modes:tensor! nodes_splits:tensor! "
       "nodes_trueleafs:ints! nodes_truenodeids:ints!",
       infer_tree_ensemble},
      {"ai.onnx.ml::TreeEnsembleClassifier", "X:number -> Y Z",
       trees + "class_ids:ints class_nodeids:ints class_treeids:ints class_weights:floats "
               "class_weights_as_tensor:tensor classlabels_int64s:ints classlabels_strings:strings",
       infer_tree_classifier},
      {"ai.onnx.ml::TreeEnsembleRegressor", "X:number -> Y",
       trees + "aggregate_function:string=SUM|AVERAGE|MIN|MAX n_targets:int=1 target_ids:ints "
               "target_nodeids:ints target_treeids:ints target_weights:floats "
               "target_weights_as_tensor:tensor",
       infer_tree_regressor},
      {"ai.onnx.ml::LinearClassifier", "X:number -> Y Z",
       transform + labels + "coefficients:floats! intercepts:floats multi_class:int=0",
       infer_linear_classifier},
      {"ai.onnx.ml::LinearRegressor", "X:number -> Y",
       transform + "coefficients:floats intercepts:floats targets:int=1", infer_linear_regressor},
      {"ai.onnx.ml::SVMClassifier", "X:number -> Y Z",
       machines + labels + "prob_a:floats prob_b:floats vectors_per_class:ints",
       infer_svm_classifier},
      {"ai.onnx.ml::SVMRegressor", "X:number -> Y", machines + "n_supports:int=0 one_class:flag=0",
       infer_svm_regressor},
      {"ai.onnx.ml::Scaler", "X:number -> Y", "offset:floats scale:floats", infer_scaler},
      {"ai.onnx.ml::Imputer", "X:float|signed -> Y",
       "imputed_value_floats:floats imputed_value_int64s:ints replaced_value_float:float=0 "
       "replaced_value_int64:int=0",
       infer_imputer},
      {"ai.onnx.ml::Normalizer", "X:number -> Y", "norm:string=MAX|L1|L2", infer_row_normalizer},
      {"ai.onnx.ml::Binarizer", "X:number -> Y", "threshold:float=0", like_input},
      {"ai.onnx.ml::ArrayFeatureExtractor", "X:number|string Y:index -> Z", "",
       infer_feature_extractor},
      {"ai.onnx.ml::FeatureVectorizer", "X*:number -> Y", "inputdimensions:ints",
       infer_feature_vectorizer},
      {"ai.onnx.ml::OneHotEncoder", "X:number|string -> Y",
       "cats_int64s:ints cats_strings:strings zeros:flag=1", infer_one_hot_encoder},
      {"ai.onnx.ml::CategoryMapper", "X:int64|string -> Y",
       defaults + "cats_int64s:ints cats_strings:strings", infer_two_way_mapping},
      {"ai.onnx.ml::LabelEncoder", "X:number|string -> Y",
       defaults + "default_float:float=-0.0 default_tensor:tensor classes_strings:strings "
                  "keys_floats:floats keys_int64s:ints keys_strings:strings keys_tensor:tensor "
                  "values_floats:floats values_int64s:ints values_strings:strings "
                  "values_tensor:tensor",
       infer_label_encoder},
  };
}

}  // namespace tenon::ops
