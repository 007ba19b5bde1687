// NumPy's .npz: a zip archive of .npy files, stored or compressed.
#pragma once

#include <filesystem>

#include "tools/inputs.hpp"

namespace tenon::cli {

/// By its content, or by its name, so that a damaged one is reported as such.
bool is_npz(const std::filesystem::path& file);

/// Its arrays are read only when asked for. Throws.
InputArchive open_npz(const std::filesystem::path& file);

}  // namespace tenon::cli
