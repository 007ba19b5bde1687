// tenon plugin new, and tenon plugin sdk-dir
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

// The template is a working plugin whose id is "acme". A Python module's name has no hyphen.
std::string with_plugin_id(std::string_view original, const std::string& id) {
  constexpr std::string_view kPlaceholder = "acme";
  std::string in_python = id;
  std::ranges::replace(in_python, '-', '_');
  std::string text(original);
  for (size_t at = text.find(kPlaceholder); at != std::string::npos;
       at = text.find(kPlaceholder, at + id.size())) {
    const bool is_module = std::string_view(text).substr(at).starts_with("acme_backend");
    text.replace(at, kPlaceholder.size(), is_module ? in_python : id);
  }
  return text;
}

std::filesystem::path sdk_prefix() { return installation_folder().parent_path().parent_path(); }

Status find_sdk() {
  std::error_code ignored;
  if (exists(sdk_prefix() / "lib/cmake/TenonPluginSDK/TenonPluginSDKConfig.cmake", ignored))
    return {};
  return make_error(ErrorCode::NotFound,
                    "{} has no plugin SDK; install the package tenon-plugin-sdk",
                    printable(sdk_prefix().native()));
}

int print_sdk_dir(const Arguments& arguments) {
  find_sdk().get();
  if (arguments.json()) {
    print_result_json({{"sdk_dir", sdk_prefix().native()}});
  } else {
    print_line(sdk_prefix().native());
  }
  return kDone;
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
  permissions(folder / "ci.sh", std::filesystem::perms::owner_exec,
              std::filesystem::perm_options::add, ignored);
  if (const Status found = find_sdk(); !found)
    terminal_log()(LogLevel::Warning, found.error().message);

  const std::filesystem::path built = folder / "build" / "plugin";
  const std::vector<std::string> next = {
      formatted("cmake -S {} -B {} -DCMAKE_PREFIX_PATH={}", shell_word(folder),
                shell_word(folder / "build"), shell_word(sdk_prefix())),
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

const Registration kPluginSdkDirCommand([] {
  return Command{
      .name = "plugin sdk-dir",
      .summary = "Print the prefix in which CMake finds the plugin SDK",
      .examples = {R"-(cmake -S acme -B build -DCMAKE_PREFIX_PATH="$(tenon plugin sdk-dir)")-"},
      .parameters = {},
      .run = print_sdk_dir};
});

}  // namespace
}  // namespace tenon::cli
