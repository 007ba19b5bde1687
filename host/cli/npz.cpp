#include "npz.hpp"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.hpp"
#include "onnx/tensor_file.hpp"
#include "platform/files.hpp"

namespace tenon::cli {
namespace {

using Zip = std::shared_ptr<void>;

Tensor read_member(const Zip& zip, const unz64_file_pos& position, const unz_file_info64& info) {
  constexpr size_t kMostInflation = 1032;  // deflate's limit
  if ((info.flag & 1U) != 0) raise(ErrorCode::Unsupported, "it is encrypted");
  if (info.compression_method != 0 && info.compression_method != Z_DEFLATED) {
    raise(ErrorCode::Unsupported, "its compression is not NumPy's; use np.savez_compressed");
  }
  const auto require = [](bool holds) {
    if (!holds) raise(ErrorCode::InvalidArgument, "the archive is damaged");
  };
  const size_t size = info.uncompressed_size;
  require(size / kMostInflation <= info.compressed_size &&
          unzGoToFilePos64(zip.get(), &position) == UNZ_OK &&
          unzOpenCurrentFile(zip.get()) == UNZ_OK);
  const std::shared_ptr<std::byte> bytes = allocate_bytes(size);
  for (size_t done = 0; done < size;) {
    const int count =
        unzReadCurrentFile(zip.get(), bytes.get() + done, std::min<size_t>(size - done, 1U << 30U));
    require(count > 0);
    done += static_cast<size_t>(count);
  }
  require(unzCloseCurrentFile(zip.get()) == UNZ_OK);  // checks the CRC
  return parse_npy({{bytes.get(), size}, bytes}).get();
}

}  // namespace

bool is_npz(const std::filesystem::path& file) {
  std::error_code absent;
  if (!is_regular_file(file, absent)) {
    return file.extension() == ".npz" && file.native().find('=') == std::string::npos;
  }
  std::array<char, 4> head = {};
  std::ifstream(file, std::ios::binary).read(head.data(), head.size());
  return file.extension() == ".npz" || std::string_view(head.data(), head.size()) == "PK\x03\x04";
}

InputArchive open_npz(const std::filesystem::path& file) {
  map_file(file).get();  // says why, if it cannot be read
  const auto damaged = [&] {
    raise(ErrorCode::InvalidArgument,
          "{}: expected a .npz archive, but the file is truncated, empty or something else",
          printable(file.native()));
  };
  unzFile opened = unzOpen64(file.c_str());
  if (opened == nullptr) damaged();
  const Zip zip(opened, unzClose);

  InputArchive archive = {file.native()};
  std::string name(UINT16_MAX, '\0');
  for (int status = unzGoToFirstFile(opened); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(opened)) {
    unz_file_info64 info = {};
    unz64_file_pos position = {};
    if (status != UNZ_OK || unzGetFilePos64(opened, &position) != UNZ_OK ||
        unzGetCurrentFileInfo64(opened, &info, name.data(), name.size(), nullptr, 0, nullptr, 0) !=
            UNZ_OK) {
      damaged();
    }
    std::string_view member(name.data(), info.size_filename);
    if (member.ends_with(".npy")) member.remove_suffix(4);
    archive.arrays[std::string(member)] = [=] { return read_member(zip, position, info); };
  }
  return archive;
}

}  // namespace tenon::cli
