#include "onnx/tensor_file.hpp"

#include <protozero/exception.hpp>

#include "base/error.hpp"
#include "onnx/file_kind.hpp"
#include "onnx/tensor_proto.hpp"
#include "onnx/wire.hpp"
#include "platform/files.hpp"

namespace tenon {
namespace {

Result<Tensor> parse_either_format(const SharedBytes& bytes, DType dtype,
                                   const ContentType& content) {
  if (bytes.text().starts_with('\x93')) return parse_npy(bytes);
  Result<Tensor> tensor = parse_value_proto(bytes, dtype, content);
  if (tensor) return tensor;
  const std::string_view what = bytes.size() == 0 ? "empty" : onnx::foreign_kind(bytes.text()).what;
  if (what.empty()) return tensor;
  return make_error(ErrorCode::InvalidArgument,
                    "expected a tensor (.npy or .pb), but the file is {}", what);
}

}  // namespace

Result<Tensor> read_tensor_file(const std::filesystem::path& file) {
  return read_value_file(file, DType::Undefined, {});
}

Result<Tensor> read_value_file(const std::filesystem::path& file, DType dtype,
                               const ContentType& content) {
  const Result<SharedBytes> bytes = map_file(file);
  if (!bytes) return bytes.error();
  Result<Tensor> tensor = parse_either_format(*bytes, dtype, content);
  if (!tensor) return at_place(printable(file.native()), tensor.error());
  return tensor;
}

Result<Tensor> parse_tensor_proto(const SharedBytes& bytes) {
  try {
    const onnx::NamedTensor tensor = onnx::TensorReader(bytes, {}).dense(bytes.text());
    if (!tensor.constant) {
      return make_error(ErrorCode::Unsupported, "element type {} is not supported",
                        tensor.refused_type);
    }
    // A copy: the caller may write to a tensor, and the file is mapped read-only.
    const Constant& read = *tensor.constant;
    return Tensor::copy(read.dtype, read.shape, read.bytes.data(), read.bytes.size());
  } catch (const protozero::exception&) {
    return make_error(
        ErrorCode::InvalidArgument,
        "expected a tensor (.npy or .pb), but the file is truncated or is something else");
  } catch (const std::exception&) {
    Error error = current_error();
    if (error.code == ErrorCode::InvalidModel) error.code = ErrorCode::InvalidArgument;
    return error;
  }
}

std::string tensor_name_in(const SharedBytes& bytes) try {
  for (onnx::Fields fields(bytes.text()); fields.next();) {
    if (fields.tag() == onnx::TensorField::Name) return std::string(fields.bytes());
  }
  return "";
} catch (const protozero::exception&) {
  return "";
}

std::string to_tensor_proto(const Tensor& tensor, std::string_view name) {
  return onnx::encode_tensor(tensor.dtype(), tensor.shape(),
                             {static_cast<const char*>(tensor.data()), tensor.byte_size()}, name);
}

}  // namespace tenon
