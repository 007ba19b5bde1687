// ai.onnx.ml's scalers, imputers and encoders.
#include <cmath>
#include <cstring>
#include <memory>

#include "core/operators.hpp"
#include "kernels/key_index.hpp"
#include "kernels/scores.hpp"
#include "kernels/string_elements.hpp"

namespace tenon::portable {
namespace {

/// Calls `use(place, feature)` for each element of the first input.
template <class Use>
void for_each_feature(const Call& call, const Use& use) {
  const Value input = call.in(0);
  const int64_t columns = input.rank() == 0 ? 1 : input.dim(-1);
  call.parallel(size_of(input) / columns, columns, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t column = 0; column < columns; ++column) use((row * columns) + column, column);
    }
  });
}

/// A list of one serves every feature.
template <class T>
T for_feature(plugin::Span<T> list, int64_t feature, T otherwise = 0) {
  if (list.empty()) return otherwise;
  return list[list.size() == 1 ? 0 : feature];
}

template <class T>
void scale_features(Call& call) {
  const plugin::Span<float> offsets = call.node().get_floats("offset");
  const plugin::Span<float> scales = call.node().get_floats("scale");
  const T* x = call.read<T>(0);
  auto* y = call.write<float>();
  for_each_feature(call, [&](int64_t at, int64_t feature) {
    y[at] = static_cast<float>((x[at] - for_feature(offsets, feature)) *
                               for_feature(scales, feature, 1.0F));
  });
}

template <class T, class Listed>
void impute_from(Call& call, plugin::Span<Listed> values, Listed replaced) {
  const T* x = call.read<T>(0);
  T* y = call.write<T>();
  const bool replaces_nan = std::isnan(replaced);
  for_each_feature(call, [&](int64_t at, int64_t feature) {
    const bool is_missing = replaces_nan ? std::isnan(x[at]) : x[at] == replaced;
    y[at] = is_missing ? for_feature(values, feature) : x[at];
  });
}

template <class T>
void impute_reals(Call& call) {
  impute_from<T>(call, call.node().get_floats("imputed_value_floats"),
                 call.real("replaced_value_float"));
}

void impute_integers(Call& call) {
  impute_from<int64_t>(call, call.integers("imputed_value_int64s"),
                       call.integer("replaced_value_int64"));
}

template <class T>
void binarize(Call& call) {
  const float threshold = call.real("threshold");
  const T* x = call.read<T>(0);
  T* y = call.write<T>();
  for_each_feature(call, [&](int64_t at, int64_t) { y[at] = x[at] > threshold ? 1 : 0; });
}

void normalize_rows(Call& call) {
  const FeatureRows rows(call.in(0));
  const std::string_view kind = call.text("norm");
  const auto* x = call.read<float>(0);
  auto* y = call.write<float>();
  call.parallel(rows.count, 2 * rows.columns, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const float* first = x + (row * rows.columns);
      const float* last = first + rows.columns;
      double norm = 0;
      if (kind == "MAX") {
        norm = *std::max_element(first, last);
      } else if (kind == "L1") {
        for (const float* at = first; at != last; ++at) norm += std::abs(*at);
      } else {
        for (const float* at = first; at != last; ++at) norm += double{*at} * *at;
        norm = std::sqrt(norm);
      }
      if (norm == 0) norm = 1;
      std::transform(first, last, y + (row * rows.columns),
                     [&](float value) { return static_cast<float>(value / norm); });
    }
  });
}

void extract_features(Call& call) {
  const Value input = call.in(0);
  const int64_t columns = input.dim(-1);
  const Shape indices = call.list(1);
  for (const int64_t index : indices) {
    if (index < 0 || index >= columns) reject_index(index, columns);
  }
  const size_t width = element_size(input.dtype());
  const char* x = call.in_bytes(0);
  char* y = call.out_bytes();
  for (int64_t first = 0, count = size_of(input); first < count; first += columns) {
    for (const int64_t index : indices) y = std::copy_n(x + ((first + index) * width), width, y);
  }
}

// Each input is cut, or padded with zeros, to its stated width.
void concatenate_features(Call& call) {
  const Shape widths = call.integers("inputdimensions");
  const int64_t total = call.out().dim(1);
  auto* y = call.write<float>();
  std::fill_n(y, size_of(call.out()), 0.0F);
  for (size_t i = 0; i < widths.size(); y += widths[i++]) {
    const FeatureRows rows(call.in(i));
    const auto* x = call.read<float>(i);
    for (int64_t row = 0; row < rows.count; ++row) {
      std::copy_n(x + (row * rows.columns), std::min(rows.columns, widths[i]), y + (row * total));
    }
  }
}

struct Categories {
  explicit Categories(const Node& node)
      : keys(node, {"cats_strings", "cats_int64s"}), index(keys) {}

  ElementList keys;
  KeyIndex index;
};

std::shared_ptr<const void> prepare_categories(const Node& node) {
  return std::make_shared<const Categories>(node);
}

void encode_one_hot(Call& call) {
  const auto& categories = call.prepared<Categories>();
  const int64_t* places = categories.index.places_of_input(call);
  const bool allows_unknown = call.flag("zeros");
  auto* y = call.write<float>();
  std::fill_n(y, size_of(call.out()), 0.0F);
  for (int64_t i = 0, count = size_of(call.in(0)); i < count; ++i) {
    if (places[i] >= 0) {
      y[(i * categories.keys.size()) + places[i]] = 1;
    } else if (!allows_unknown) {
      const bool is_text = call.in(0).dtype() == DType::String;
      reject("element " + std::to_string(i) +
             (is_text ? ", " + quoted_excerpt(text_of(read_strings(call, 0)[i])) + "," : "") +
             " is none of its categories");
    }
  }
}

/// What LabelEncoder and CategoryMapper do.
struct Mapping {
  using List = std::unique_ptr<const ElementList>;

  Mapping(const Node& node, List given_keys, List given_values)
      : keys(std::move(given_keys)),
        values(std::move(given_values)),
        index(*keys),
        otherwise(node, {"default_tensor", default_attribute(values->dtype())}) {
    const DType dtype = values->dtype();
    if (keys->size() != values->size()) {
      reject("it has " + std::to_string(keys->size()) + " keys and " +
             std::to_string(values->size()) + " values");
    }
    if (keys->size() == 0) reject("it has no keys");
    if (otherwise.size() == 0) return;
    if ((otherwise.dtype() == DType::String) != (dtype == DType::String)) {
      reject("its default is not of its values' type");
    }
    if (dtype == DType::String) {
      fallback = *static_cast<const TenonString*>(otherwise.data());
    } else {
      convert(otherwise.dtype(), otherwise.data(), dtype, fallback_number.data(), 0, 1);
    }
  }

  static const char* default_attribute(DType dtype) {
    if (dtype == DType::String) return "default_string";
    return is_floating(dtype) ? "default_float" : "default_int64";
  }
  const void* absent() const {
    return values->dtype() == DType::String ? static_cast<const void*>(&fallback)
                                            : fallback_number.data();
  }

  List keys;
  List values;
  KeyIndex index;
  ElementList otherwise;
  TenonString fallback = element_of("_Unused");
  alignas(double) std::array<char, sizeof(double)> fallback_number = {};
};

Mapping::List list_among(const Node& node, std::initializer_list<const char*> attributes) {
  return std::make_unique<const ElementList>(node, attributes);
}

// Between strings and int64, in the direction that the input's type gives.
std::shared_ptr<const void> two_way_mapping(const Node& node, Mapping::List texts,
                                            Mapping::List numbers) {
  if (node.input(0).dtype() != DType::String) std::swap(texts, numbers);
  return std::make_shared<const Mapping>(node, std::move(texts), std::move(numbers));
}

std::shared_ptr<const void> prepare_category_mapper(const Node& node) {
  return two_way_mapping(node, list_among(node, {"cats_strings"}),
                         list_among(node, {"cats_int64s"}));
}

std::shared_ptr<const void> prepare_label_encoder(const Node& node) {
  if (Mapping::List classes = list_among(node, {"classes_strings"}); classes->size() > 0) {
    auto places = std::make_unique<const ElementList>(classes->size());
    return two_way_mapping(node, std::move(classes), std::move(places));
  }
  return std::make_shared<const Mapping>(
      node, list_among(node, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"}),
      list_among(node, {"values_tensor", "values_strings", "values_int64s", "values_floats"}));
}

void map_elements(Call& call) {
  const auto& mapping = call.prepared<Mapping>();
  const int64_t* places = mapping.index.places_of_input(call);
  const size_t width = element_size(mapping.values->dtype());
  const auto* values = static_cast<const char*>(mapping.values->data());
  char* y = call.out_bytes();
  for (int64_t i = 0, count = size_of(call.out()); i < count; ++i) {
    std::memcpy(y + (i * width), places[i] < 0 ? mapping.absent() : values + (places[i] * width),
                width);
  }
}

}  // namespace

Operators feature_operators() {
  return {
      {"ai.onnx.ml::ArrayFeatureExtractor", extract_features, nullptr, true},
      {"ai.onnx.ml::Binarizer", by_type<binarize<float>, binarize<double>>},
      {"ai.onnx.ml::CategoryMapper", map_elements, nullptr, true, prepare_category_mapper},
      {"ai.onnx.ml::FeatureVectorizer", concatenate_features},
      {"ai.onnx.ml::Imputer", by_type<impute_reals<float>, impute_reals<double>, impute_integers>},
      {"ai.onnx.ml::LabelEncoder", map_elements, nullptr, true, prepare_label_encoder},
      {"ai.onnx.ml::Normalizer", normalize_rows},
      {"ai.onnx.ml::OneHotEncoder", encode_one_hot, nullptr, true, prepare_categories},
      {"ai.onnx.ml::Scaler", by_type<scale_features<float>, scale_features<double>>},
  };
}

}  // namespace tenon::portable
