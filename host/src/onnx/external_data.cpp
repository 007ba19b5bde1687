#include "onnx/external_data.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "onnx/file_kind.hpp"
#include "platform/file_snapshot.hpp"

namespace tenon::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// The folder of the model's path, then of each link on the way to its bytes. A Hugging Face cache
// keeps a snapshot of links in one folder and all their targets in another.
std::vector<fs::path> folders_of(const fs::path& model) {
  constexpr size_t kMaxLinks = 40;
  std::vector<fs::path> folders;
  std::error_code error;
  fs::path at = fs::absolute(model, error);
  while (!error && folders.size() < kMaxLinks) {
    fs::path folder = fs::canonical(at.parent_path(), error);
    if (error) break;
    at = folder / fs::read_symlink(at, error);
    folders.push_back(std::move(folder));
  }
  return folders;
}

}  // namespace

fs::path ExternalData::locate(std::string_view location) const {
  if (model_.empty()) {
    raise(ErrorCode::InvalidArgument,
          "its data is in the external file {}, which needs the model to be loaded from a file",
          in_quotes(location));
  }
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string_view::npos) {
    raise(ErrorCode::InvalidModel, "{} is not the name of an external data file",
          in_quotes(location));
  }
  if (relative.is_absolute() || *relative.begin() == "..") {
    raise(ErrorCode::InvalidModel, "its external data {} is outside the model's folder",
          in_quotes(location));
  }
  const std::vector<fs::path> folders = folders_of(model_);
  for (const fs::path& folder : folders) {
    std::error_code error;
    fs::path real = fs::canonical(folder / relative, error);
    if (error) continue;
    if (lies_within(real, folder) || lies_within(real, folders.back())) return real;
    raise(ErrorCode::InvalidModel,
          "its external data {} is a link to {}, outside the model's folder", in_quotes(location),
          printable(real.native()));
  }
  raise(ErrorCode::NotFound,
        "its external data file {} is missing; it is expected beside the model",
        in_quotes(location));
}

ExternalData::File& ExternalData::open(std::string_view location) {
  if (const auto known = by_location_.find(location); known != by_location_.end()) {
    return *known->second;
  }
  const fs::path path = locate(location);
  auto file = files_.find(path);
  if (file == files_.end()) file = files_.emplace(path, File{FileSnapshot::read(path)}).first;
  if (const FileKind kind = foreign_kind(file->second.bytes.text()); kind.is_placeholder) {
    raise(ErrorCode::InvalidModel, "its external data file {} is {}: {}", in_quotes(location),
          kind.what, kind.advice);
  }
  by_location_.emplace(location, &file->second);
  return file->second;
}

SharedBytes ExternalData::read(std::string_view location, size_t offset, size_t size,
                               size_t alignment) {
  File& file = open(location);
  if (offset > file.bytes.size() || size > file.bytes.size() - offset) {
    raise(ErrorCode::InvalidModel,
          "its external data file {} is truncated: expected {} at offset {}, but it has {}",
          in_quotes(location), counted(size, "byte"), offset, counted(file.bytes.size(), "byte"));
  }
  SharedBytes part = file.bytes.part(offset, size);
  if (offset % alignment == 0) return part;
  SharedBytes& copy = file.copies[{offset, size}];
  if (copy.owner) return copy;
  file.copied += size;
  if (file.copied > 2 * file.bytes.size()) {
    raise(ErrorCode::InvalidModel, "its external data overlaps that of other tensors in {}",
          in_quotes(location));
  }
  copy = FileSnapshot::aligned_copy(part);
  return copy;
}

}  // namespace tenon::onnx
