// tenon backends
#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cstdio>

#include "base/text.hpp"
#include "command.hpp"
#include "config/option_set.hpp"
#include "option_json.hpp"

namespace tenon::cli {
namespace {

/// As a manifest spells it.
boost::json::object json_of_option_spec(const OptionSpec& spec) {
  boost::json::object json;
  json["type"] = type_name(spec.type);
  json["stage"] = stage_name(spec.stage);
  if (spec.default_value) json["default"] = json_of_option_value(*spec.default_value);
  if (spec.min) json["min"] = json_of_option_value(*spec.min);
  if (spec.max) json["max"] = json_of_option_value(*spec.max);
  boost::json::array choices;
  for (const OptionValue& choice : spec.choices) choices.push_back(json_of_option_value(choice));
  if (!choices.empty()) json["enum"] = std::move(choices);
  boost::json::array tune;
  for (const OptionValue& value : spec.tune) tune.push_back(json_of_option_value(value));
  if (!tune.empty()) json["tune"] = std::move(tune);
  json["description"] = valid_utf8(spec.description);
  return json;
}

std::string backends_as_json(const std::vector<BackendInfo>& backends) {
  boost::json::array rows;
  for (const BackendInfo& backend : backends) {
    boost::json::object row;
    row["id"] = valid_utf8(backend.id);
    row["version"] = valid_utf8(backend.version);
    row["manifest"] = valid_utf8(backend.manifest.native());
    row["status"] = status_name(backend.status);
    row["reason"] = valid_utf8(backend.reason);
    row["priority"] = backend.priority;
    row["description"] = valid_utf8(backend.description);
    row["device"] = valid_utf8(backend.device);
    auto& options = row["options"].emplace_object();
    for (const OptionSpec& spec : backend.options) options[spec.key] = json_of_option_spec(spec);
    auto& notes = row["notes"].emplace_array();
    for (const std::string& note : backend.notes) notes.emplace_back(valid_utf8(note));
    rows.push_back(std::move(row));
  }
  boost::json::object root;
  root["backends"] = std::move(rows);
  return boost::json::serialize(root) + '\n';
}

/// Each of the text's lines, under its row.
std::string backend_detail(std::string_view label, std::string_view text) {
  std::string lines;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    lines += formatted("    {:9}{}\n", label, printable(text.substr(begin, end - begin)));
  }
  return lines;
}

std::string option_summary(const std::vector<OptionSpec>& options) {
  std::vector<std::string> parts;
  parts.reserve(options.size());
  for (const OptionSpec& spec : options) {
    parts.push_back(spec.default_value ? spec.key + '=' + option_text(*spec.default_value)
                                       : spec.key);
  }
  return join(parts);
}

std::string backends_as_table(const std::vector<BackendInfo>& backends) {
  if (backends.empty()) {
    return "No plugin was found. Name a folder with --plugin-dir, TENON_PLUGIN_PATH or the "
           "config's \"plugin_dirs\".\n";
  }
  using Row = std::array<std::string, 4>;
  std::vector<Row> rows = {{"BACKEND", "VERSION", "STATUS", "MANIFEST"}};
  for (const BackendInfo& backend : backends) {
    rows.push_back({backend.id.empty() ? "-" : printable(backend.id),
                    backend.version.empty() ? "-" : printable(backend.version),
                    std::string(status_name(backend.status)),
                    printable(backend.manifest.native())});
  }
  std::array<size_t, 3> widths = {};
  for (const Row& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  const auto line = [&](const Row& row) {
    return formatted("{:{}}  {:{}}  {:{}}  {}\n", row[0], widths[0], row[1], widths[1], row[2],
                     widths[2], row[3]);
  };
  std::string table = line(rows[0]);
  for (size_t i = 0; i < backends.size(); ++i) {
    const BackendInfo& backend = backends[i];
    table += line(rows[i + 1]) + backend_detail("reason:", backend.reason);
    if (backend.status == BackendStatus::Available) {
      table +=
          backend_detail("device:", backend.device.empty() ? backend.description : backend.device);
      table += backend_detail("options:", option_summary(backend.options));
    }
    for (const std::string& note : backend.notes) table += backend_detail("note:", note);
  }
  return table;
}

Command describe_backends_command() {
  return {
      .name = "backends",
      .summary = "List every plugin, whether it works here, and why not",
      .examples = {"tenon backends", "tenon backends --plugin-dir vendor/plugins --json"},
      .parameters = {},
      .run = [](const Arguments& arguments) {
        const auto backends = Host::open(arguments.host_options()).get().backends();
        std::fputs(
            (arguments.json() ? backends_as_json(backends) : backends_as_table(backends)).c_str(),
            stdout);
        return kDone;
      }};
}

const Registration backends_registration(describe_backends_command);

}  // namespace
}  // namespace tenon::cli
