// TensorProto and SparseTensorProto, to constants.
#pragma once

#include "graph/constant.hpp"
#include "onnx/external_data.hpp"

namespace tenon::onnx {

struct NamedTensor {
  std::string_view name;
  /// Null if its element type is refused.
  ConstantPtr constant;
  std::string refused_type;
};

/// Reads the tensors of one file. Errors are raised, and name the tensor.
class TensorReader {
 public:
  TensorReader(SharedBytes file, std::filesystem::path path)
      : file_(std::move(file)), external_(std::make_shared<ExternalData>(std::move(path))) {}

  const SharedBytes& file() const { return file_; }
  /// For reading the same tensors again, from the external data as it was the first time.
  TensorReader again() const {
    TensorReader copy = *this;
    copy.densified_ = 0;
    return copy;
  }

  /// `message` lies in the file. Raw data is borrowed, and not touched unless it is misaligned.
  NamedTensor dense(std::string_view message);
  NamedTensor sparse(std::string_view message);

 private:
  struct Header;

  SharedBytes borrow(std::string_view part) const;
  SharedBytes elements(const Header& header, std::string_view message);
  SharedBytes external_elements(const Header& header, size_t size);
  SharedBytes typed_elements(DType dtype, std::string_view message) const;
  ConstantPtr densify(const Constant& values, const Constant& indices, Shape shape);

  SharedBytes file_;
  std::shared_ptr<ExternalData> external_;
  size_t densified_ = 0;
};

/// byte_size() for a shape that a file gives: raises InvalidModel, also for too many dimensions.
size_t checked_byte_size(DType dtype, const Shape& shape);

/// Kernels may assume that a bool is 0 or 1, and files do not promise it.
SharedBytes canonical_bools(const SharedBytes& bytes);

std::string encode_tensor(DType dtype, const Shape& shape, std::string_view data,
                          std::string_view name);

}  // namespace tenon::onnx
