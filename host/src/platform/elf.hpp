// What a shared library's file says about itself. None of its code runs.
#pragma once

#include <vector>

#include "platform/files.hpp"

namespace tenon {

struct ElfFacts {
  std::vector<std::string> needed;
  /// With $ORIGIN expanded.
  std::vector<std::string> run_paths;
  /// The symbol versions that it defines, such as "CXXABI_1.3.13".
  std::vector<std::string> versions;
};

struct ExportedSymbol {
  std::string name;
  /// Empty if it has none.
  std::string version;
};

struct ElfSymbols {
  /// The functions and variables that it offers. Weak ones, which are meant to merge, are left out.
  std::vector<ExportedSymbol> exported;
  /// The names that the loader looks up for it. They include its own, unless it binds those itself.
  std::vector<std::string> looked_up;
};

/// Fails unless `bytes`, the file at `path`, is a whole shared library for this machine. The
/// message is what follows the file's name in a sentence: "is a text file, not a shared library".
Result<ElfFacts> inspect_library(const std::filesystem::path& path, const SharedBytes& bytes);
/// Nothing if it cannot be read.
ElfFacts facts_of_library(const std::filesystem::path& path);
ElfSymbols symbols_of_library(const std::filesystem::path& path);

}  // namespace tenon
