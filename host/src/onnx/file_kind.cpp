#include "onnx/file_kind.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace tenon::onnx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  FileKind kind;
};

constexpr FileKind kCheckpoint = {"a PyTorch checkpoint",
                                  "load it in PyTorch and export it with torch.onnx.export"};
constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kConvert = "convert the model to ONNX first";

constexpr std::array kSignatures = {
    Signature{0,
              "version https://git-lfs",
              {"a Git LFS pointer", "fetch the real file with `git lfs pull`", true}},
    Signature{0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", kCheckpoint},
    Signature{4, "TFL3", {"a TFLite model", kConvert}},
    Signature{4, "ORTM", {"an ONNX Runtime .ort file", "use the .onnx file that it was made from"}},
    Signature{4, "ET12", {"an ExecuTorch program", "export the model with torch.onnx.export"}},
    Signature{0, "GGUF", {"a GGUF file", kConvert}},
    Signature{0, "\x89HDF", {"an HDF5 (Keras) file", kConvert}},
    Signature{0, "\x93NUMPY", {"a NumPy array", "give it as an input instead"}},
    Signature{0, "\x1f\x8b", {"a gzip archive", kUnpack}},
    Signature{257, "ustar\0"sv, {"a tar archive", kUnpack}},
    Signature{0, "\177ELF", {"a program or a shared library", "check the path"}},
};

bool is_text(std::string_view head) {
  return std::ranges::all_of(head,
                             [](unsigned char c) { return c >= ' ' || std::isspace(c) != 0; });
}

FileKind text_kind(std::string_view head) {
  std::string lower(head);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower.find("<!doctype html") != std::string::npos ||
      lower.find("<html") != std::string::npos) {
    return {"an HTML page", "the download saved a web page; use the link to the raw file", true};
  }
  const size_t first = lower.find_first_not_of(" \t\r\n");
  if (first != std::string::npos && lower[first] == '{') return {"a JSON file", "check the path"};
  return {"a text file", "only ONNX's binary format is read"};
}

// The length of a JSON header, in eight bytes, and then that header.
bool is_safetensors(std::string_view head) {
  return head.size() > 10 && head.substr(4, 5) == "\0\0\0\0{"sv;
}

}  // namespace

FileKind foreign_kind(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, 1024);
  if (is_safetensors(head)) {
    return {"a safetensors file", "it holds weights but no graph; export the model to ONNX"};
  }
  for (const Signature& signature : kSignatures) {
    if (head.size() > signature.offset &&
        head.substr(signature.offset).starts_with(signature.magic)) {
      return signature.kind;
    }
  }
  if (head.starts_with("PK\x03\x04")) {
    // PyTorch's archives start with their pickle, or with the records of their tensors.
    for (const std::string_view member : {"data.pkl"sv, "/data/"sv, "/code/"sv, "/byteorder"sv}) {
      if (head.find(member) != std::string_view::npos) return kCheckpoint;
    }
    if (head.find(".npy") != std::string_view::npos) return {"a NumPy .npz archive", kUnpack};
    return {"a zip archive, such as a PyTorch or Keras checkpoint", kConvert};
  }
  if (head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return {"a Python pickle, such as a PyTorch checkpoint", kCheckpoint.advice};
  }
  return !head.empty() && is_text(head) ? text_kind(head) : FileKind{};
}

}  // namespace tenon::onnx
