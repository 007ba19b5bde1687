// NumPy's .npy format, versions 1 to 3.
#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/error.hpp"
#include "base/shape.hpp"
#include "base/utf8.hpp"
#include "onnx/limits.hpp"
#include "onnx/tensor_file.hpp"

namespace tenon {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyType {
  std::string_view code;
  DType dtype;
};

constexpr std::array<NpyType, 12> kNpyTypes = {{
    {"b1", DType::Bool},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
}};

struct NpyHeader {
  DType dtype = DType::Undefined;
  /// For strings: the bytes of one, and of one of its characters.
  size_t string_width = 0;
  size_t character_width = 0;
  bool big_endian = false;
  bool fortran_order = false;
  std::optional<Shape> shape;
};

/// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        element_type();
      } else if (key == "shape") {
        dimensions();
      } else if (key == "fortran_order") {
        header_.fortran_order = accept("True");
        if (!header_.fortran_order) expect("False");
      } else {
        fail("descr, fortran_order or shape");
      }
      accept(",");
    }
    if (header_.dtype == DType::Undefined || !header_.shape) fail("both descr and shape");
    return header_;
  }

 private:
  [[noreturn]] static void fail(std::string_view expected) {
    raise(ErrorCode::InvalidArgument, "the .npy header is damaged: expected {}", expected);
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(in_quotes(token));
  }

  std::string_view quoted() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) fail("a closing quote");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void element_type() {
    if (accept("[")) raise(ErrorCode::Unsupported, "structured arrays are not supported");
    const std::string_view descr = quoted();
    header_.big_endian = descr.starts_with('>');
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('U') || code.starts_with('S')) return string_type(code);
    const auto* found = std::ranges::find(kNpyTypes, code, &NpyType::code);
    if (found == kNpyTypes.end()) {
      raise(ErrorCode::Unsupported,
            "NumPy type {} is not supported: expected booleans, integers, floats of up to 64 bits "
            "or strings of a fixed width",
            in_quotes(descr.substr(0, 32)));
    }
    header_.dtype = found->dtype;
  }

  void string_type(std::string_view code) {
    uint32_t length = 0;
    const auto [end, error] = std::from_chars(code.data() + 1, code.data() + code.size(), length);
    if (error != std::errc() || end != code.data() + code.size() || length == 0) {
      fail("the length of its strings");
    }
    header_.dtype = DType::String;
    header_.character_width = code[0] == 'U' ? 4 : 1;
    header_.string_width = length * header_.character_width;
  }

  void dimensions() {
    Shape& shape = header_.shape.emplace();
    expect("(");
    while (!accept(")")) {
      if (shape.size() == onnx::kMaxRank) fail(formatted("at most {} dimensions", onnx::kMaxRank));
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), shape.emplace_back());
      if (error != std::errc()) fail("a dimension");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // Python 2
      accept(",");
    }
  }

  std::string_view rest_;
  NpyHeader header_;
};

std::string_view take_npy_bytes(std::string_view& rest, size_t size, std::string_view what) {
  if (rest.size() < size) {
    raise(ErrorCode::InvalidArgument,
          "the .npy file is truncated: expected {} for {}, but found {}", counted(size, "byte"),
          what, rest.size());
  }
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

void copy_from_fortran_order(std::string_view data, size_t width, Tensor& tensor) {
  const Shape& shape = tensor.shape();
  std::vector<size_t> strides(shape.size(), width);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  }
  Shape index(shape.size());
  size_t to = 0;
  for (size_t from = 0; from < data.size(); from += width) {
    std::memcpy(static_cast<char*>(tensor.data()) + to, &data[from], width);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      to += strides[axis];
      if (++index[axis] < shape[axis]) break;
      to -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

// NumPy pads its strings with NULs, and keeps type U in UTF-32.
std::string npy_string(std::string_view stored, const NpyHeader& header) {
  std::string text;
  if (header.character_width == 1) text = stored;
  for (size_t at = 0; header.character_width == 4 && at < stored.size(); at += 4) {
    uint32_t code = 0;
    std::memcpy(&code, &stored[at], sizeof(code));
    append_utf8(text, header.big_endian ? __builtin_bswap32(code) : code);
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

Tensor read_npy_strings(const NpyHeader& header, std::string_view rest) {
  const size_t count = element_count(*header.shape).get();
  size_t size = 0;
  if (__builtin_mul_overflow(count, header.string_width, &size)) size = SIZE_MAX;
  const std::string_view data = take_npy_bytes(rest, size, "string " + shape_text(*header.shape));
  std::vector<std::string> texts(count);
  std::vector<StringElement> records(count);
  for (size_t i = 0; i < count; ++i) {
    texts[i] = npy_string(data.substr(i * header.string_width, header.string_width), header);
    records[i] = {texts[i].data(), texts[i].size()};
  }
  if (!header.fortran_order) return Tensor::copy(*header.shape, records).get();
  Tensor ordered = Tensor::allocate(DType::String, *header.shape).get();
  copy_from_fortran_order({reinterpret_cast<const char*>(records.data()), ordered.byte_size()},
                          sizeof(StringElement), ordered);
  return Tensor::copy(DType::String, ordered.shape(), ordered.data(), ordered.byte_size()).get();
}

std::string npy_file(std::string_view type, const Shape& shape, std::string_view data) {
  std::vector<std::string> dims;
  dims.reserve(shape.size());
  for (const int64_t dim : shape) dims.push_back(std::to_string(dim));
  std::string header = formatted("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 type, join(dims), dims.size() == 1 ? "," : "");
  constexpr size_t kPreamble = kNpyMagic.size() + 4;
  header.resize(round_up(kPreamble + header.size() + 1) - kPreamble, ' ');
  header.back() = '\n';

  std::string file(kNpyMagic);
  file += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return file.append(header).append(data);
}

std::string strings_to_npy(const Tensor& tensor) {
  std::vector<std::u32string> texts;
  texts.reserve(tensor.size());
  size_t longest = 1;
  for (const StringElement& text : tensor.elements<StringElement>()) {
    longest = std::max(longest, texts.emplace_back(code_points(text.view())).size());
  }
  std::string data;
  for (std::u32string& text : texts) {
    text.resize(longest);
    data.append(reinterpret_cast<const char*>(text.data()), longest * sizeof(char32_t));
    text = std::u32string();
  }
  return npy_file(formatted("<U{}", longest), tensor.shape(), data);
}

Tensor read_npy(std::string_view rest) {
  if (take_npy_bytes(rest, kNpyMagic.size(), "its signature") != kNpyMagic) {
    raise(ErrorCode::InvalidArgument, "expected a .npy file, but its signature is missing");
  }
  const int version = static_cast<unsigned char>(take_npy_bytes(rest, 2, "its version")[0]);
  if (version < 1 || version > 3) {
    raise(ErrorCode::Unsupported, ".npy version {} is not supported: expected 1 to 3", version);
  }
  const std::string_view length_field = take_npy_bytes(rest, version == 1 ? 2 : 4, "its header");
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  const NpyHeader header = NpyHeaderParser(take_npy_bytes(rest, length, "its header")).parse();
  if (header.dtype == DType::String) return read_npy_strings(header, rest);
  const std::string_view data =
      take_npy_bytes(rest, byte_size(header.dtype, *header.shape).get(),
                     formatted("{} {}", dtype_name(header.dtype), shape_text(*header.shape)));

  Tensor tensor = Tensor::allocate(header.dtype, *header.shape).get();
  const std::span bytes(static_cast<char*>(tensor.data()), data.size());
  const size_t width = dtype_bits(header.dtype) / 8;
  if (header.fortran_order) {
    copy_from_fortran_order(data, width, tensor);
  } else {
    std::ranges::copy(data, bytes.begin());
  }
  if (header.big_endian) {
    for (size_t at = 0; at < bytes.size(); at += width)
      std::ranges::reverse(bytes.subspan(at, width));
  }
  if (header.dtype == DType::Bool) {
    for (char& byte : bytes) byte = byte == 0 ? 0 : 1;
  }
  return tensor;
}

}  // namespace

Result<Tensor> parse_npy(const SharedBytes& bytes) {
  return guarded([&]() -> Result<Tensor> { return read_npy(bytes.text()); });
}

Result<std::string> to_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return strings_to_npy(tensor);
  const auto* type = std::ranges::find(kNpyTypes, tensor.dtype(), &NpyType::dtype);
  if (type == kNpyTypes.end()) {
    return make_error(ErrorCode::Unsupported, "NumPy has no {} type; a .pb file can hold it",
                      dtype_name(tensor.dtype()));
  }
  return npy_file(formatted("{}{}", dtype_bits(tensor.dtype()) == 8 ? '|' : '<', type->code),
                  tensor.shape(), {static_cast<const char*>(tensor.data()), tensor.byte_size()});
}

}  // namespace tenon
