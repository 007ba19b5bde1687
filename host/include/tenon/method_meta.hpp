// What a method takes, gives and needs, known with no plugin loaded.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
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

class MethodMeta {
 public:
  MethodMeta() = default;
  MethodMeta(std::string name, std::vector<TensorInfo> inputs, std::vector<TensorInfo> outputs,
             std::vector<std::string> backends)
      : name_(std::move(name)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        backends_(std::move(backends)) {}

  const std::string& name() const { return name_; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }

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
};

}  // namespace tenon
