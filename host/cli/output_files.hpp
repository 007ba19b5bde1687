// Writing a command's files: all of them, or none.
#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace tenon::cli {

struct OutputFile {
  std::filesystem::path path;
  std::string bytes;
};

/// Makes the folders on the way. No file takes its name before all are written in full. A device
/// or a pipe, such as /dev/stdout, is written into rather than replaced. Throws.
void write_output_files(std::span<const OutputFile> files);

}  // namespace tenon::cli
