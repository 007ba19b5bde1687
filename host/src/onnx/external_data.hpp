// Weights that a model keeps in files beside it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace tenon::onnx {

class ExternalData {
 public:
  /// `model` is empty if there is no file.
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  /// Part of a snapshot of the file, or a copy if `offset` is not a multiple of `alignment`.
  /// Raises if the location leaves the model's folder or the file is too short.
  SharedBytes read(std::string_view location, size_t offset, size_t size, size_t alignment);

 private:
  struct File {
    SharedBytes bytes;
    /// Aligned copies by offset and size, which tied weights share.
    std::map<std::pair<size_t, size_t>, SharedBytes> copies = {};
    size_t copied = 0;
  };

  std::filesystem::path locate(std::string_view location) const;
  File& open(std::string_view location);

  std::filesystem::path model_;
  std::map<std::filesystem::path, File> files_;
  std::map<std::string, File*, std::less<>> by_location_;
};

}  // namespace tenon::onnx
