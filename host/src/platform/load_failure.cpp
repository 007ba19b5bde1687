// Turns the dynamic loader's messages into reasons that name who needs what.
#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "platform/elf.hpp"
#include "platform/library.hpp"

namespace tenon {
namespace {

std::string shown_name(const std::filesystem::path& file) {
  return printable(file.filename().native());
}

/// What stands between two marks; empty if either is missing. An empty mark is the text's edge.
std::string text_between(std::string_view text, std::string_view before, std::string_view after) {
  const size_t lead = text.find(before);
  if (lead == std::string_view::npos) return {};
  text.remove_prefix(lead + before.size());
  const size_t end = after.empty() ? text.size() : text.rfind(after);
  return end == std::string_view::npos ? "" : std::string(text.substr(0, end));
}

/// "a needs b, which needs missing", following run paths; empty if they do not lead there.
std::string chain_to(const std::filesystem::path& file, const std::string& missing, int depth) {
  constexpr int kMaxDepth = 4;
  const ElfFacts facts = facts_of_library(file);
  if (std::ranges::find(facts.needed, missing) != facts.needed.end()) {
    return "needs " + printable(missing);
  }
  for (const std::string& name : facts.needed) {
    for (const std::filesystem::path folder : facts.run_paths) {
      const std::string rest = depth < kMaxDepth ? chain_to(folder / name, missing, depth + 1) : "";
      if (!rest.empty()) return formatted("needs {}, which {}", printable(name), rest);
    }
  }
  return {};
}

Error missing_dependency(const std::filesystem::path& library, const std::string& missing) {
  std::string chain = chain_to(library, missing, 0);
  if (chain.empty()) chain = "has a dependency that needs " + printable(missing);
  return make_error(ErrorCode::NotFound, "{} {}, which is not installed", shown_name(library),
                    chain);
}

Error missing_version(std::string_view message, const std::string& needed) {
  const std::string provider = text_between(message, "", ": version `");
  const std::string family = needed.substr(0, needed.find_last_not_of("0123456789.") + 1);
  std::string found;
  for (const std::string& version : facts_of_library(provider).versions) {
    if (!version.starts_with(family) ||
        version.find_first_of("0123456789", family.size()) != family.size()) {
      continue;
    }
    if (found.empty() || strverscmp(version.c_str(), found.c_str()) > 0) found = version;
  }
  const std::vector<std::string> loaded = loaded_libraries();
  const bool in_the_way = std::ranges::find(loaded, provider) != loaded.end() && family != "GLIBC_";
  return make_error(in_the_way ? ErrorCode::Unsupported : ErrorCode::Failed,
                    "{} needs version {} of {}, and {} has {}",
                    shown_name(text_between(message, "(required by ", ")")), printable(needed),
                    shown_name(provider), printable(provider),
                    found.empty() ? "none of that kind" : "only up to " + printable(found));
}

}  // namespace

Error explain_load_failure(const std::filesystem::path& library, std::string_view message) {
  const std::string missing =
      text_between(message, "", ": cannot open shared object file: No such file");
  if (!missing.empty() && missing.find('/') == std::string::npos) {
    return missing_dependency(library, missing);
  }
  if (const auto version = text_between(message, ": version `", "' not found"); !version.empty()) {
    return missing_version(message, version);
  }
  if (const auto symbol = text_between(message, ": undefined symbol: ", ""); !symbol.empty()) {
    return make_error(ErrorCode::Failed, "{} uses the undefined symbol {}",
                      shown_name(text_between(message, "", ": undefined symbol: ")),
                      printable(symbol));
  }
  return make_error(ErrorCode::Failed, "{} cannot be loaded: {}", shown_name(library),
                    printable(message));
}

}  // namespace tenon
