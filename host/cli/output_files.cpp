#include "output_files.hpp"

#include <fstream>
#include <vector>

#include "base/error.hpp"
#include "platform/files.hpp"

namespace tenon::cli {

void write_output_files(std::span<const OutputFile> files) {
  namespace fs = std::filesystem;
  std::vector<std::unique_ptr<AtomicFile>> written;
  std::vector<const OutputFile*> streams;
  for (const OutputFile& file : files) {
    std::error_code fault;
    const fs::file_status status = fs::status(file.path, fault);
    if (fs::is_other(status)) {
      streams.push_back(&file);
      continue;
    }
    fault.clear();
    if (fs::is_directory(status)) fault = std::make_error_code(std::errc::is_a_directory);
    // A symbolic link is written through, not replaced.
    const fs::path target =
        fs::is_regular_file(status) ? fs::canonical(file.path, fault) : file.path;
    if (!fault && target.has_parent_path()) fs::create_directories(target.parent_path(), fault);
    if (fault) {
      raise(ErrorCode::Failed, "{}: cannot write: {}", printable(file.path.native()),
            fault.message());
    }
    written.push_back(AtomicFile::create(target).get());
    written.back()->write(file.bytes.data(), file.bytes.size()).get();
  }
  for (const OutputFile* file : streams) {
    if (!(std::ofstream(file->path, std::ios::binary) << file->bytes << std::flush)) {
      throw Exception(system_failure(file->path, "write"));
    }
  }
  for (const auto& file : written) file->commit().get();
}

}  // namespace tenon::cli
