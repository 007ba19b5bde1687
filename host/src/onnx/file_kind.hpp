// Recognises the files that people mistake for a model or a tensor.
#pragma once

#include <string>
#include <string_view>

namespace tenon::onnx {

struct FileKind {
  /// "a Git LFS pointer"; empty if the file is not recognised.
  std::string_view what;
  /// How to get a model instead.
  std::string_view advice;
  /// What a failed download leaves in place of any file.
  bool is_placeholder = false;
};

/// Never recognises a model or a tensor as ONNX's own library writes them.
FileKind foreign_kind(std::string_view bytes);

}  // namespace tenon::onnx
