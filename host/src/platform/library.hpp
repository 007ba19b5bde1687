// Shared libraries in this process. None is ever unloaded.
#pragma once

#include <vector>

#include "base/hash.hpp"
#include "platform/elf.hpp"
#include "platform/file_facts.hpp"

namespace tenon {

class Library {
 public:
  /// Loads exactly this file, with local symbols, all bound now. A file that was renamed over one
  /// that is loaded gives the new code. The error says what the loader lacked; its code is
  /// Unsupported if a library that this process holds already is in the way.
  static Result<Library> load(const std::filesystem::path& path);

  /// Whether load() has loaded this very file.
  static bool is_loaded(const std::filesystem::path& path);

  /// Null if it exports no such symbol.
  void* find(const char* symbol) const;

 private:
  explicit Library(void* handle) : handle_(handle) {}

  void* handle_;
};

/// The paths of the shared libraries in this process, as the loader spells them.
std::vector<std::string> loaded_libraries();

/// By its file's name, which a wheel may have given a suffix.
bool is_openmp_runtime(std::string_view path);

/// Tells builds of a loaded library apart, even after its file was replaced. The same in every
/// process that holds that build. `path` is one of loaded_libraries().
Digest image_id(const std::string& path);

/// The path of the loaded library that a dependency of this name would get; empty if none.
std::string loaded_library_named(const std::string& name);

/// The path of the program or library whose symbol a library that is loaded now would get in place
/// of its own; empty if there is none.
std::string global_provider_of(const ExportedSymbol& symbol);

/// The loader's message about `library`, reworded to name who needs what.
Error explain_load_failure(const std::filesystem::path& library, std::string_view message);

}  // namespace tenon
