#include <algorithm>

#include "base/html.hpp"
#include "base/text.hpp"
#include "server/protocol.hpp"
#include "server/reports.hpp"
#include "server/text.hpp"

namespace tenon::server {
namespace {

constexpr std::string_view kStatusStyle = R"(
:root { color-scheme: light dark; }
body { font: 14px/1.5 system-ui, sans-serif; max-width: 1080px; margin: 0 auto; padding: 8px 24px 32px; }
h1 { font-size: 22px; margin-bottom: 0; }
h2 { font-size: 18px; margin: 28px 0 6px; border-bottom: 1px solid #8884; }
h3 { font-size: 15px; margin: 20px 0 2px; }
h3, p, td:last-child { overflow-wrap: anywhere; }
p { margin: 2px 0; }
table { display: block; overflow-x: auto; border-collapse: collapse; margin-top: 6px; }
td:last-child { min-width: 16em; }
th, td { text-align: left; vertical-align: top; padding: 2px 22px 2px 0; }
th, td:not(:first-child, :last-child) { white-space: nowrap; }
th, .faint { font-weight: 400; opacity: .7; }
.good { color: #238636; } .bad { color: #d93b30; }
summary { cursor: pointer; }
)";

std::string shown(std::string_view text) { return html_text(printable(text)); }

// For a message, whose names are printable already.
std::string marked(bool is_good, std::string_view message) {
  return formatted(R"(<span class="{}">{}</span>)", is_good ? "good" : "bad",
                   html_text(valid_utf8(message)));
}

std::string table_row(const std::vector<std::string>& cells) {
  return "<tr><td>" + join(cells, "<td>") + '\n';
}

std::string table(const std::vector<std::string>& headings, const std::string& rows) {
  return formatted("<table>\n<tr><th>{}\n{}</table>\n", join(headings, "<th>"), rows);
}

std::string tensors_text(const std::vector<TensorInfo>& infos) {
  std::vector<std::string> parts;
  for (const TensorInfo& info : infos) {
    std::vector<std::string> axes;
    for (const Dimension& axis : info.shape.value_or(std::vector<Dimension>())) {
      const std::string name = axis.name.empty() ? "?" : shown(axis.name);
      axes.push_back(axis.size >= 0 ? std::to_string(axis.size) : name);
    }
    const std::string_view datatype = datatype_name(info.dtype);
    parts.push_back(formatted("<code>{}</code> {}{}", shown(info.name),
                              datatype.empty() ? dtype_name(info.dtype) : datatype,
                              info.shape ? " [" + join(axes) + "]" : ""));
  }
  return join(parts, "; ");
}

std::string nodes_cell(std::vector<std::string> nodes) {
  if (nodes.empty()) return R"(<span class="faint">no nodes</span>)";
  for (std::string& node : nodes) node = shown(node);
  return formatted("<details><summary>{}</summary>{}</details>", counted(nodes.size(), "node"),
                   join(nodes));
}

std::string backends_table(const Module& module) {
  const Counters counters = module.counters();
  std::string rows;
  for (const BackendState& state : module.backend_states()) {
    BackendCounters own;
    for (const BackendCounters& each : counters.backends) {
      if (each.id == state.id && each.version == state.version) own = each;
    }
    const char* const serving = state.isolated ? "serving, isolated" : "serving";
    rows +=
        table_row({shown(state.id), shown(state.version),
                   marked(state.serving, state.serving ? serving : "not serving"),
                   formatted("{:.3f} s", std::chrono::duration<double>(own.time).count()),
                   std::to_string(own.fallbacks), std::to_string(own.worker_restarts),
                   state.serving ? nodes_cell(state.nodes) : html_text(valid_utf8(state.reason))});
  }
  return table(
      {"Backend", "Version", "Status", "Time", "Fallbacks", "Restarts", "Nodes, or reason"}, rows);
}

std::string model_section(const ServedModel& model) {
  std::string page =
      formatted("<h3>{} {}</h3>\n<p class=\"faint\">{}</p>\n", shown(model.settings.name),
                marked(model.module.has_value(), model.module ? "ready" : "unavailable"),
                shown(model.settings.path.native()));
  if (!model.fault.empty()) {
    page += formatted(
        "<p>{}</p>\n",
        marked(false, (model.module ? "The last reload was refused: " : "") + model.fault));
  }
  if (!model.module) return page;
  const MethodMeta& meta = model.batcher->method().meta();
  page += formatted("<p>Takes {}</p>\n<p>Gives {}</p>\n", tensors_text(meta.inputs()),
                    tensors_text(meta.outputs()));
  if (const std::optional<Batching> batching = model.batcher->settings()) {
    page += formatted("<p>Batches up to {} rows, waiting {} µs at most</p>\n", batching->max_size,
                      batching->max_wait_us);
  } else if (model.settings.batching) {
    page += formatted("<p>{}</p>\n", marked(false, "Batching is off: " + model.batcher->why_off()));
  }
  std::vector<std::string> counts;
  for (size_t i = 0; i < kOutcomes.size(); ++i) {
    const uint64_t count = model.metrics->requests[i];
    if (count > 0) counts.push_back(formatted("{} {}", count, kOutcomes[i]));
  }
  page += formatted("<p>Requests: {}</p>\n", counts.empty() ? "none yet" : join(counts));
  return page + backends_table(*model.module);
}

std::string reload_section(const std::optional<ReloadRecord>& record) {
  if (!record) return "<p>None yet. SIGHUP rereads the config, the plugins and the models.</p>\n";
  std::string rows;
  for (const ReloadRecord::Line& line : record->lines) {
    rows += table_row({line.model.empty() ? "(the config)" : shown(line.model),
                       marked(line.outcome != "refused", line.outcome),
                       html_text(valid_utf8(line.detail))});
  }
  return formatted("<p>{}</p>\n{}", time_text(record->time),
                   table({"Model", "Outcome", "Details"}, rows));
}

std::string plugins_section(const std::vector<BackendInfo>& plugins) {
  std::string rows;
  for (const BackendInfo& plugin : plugins) {
    const bool is_available = plugin.status == BackendStatus::Available;
    rows += table_row({shown(plugin.id), shown(plugin.version),
                       marked(is_available, status_name(plugin.status)),
                       html_text(valid_utf8(is_available ? plugin.device : plugin.reason))});
  }
  return table({"Backend", "Version", "Status", "Device, or reason"}, rows);
}

}  // namespace

std::string status_page(const RepositoryView& view, bool is_ready) {
  std::string models;
  for (const auto& [name, model] : view.models) models += model_section(*model);
  return formatted(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tenon</title>
<style>{}</style>
<h1>Tenon {}</h1>
<p class="faint">Version {} · <a href="metrics">metrics</a></p>
<h2>Models</h2>
{}<h2>Last reload</h2>
{}<h2>Plugins, at the last scan</h2>
{}</html>
)",
                   kStatusStyle, marked(is_ready, is_ready ? "ready" : "not ready"), version(),
                   models, reload_section(view.last_reload), plugins_section(view.plugins));
}

}  // namespace tenon::server
