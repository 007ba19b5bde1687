// Draws an explanation: a row for each match, a box for each region, and arcs for the data.
#include <algorithm>
#include <cmath>

#include "base/html.hpp"
#include "base/text.hpp"
#include "tools/explain.hpp"

namespace tenon {
namespace {

// In pixels. Rows have fixed heights, so that the arcs can be drawn with no script.
constexpr size_t kRowHeight = 26;
constexpr size_t kRegionGap = 10;
constexpr size_t kGutter = 120;

constexpr std::string_view kPageStyle = R"(
:root { color-scheme: light dark; --ink: #1d2430; --faint: #5d6878; --paper: #fff; --light: 36%; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e7ee; --faint: #9aa5b5; --paper: #15181e; --light: 66%; }
}
* { box-sizing: border-box; }
body { font: 14px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1180px; margin: 0 auto; padding: 24px; }
h1 { font-size: 22px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 28px 0 8px; }
p { margin: 4px 0; overflow-wrap: anywhere; }
[class*=backend] { --tone: hsl(var(--hue) 60% var(--light)); --wash: hsl(var(--hue) 60% 50% / .1); }
.faint, th { color: var(--faint); }
.id { color: var(--tone); font-weight: 600; }
.bar { display: flex; gap: 2px; height: 14px; margin: 16px 0 8px; }
.bar div { background: var(--tone); min-width: 3px; border-radius: 3px; }
table { border-collapse: collapse; }
th, td { text-align: left; vertical-align: top; padding: 3px 20px 3px 0; white-space: nowrap; }
th { font-weight: 400; }
td:last-child { white-space: normal; }
details { margin: 4px 0; overflow-wrap: anywhere; }
summary { cursor: pointer; }
a { color: inherit; }
.flow { position: relative; min-width: 760px; }
.flow svg { position: absolute; top: 0; left: 0; overflow: visible; }
.flow path { fill: none; stroke: var(--faint); opacity: .55; }
.flow path.crossing { stroke: var(--ink); stroke-width: 1.5; opacity: .9; }
.flow circle { fill: var(--tone); }
.region { background: var(--wash); box-shadow: inset 4px 0 var(--tone); border-radius: 6px;
  content-visibility: auto; }
.row { display: grid; grid-template-columns: 2fr 4fr 2fr 2fr; gap: 14px; padding: 0 12px 0 16px; }
.row.wide { display: block; }
.row.why { padding-left: 36px; font-size: 13px; }
.row.wide, .row > span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.row:hover, .row:target { background: var(--wash); }
)";

std::string name_html(std::string_view name) { return html_text(printable(name)); }

class PageWriter {
 public:
  explicit PageWriter(const Explanation& explanation) : told_(explanation) {}

  std::string write(std::string_view title) && {
    write_head(name_html(title));
    write_summary();
    write_reasons();
    write_flow();
    write_folded();
    return std::move(page_) + "</body>\n</html>\n";
  }

 private:
  std::string colour_class(std::string_view id) const {
    const auto found = std::ranges::find(told_.backends, id, &Explanation::Share::id);
    return formatted("backend{}", found - told_.backends.begin());
  }

  std::string id_html(std::string_view id) const {
    return formatted(R"(<span class="id {}">{}</span>)", colour_class(id), name_html(id));
  }

  void write_head(const std::string& title) {
    page_ += formatted(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}: where the nodes run</title>
<style>{1}.row {{ height: {2}px; line-height: {2}px; }}
.region {{ margin: 0 0 {3}px {4}px; }}
)",
                       title, kPageStyle, kRowHeight, kRegionGap, kGutter);
    constexpr size_t kHues[] = {215, 150, 32, 285, 185, 335, 85};
    for (size_t i = 0; i < told_.backends.size(); ++i) {
      const size_t hue = kHues[i % std::size(kHues)] + (17 * (i / std::size(kHues)));
      page_ += formatted(".backend{} {{ --hue: {}; }}\n", i, hue);
    }
    page_ += formatted("</style>\n</head>\n<body>\n<h1>{}</h1>\n<p class=\"faint\">{}</p>\n", title,
                       told_.headline());
  }

  void write_summary() {
    page_ += R"(<div class="bar">)";
    for (const Explanation::Share& share : told_.backends) {
      if (share.nodes == 0) continue;
      page_ += formatted(R"(<div class="{}" style="flex: {}" title="{}"></div>)",
                         colour_class(share.id), share.nodes, name_html(share.id));
    }
    page_ += "</div>\n<table>\n<tr><th>Backend<th>Nodes<th>Regions<th>Operators\n";
    for (const Explanation::Share& share : told_.backends) {
      page_ += formatted("<tr><td>{} {}<td>{}<td>{}<td>{}\n", id_html(share.id),
                         name_html(share.version), share.nodes, share.regions,
                         html_text(share.operators));
    }
    page_ += "</table>\n";
    for (const auto& [id, reason] : told_.absent) {
      page_ += formatted("<p><b>{}</b> is not serving: {}</p>\n", name_html(id), html_text(reason));
    }
  }

  void write_reasons() {
    std::string_view heading;
    for (const Explanation::Left& left : told_.left) {
      if (std::exchange(heading, left.backend) != left.backend) {
        page_ += formatted("<h2>Left by {}</h2>\n", id_html(left.backend));
      }
      page_ += formatted(R"(<details><summary>{} <span class="faint">({})</span></summary><ul>)",
                         html_text(left.reason), counted(left.nodes.size(), "node"));
      for (const size_t index : left.nodes) {
        const Explanation::ModelNode& node = told_.nodes[index];
        const Explanation::Part* part = Explanation::main_part(node);
        if (part == nullptr) continue;
        page_ +=
            formatted("<li><a href=\"#step{}\">{}</a> ({}) runs on {}\n", part->step,
                      name_html(node.name), name_html(node.op), id_html(told_.backend_of(*part)));
      }
      page_ += "</ul></details>\n";
    }
  }

  void write_flow() {
    page_ += "<h2>Regions, in the order that they run</h2>\n<div class=\"flow\">\n";
    for (size_t i = 0; i < told_.regions.size(); ++i) {
      const Explanation::RegionSteps& region = told_.regions[i];
      const size_t top = height_;
      std::string rows = row("wide", formatted("Region {} on {}", i, id_html(region.backend)));
      for (size_t step = region.first_step; step < region.end_step; ++step) rows += step_rows(step);
      page_ += formatted("<section class=\"region {}\" style=\"height: {}px\">\n{}</section>\n",
                         colour_class(region.backend), height_ - top, rows);
      height_ += kRegionGap;
    }
    write_arcs();
    page_ += "</div>\n";
  }

  std::string row(std::string_view kind, const std::string& content, std::string_view more = {}) {
    height_ += kRowHeight;
    return formatted("<div class=\"row {}\"{}>{}</div>\n", kind, more, content);
  }

  std::string step_rows(size_t index) {
    const Explanation::Step& step = told_.steps[index];
    centres_.push_back(height_ + (kRowHeight / 2));
    std::vector<std::pair<std::string, std::string>> reasons;
    for (const size_t node : step.nodes) {
      for (const auto& declined : told_.nodes[node].declined) {
        if (declined.first == told_.regions[step.region].backend) continue;
        if (std::ranges::count(reasons, declined) == 0) reasons.push_back(declined);
      }
    }
    const auto cell = [](std::string_view text, std::string_view kind) {
      return formatted(R"(<span class="{0}" title="{1}">{1}</span>)", kind, name_html(text));
    };
    std::string rows =
        row("step",
            cell(join(step.ops, " + "), "ops") + cell(told_.names_of(step), "names") +
                cell(step.pattern, "faint") + cell(step.result, "faint"),
            formatted(R"( id="step{}")", index));
    for (const auto& [id, reason] : reasons) {
      rows += row("wide why faint", formatted("left by {}: {}", id_html(id), html_text(reason)),
                  formatted(R"( title="{}")", html_text(reason)));
    }
    return rows;
  }

  void write_arcs() {
    constexpr size_t kDotAt = kGutter - 10;
    page_ += formatted("<svg width=\"{}\" height=\"{}\" aria-hidden=\"true\">\n", kGutter, height_);
    for (size_t i = 0; i < told_.steps.size(); ++i) {
      for (const size_t source : told_.steps[i].sources) {
        // Longer arcs swing wider, and never leave the gutter.
        const auto rows = static_cast<double>(centres_[i] - centres_[source]) / kRowHeight;
        const auto bend = std::lround(kDotAt - (1.3 * kDotAt * rows / (rows + 12)));
        const bool crosses = told_.steps[source].region != told_.steps[i].region;
        page_ += formatted("<path{0} d=\"M{1} {2}C{3} {2} {3} {4} {1} {4}\"/>\n",
                           crosses ? R"( class="crossing")" : "", kDotAt, centres_[source], bend,
                           centres_[i]);
      }
    }
    for (size_t i = 0; i < told_.steps.size(); ++i) {
      page_ += formatted("<circle class=\"{}\" cx=\"{}\" cy=\"{}\" r=\"4\"/>\n",
                         colour_class(told_.regions[told_.steps[i].region].backend), kDotAt,
                         centres_[i]);
    }
    page_ += "</svg>\n";
  }

  void write_folded() {
    if (told_.folded == 0) return;
    page_ += formatted("<details><summary>{} folded away</summary><ul>\n",
                       counted(told_.folded, "node"));
    for (const Explanation::ModelNode& node : told_.nodes) {
      if (!node.parts.empty()) continue;
      page_ += formatted("<li>{} ({})\n", name_html(node.name), name_html(node.op));
    }
    page_ += "</ul></details>\n";
  }

  const Explanation& told_;
  std::string page_;
  size_t height_ = 0;
  // By step: how far down its row's middle is.
  std::vector<size_t> centres_;
};

}  // namespace

std::string explanation_page(const Explanation& explanation, std::string_view title) {
  return valid_utf8(PageWriter(explanation).write(title));
}

}  // namespace tenon
