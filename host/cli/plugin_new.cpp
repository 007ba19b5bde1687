// tenon plugin new
#include <boost/json/object.hpp>
#include <plugin_template.hpp>

#include "base/error.hpp"
#include "command.hpp"
#include "config/manifest.hpp"
#include "output_files.hpp"
#include "platform/machine.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

// The template is a working plugin whose id is "acme".
std::string with_plugin_id(std::string_view original, const std::string& id) {
  constexpr std::string_view kPlaceholder = "acme";
  std::string text(original);
  for (size_t at = text.find(kPlaceholder); at != std::string::npos;
       at = text.find(kPlaceholder, at + id.size())) {
    text.replace(at, kPlaceholder.size(), id);
  }
  return text;
}

std::string shell_word(const std::filesystem::path& path) {
  std::string text = printable(path.native());
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + '\'';
}

int new_plugin(const Arguments& arguments) {
  const std::string id = arguments.one("ID");
  if (!is_backend_id(id) || id.starts_with('-')) {
    bad_usage(formatted(R"({} is no backend id; use up to 64 letters, digits, "_" and "-")",
                        in_quotes(id)));
  }
  const std::filesystem::path folder = arguments.one("--dir", id);
  std::error_code ignored;
  if (exists(folder, ignored) && !(is_directory(folder, ignored) && is_empty(folder, ignored))) {
    raise(ErrorCode::Failed, "{} exists and is not an empty folder; name another with --dir",
          printable(folder.native()));
  }
  std::vector<OutputFile> files;
  boost::json::array names;
  for (const auto& [name, text] : kPluginTemplate) {
    files.push_back({folder / with_plugin_id(name, id), with_plugin_id(text, id)});
    names.emplace_back(files.back().path.native());
  }
  write_output_files(files);

  const std::filesystem::path prefix = installation_folder().parent_path().parent_path();
  const std::filesystem::path built = folder / "build" / "plugin";
  const std::vector<std::string> next = {
      formatted("cmake -S {} -B {} -DCMAKE_PREFIX_PATH={}", shell_word(folder),
                shell_word(folder / "build"), shell_word(prefix)),
      "cmake --build " + shell_word(folder / "build"),
      "tenon plugin check " + shell_word(built / (id + ".json")),
      "tenon backends --plugin-dir " + shell_word(built)};
  if (arguments.json()) {
    print_result_json({{"files", names}, {"next", boost::json::array(next.begin(), next.end())}});
  } else {
    print_line(formatted("Wrote {}. Next:\n\n  {}", shell_word(folder), join(next, "\n  ")));
  }
  return kDone;
}

const Registration kPluginNewCommand([] {
  return Command{
      .name = "plugin new",
      .summary = "Start a backend from a working example",
      .examples = {"tenon plugin new acme"},
      .parameters = {{"ID", "The backend's id"},
                     {"--dir", "The folder to write (default: the id)", Arity::One, "DIR"}},
      .run = new_plugin};
});

}  // namespace
}  // namespace tenon::cli
