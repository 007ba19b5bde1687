#include "catalog/library_clash.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/text.hpp"
#include "platform/elf.hpp"
#include "platform/library.hpp"

namespace tenon {
namespace {

std::string file_name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

/// "libvend" for "/opt/libvend.so.2".
std::string family_of(const std::string& path) {
  const std::string name = file_name_of(path);
  return name.substr(0, name.find(".so"));
}

/// Allocators and OpenMP runtimes implement one standard interface, and a process should have one.
bool is_meant_to_be_replaced(std::string_view symbol) {
  static constexpr std::string_view kPrefixes[] = {"GOMP_", "GOACC_", "omp_", "__kmpc_", "kmp_",
                                                   "_Znw",  "_Zna",   "_Zdl", "_Zda"};
  static constexpr std::string_view kNames[] = {
      "malloc",   "calloc",        "realloc",        "free",
      "memalign", "aligned_alloc", "posix_memalign", "malloc_usable_size"};
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return symbol.starts_with(prefix); }) ||
         std::ranges::find(kNames, symbol) != std::end(kNames);
}

Refusal find_name_clash(const ConfiguredPlugin& plugin) {
  for (const Dependency& dependency : plugin.verdict.dependencies) {
    if (!dependency.bundled) continue;
    const std::string name = file_name_of(dependency.path);
    const std::string loaded = loaded_library_named(name);
    if (loaded.empty() || image_id(loaded) == dependency.image) continue;
    return formatted("it brings its own {}, and this process has already loaded another from {}",
                     printable(name), printable(loaded));
  }
  return std::nullopt;
}

/// The plugin, what it bundles, and any dependency of which this process holds another version.
/// Replacing the symbols of other system libraries, as LD_PRELOAD does, is the operator's choice.
std::vector<std::string> own_libraries(const ConfiguredPlugin& plugin) {
  std::vector<std::string> own = {plugin.manifest().library};
  if (plugin.verdict.dependencies.empty()) return own;
  std::unordered_set<std::string> families;
  for (const std::string& loaded : loaded_libraries()) families.insert(family_of(loaded));
  for (const Dependency& dependency : plugin.verdict.dependencies) {
    if ((dependency.bundled || families.contains(family_of(dependency.path))) &&
        loaded_library_named(file_name_of(dependency.path)).empty()) {
      own.push_back(dependency.path);
    }
  }
  return own;
}

Refusal find_symbol_clash(const ConfiguredPlugin& plugin) {
  if (Library::is_loaded(plugin.manifest().library)) return std::nullopt;  // bound already
  const std::vector<std::string> own = own_libraries(plugin);
  std::vector<ElfSymbols> symbols(own.size());
  std::ranges::transform(own, symbols.begin(), symbols_of_library);
  std::unordered_set<std::string_view> looked_up;
  for (const ElfSymbols& each : symbols) {
    looked_up.insert(each.looked_up.begin(), each.looked_up.end());
  }
  for (size_t i = 0; i < own.size(); ++i) {
    if (is_openmp_runtime(own[i])) continue;
    for (const ExportedSymbol& symbol : symbols[i].exported) {
      if (!looked_up.contains(symbol.name) || is_meant_to_be_replaced(symbol.name)) continue;
      const std::string provider = global_provider_of(symbol);
      if (provider.empty()) continue;
      return formatted("{} of its {} would be replaced by the one that this process has from {}",
                       printable(symbol.name), printable(file_name_of(own[i])),
                       printable(provider));
    }
  }
  return std::nullopt;
}

}  // namespace

Refusal find_library_clash(const ConfiguredPlugin& plugin) {
  Refusal clash = find_name_clash(plugin);
  if (!clash) clash = find_symbol_clash(plugin);
  if (clash) *clash += isolation_hint(plugin.manifest().id);
  return clash;
}

}  // namespace tenon
