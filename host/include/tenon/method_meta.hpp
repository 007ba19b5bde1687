// What a method takes, gives and needs, known with no plugin loaded.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tenon/dtype.hpp>
#include <vector>

namespace tenon {

/// A number, a name, or neither.
struct Dimension {
  int64_t size = -1;
  std::string name = {};
};

struct TensorInfo {
  std::string name;
  DType dtype = DType::Undefined;
  /// Empty if even the rank is unknown.
  std::optional<std::vector<Dimension>> shape;
};

/// What an ONNX file says of itself.
struct ModelMetadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::string description;
  std::string graph_name;
  std::string graph_description;
  std::optional<int64_t> version;
  /// Its metadata_props.
  std::map<std::string, std::string> custom;
  /// For each input that gives any, what its axes stand for, such as "DATA_BATCH", or "".
  std::map<std::string, std::vector<std::string>> denotations;

  bool operator==(const ModelMetadata&) const = default;
};

class MethodMeta {
 public:
  struct Details {
    /// By name, for the inputs and outputs that are containers or optional.
    std::map<std::string, ContentType, std::less<>> contents;
    std::vector<TensorInfo> initializers;
    ModelMetadata metadata;
  };

  MethodMeta() = default;
  MethodMeta(std::string name, std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
             std::vector<std::string> backends, Details details = {})
      : name_(std::move(name)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        backends_(std::move(backends)),
        details_(std::move(details)) {}

  const std::string& name() const { return name_; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  /// What the input or output of this name holds if it is a container, and whether it is optional.
  ContentType content_of(std::string_view value) const {
    const auto found = details_.contents.find(value);
    return found == details_.contents.end() ? ContentType() : found->second;
  }
  /// The inputs that have a value in the file. They are not among inputs(), and a run by names may
  /// feed them.
  const std::vector<TensorInfo>& initializers() const { return details_.initializers; }
  const ModelMetadata& metadata() const { return details_.metadata; }

  /// The backends of all stored plans, each once. An ONNX file has none.
  const std::vector<std::string>& backends() const { return backends_; }
  size_t num_backends() const { return backends_.size(); }
  /// Empty past the end.
  std::string_view backend_name(size_t index) const {
    return index < backends_.size() ? std::string_view(backends_[index]) : std::string_view();
  }
  bool uses_backend(std::string_view id) const {
    return std::find(backends_.begin(), backends_.end(), id) != backends_.end();
  }

 private:
  std::string name_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<std::string> backends_;
  Details details_;
};

}  // namespace tenon
