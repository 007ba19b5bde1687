// Writing .tenon programs.
#pragma once

#include <tenon/program.hpp>

namespace tenon {

struct CompileMethod {
  Program source;
  /// The method's name in the new program.
  std::string name = std::string(kDefaultMethod);
  /// One plan for each entry, which has a shape for each input. With none there is one plan, with
  /// unknown dimensions set to 1.
  std::vector<std::vector<Shape>> shapes = {};
  /// Its name in `source`.
  std::string source_method = std::string(kDefaultMethod);
};

/// Partitions and compiles each method for this host, and writes the program atomically. `name` is
/// stored in it, and picks the config's `models` section; if empty, it is the first source's.
TENON_API Status compile(const Host& host, const std::vector<CompileMethod>& methods,
                         const std::filesystem::path& file, const std::string& name = {},
                         const LoadBackendOptionsMap& options = {});

}  // namespace tenon
