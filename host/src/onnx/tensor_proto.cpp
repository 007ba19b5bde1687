#include "onnx/tensor_proto.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <protozero/pbf_writer.hpp>

#include "base/error.hpp"
#include "base/shape.hpp"
#include "base/values.hpp"
#include "onnx/limits.hpp"
#include "onnx/messages.hpp"
#include "onnx/wire.hpp"

namespace tenon::onnx {

struct TensorReader::Header {
  std::string_view name;
  int64_t element_type = 0;
  Shape shape;
  std::string_view raw;
  bool is_external = false;
  bool is_segment = false;
  std::map<std::string_view, std::string_view> external;

  explicit Header(std::string_view message) {
    for (Fields fields(message); fields.next();) {
      switch (fields.tag()) {
        case TensorField::Dims:
          fields.append_integers(shape);
          break;
        case TensorField::Element:
          element_type = fields.integer();
          break;
        case TensorField::Segment:
          is_segment = true;
          break;
        case TensorField::Name:
          name = fields.bytes();
          break;
        case TensorField::Raw:
          raw = fields.bytes();
          break;
        case TensorField::External:
          add_entry(decode_entry(fields.bytes()));
          break;
        case TensorField::Location:
          is_external = fields.integer() == 1;
          break;
        default:
          break;
      }
    }
  }

  DType dtype() const { return static_cast<DType>(element_type); }

  void add_entry(std::pair<std::string_view, std::string_view> pair) {
    external[pair.first] = pair.second;
  }

  std::string_view entry(std::string_view key) const {
    const auto found = external.find(key);
    return found == external.end() ? std::string_view() : found->second;
  }

  /// 0 if absent.
  size_t number(std::string_view key) const {
    const std::string_view text = entry(key);
    if (text.empty()) return 0;
    size_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) {
      raise(ErrorCode::InvalidModel, "the {} of its external data is {}, not a count of bytes", key,
            in_quotes(text));
    }
    return value;
  }
};

namespace {

size_t element_width(DType dtype) { return std::max<size_t>(dtype_bits(dtype) / 8, 1); }

uint32_t typed_field_of(DType dtype) {
  switch (dtype) {
    case DType::Float32:
      return TensorField::Floats;
    case DType::Float64:
      return TensorField::Doubles;
    case DType::Int64:
      return TensorField::Int64s;
    case DType::UInt32:
    case DType::UInt64:
      return TensorField::UInt64s;
    default:
      return TensorField::Int32s;  // an element's bits, or a byte of packed ones
  }
}

void require_size(DType dtype, const Shape& shape, size_t expected, size_t actual) {
  if (actual == expected) return;
  raise(ErrorCode::InvalidModel, "{} {} needs {}, but its data has {}", dtype_name(dtype),
        shape_text(shape), counted(expected, "byte"), actual);
}

// The records point into the message.
SharedBytes string_records(const Shape& shape, std::string_view message) {
  std::vector<StringElement> strings;
  for (Fields fields(message); fields.next();) {
    if (fields.tag() != TensorField::Strings) continue;
    const std::string_view text = fields.bytes();
    strings.push_back({text.data(), text.size()});
  }
  if (const size_t expected = element_count(shape).get(); strings.size() != expected) {
    raise(ErrorCode::InvalidModel, "string {} needs {}, but its data has {}", shape_text(shape),
          counted(expected, "string"), strings.size());
  }
  return copy_bytes(strings.data(), strings.size() * sizeof(StringElement));
}

[[noreturn]] void rethrow_in_tensor(std::string_view name, const Exception& exception) {
  throw Exception(
      at_place(name.empty() ? "tensor" : "tensor " + in_quotes(name), exception.error()));
}

}  // namespace

SharedBytes TensorReader::borrow(std::string_view part) const {
  return {std::as_bytes(std::span(part)), file_.owner};
}

SharedBytes TensorReader::typed_elements(DType dtype, std::string_view message) const {
  const uint32_t tag = typed_field_of(dtype);
  const size_t width = element_width(dtype);
  const bool is_fixed = tag == TensorField::Floats || tag == TensorField::Doubles;
  std::string_view only_run;
  std::string gathered;
  std::vector<int64_t> numbers;
  for (Fields fields(message); fields.next();) {
    if (fields.tag() != tag) continue;
    if (!is_fixed) {
      numbers.clear();
      fields.append_integers(numbers);
      for (const int64_t& number : numbers) {
        gathered.append(reinterpret_cast<const char*>(&number), width);
      }
    } else if (only_run.empty() && gathered.empty()) {
      only_run = fields.fixed_width(width);
    } else {
      gathered.append(std::exchange(only_run, {})).append(fields.fixed_width(width));
    }
  }
  return only_run.empty() ? copy_bytes(gathered.data(), gathered.size()) : borrow(only_run);
}

SharedBytes TensorReader::external_elements(const Header& header, size_t size) {
  if (const size_t length = header.number("length"); length != 0) {
    require_size(header.dtype(), header.shape, size, length);
  }
  if (size == 0) return copy_bytes(nullptr, 0);
  return external_->read(header.entry("location"), header.number("offset"), size,
                         element_width(header.dtype()));
}

SharedBytes TensorReader::elements(const Header& header, std::string_view message) {
  if (header.element_type == 0) raise(ErrorCode::InvalidModel, "it has no element type");
  if (header.is_segment) raise(ErrorCode::Unsupported, "tensors in segments are not supported");
  const size_t size = checked_byte_size(header.dtype(), header.shape);
  if (header.dtype() == DType::String) return string_records(header.shape, message);
  SharedBytes bytes;
  if (header.is_external) {
    bytes = external_elements(header, size);
  } else {
    bytes = header.raw.empty() ? typed_elements(header.dtype(), message) : borrow(header.raw);
  }
  require_size(header.dtype(), header.shape, size, bytes.size());
  return header.dtype() == DType::Bool ? canonical_bools(bytes) : bytes;
}

NamedTensor TensorReader::dense(std::string_view message) {
  const Header header(message);
  NamedTensor tensor{header.name, nullptr, refused_element_type(header.element_type)};
  if (!tensor.refused_type.empty()) return tensor;
  try {
    tensor.constant = make_constant(header.dtype(), header.shape, elements(header, message));
  } catch (const Exception& exception) {
    rethrow_in_tensor(header.name, exception);
  }
  return tensor;
}

ConstantPtr TensorReader::densify(const Constant& values, const Constant& indices, Shape shape) {
  const size_t size = checked_byte_size(values.dtype, shape);
  if (dtype_bits(values.dtype) < 8) {
    raise(ErrorCode::Unsupported, "sparse {} is not supported", dtype_name(values.dtype));
  }
  densified_ += size;
  if (densified_ > kMaxDensifiedBytes) {
    raise(ErrorCode::Unsupported, "the model's sparse tensors pass the limit of {} MiB when dense",
          kMaxDensifiedBytes >> 20U);
  }
  const size_t width = element_width(values.dtype);
  const auto count = static_cast<int64_t>(values.bytes.size() / width);
  const bool is_flat = indices.shape == Shape{count};
  const Shape bounds = is_flat ? Shape{static_cast<int64_t>(size / width)} : shape;
  if (indices.dtype != DType::Int64 ||
      (!is_flat && indices.shape != Shape{count, static_cast<int64_t>(shape.size())})) {
    raise(ErrorCode::InvalidModel, "its indices are {} {}, but it has {}",
          dtype_name(indices.dtype), shape_text(indices.shape), counted(count, "value"));
  }
  const auto bytes = allocate_zeroed(size);
  const int64_t* index = indices.elements<int64_t>().data();
  for (int64_t i = 0; i < count; ++i) {
    size_t position = 0;
    for (const int64_t bound : bounds) {
      if (*index < 0 || *index >= bound) {
        raise(ErrorCode::InvalidModel, "index {} is outside its shape {}", *index,
              shape_text(shape));
      }
      position = (position * bound) + *index++;
    }
    std::memcpy(bytes.get() + (position * width), values.bytes.data() + (i * width), width);
  }
  return make_constant(values.dtype, std::move(shape), {{bytes.get(), size}, bytes});
}

NamedTensor TensorReader::sparse(std::string_view message) {
  std::string_view values;
  std::string_view indices;
  Shape shape;
  for (Fields fields(message); fields.next();) {
    if (fields.tag() == SparseField::Values)
      values = fields.bytes();
    else if (fields.tag() == SparseField::Indices)
      indices = fields.bytes();
    else if (fields.tag() == SparseField::Dims)
      fields.append_integers(shape);
  }
  NamedTensor tensor = dense(values);
  if (!tensor.constant) return tensor;
  try {
    const ConstantPtr positions =
        indices.empty() ? make_constant<int64_t>({0}, {}) : dense(indices).constant;
    if (!positions) raise(ErrorCode::InvalidModel, "its indices are not int64");
    tensor.constant = densify(*tensor.constant, *positions, std::move(shape));
  } catch (const Exception& exception) {
    rethrow_in_tensor(tensor.name, exception);
  }
  return tensor;
}

size_t checked_byte_size(DType dtype, const Shape& shape) {
  if (shape.size() > kMaxRank) {
    raise(ErrorCode::InvalidModel, "it has {} dimensions, and the limit is {}", shape.size(),
          kMaxRank);
  }
  const Result<size_t> size = byte_size(dtype, shape);
  if (!size) raise(ErrorCode::InvalidModel, "{}", size.error().message);
  return *size;
}

SharedBytes canonical_bools(const SharedBytes& bytes) {
  if (std::ranges::all_of(bytes.span, [](std::byte b) { return b <= std::byte{1}; })) return bytes;
  const auto fixed = allocate_bytes(bytes.size());
  std::ranges::transform(bytes.span, fixed.get(),
                         [](std::byte b) { return std::min(b, std::byte{1}); });
  return {{fixed.get(), bytes.size()}, fixed};
}

std::string encode_tensor(DType dtype, const Shape& shape, std::string_view data,
                          std::string_view name) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const int64_t dim : shape) writer.add_int64(TensorField::Dims, dim);
  writer.add_int32(TensorField::Element, static_cast<int32_t>(dtype));
  if (dtype == DType::String) {
    for (const StringElement& text : strings_at(data.data(), data.size())) {
      writer.add_bytes(TensorField::Strings, std::string(text.view()));
    }
  }
  if (!name.empty()) writer.add_string(TensorField::Name, name.data(), name.size());
  if (!data.empty() && dtype != DType::String)
    writer.add_bytes(TensorField::Raw, data.data(), data.size());
  return message;
}

}  // namespace tenon::onnx
