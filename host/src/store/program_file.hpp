// Reading and writing the .tenon format.
#pragma once

#include <filesystem>

#include "graph/graph.hpp"
#include "store/saved_work.hpp"

namespace tenon {

inline constexpr uint32_t kProgramFormat = 1;

struct StoredMethod {
  std::string name;
  /// Simplified, and not specialised.
  Model model;
  SavedWork saved;
  /// Set by reading: the large constants, which must be found intact before the graph is used.
  std::vector<Section> unverified = {};
};

struct ProgramFile {
  std::string name;
  std::vector<StoredMethod> methods;
};

/// Also true for what is left of one that was cut within its first bytes.
bool is_program_file(const SharedBytes& bytes);

/// Verifies the index and the graphs, and touches no large section. The result borrows from
/// `bytes`. Errors do not name the file.
Result<ProgramFile> read_program_file(const SharedBytes& bytes);

/// Atomic. Equal bytes are stored once. It computes the checksums itself.
Status write_program_file(const ProgramFile& program, const std::filesystem::path& file);

}  // namespace tenon
