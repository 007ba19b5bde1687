// tenon explain
#include "tools/explain.hpp"

#include "base/text.hpp"
#include "model_job.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

void add_place(boost::json::object& entry, const Explanation& told, const Explanation::Part* part) {
  for (const char* key : {"backend", "region", "pattern"}) entry[key] = nullptr;
  if (part == nullptr) return;
  entry["backend"] = told.backend_of(*part);
  entry["region"] = told.steps[part->step].region;
  entry["pattern"] = told.steps[part->step].pattern;
}

boost::json::object explained_node_json(const Explanation& told,
                                        const Explanation::ModelNode& node) {
  boost::json::object entry = {{"name", node.name}, {"op", node.op}};
  add_place(entry, told, Explanation::main_part(node));
  if (node.parts.size() == 1 && node.parts[0].op != node.op) entry["runs_as"] = node.parts[0].op;
  if (node.parts.size() > 1) {
    boost::json::array& parts = entry["parts"].emplace_array();
    for (const Explanation::Part& part : node.parts) {
      boost::json::object listed = {{"op", part.op}};
      add_place(listed, told, &part);
      parts.push_back(std::move(listed));
    }
  }
  boost::json::object& declined = entry["declined"].emplace_object();
  for (const auto& [id, reason] : node.declined) declined[id] = reason;
  return entry;
}

boost::json::object explanation_json(const Explanation& told) {
  boost::json::array backends;
  for (const Explanation::Share& share : told.backends) {
    backends.push_back({{"id", share.id},
                        {"version", share.version},
                        {"nodes", share.nodes},
                        {"regions", share.regions}});
  }
  boost::json::object absent;
  for (const auto& [id, reason] : told.absent) absent[id] = reason;
  boost::json::array regions;
  for (const Explanation::RegionSteps& region : told.regions) {
    regions.push_back(
        {{"backend", region.backend}, {"matches", region.end_step - region.first_step}});
  }
  boost::json::array nodes;
  for (const Explanation::ModelNode& node : told.nodes) {
    nodes.push_back(explained_node_json(told, node));
  }
  return {{"backends", backends}, {"absent", absent}, {"regions", regions}, {"nodes", nodes}};
}

void print_shares(const Explanation& told) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(told.backends.size());
  for (const Explanation::Share& share : told.backends) {
    rows.push_back({coloured(Colour::Green, share.id) + ' ' + printable(share.version),
                    counted(share.nodes, "node"), counted(share.regions, "region"),
                    share.operators});
  }
  print_columns(rows, "  ");
  for (const auto& [id, reason] : told.absent) {
    print_line(
        formatted("  {} is not serving: {}", coloured(Colour::Yellow, printable(id)), reason));
  }
}

void print_left(const Explanation& told) {
  std::string_view heading;
  for (const Explanation::Left& left : told.left) {
    if (std::exchange(heading, left.backend) != left.backend) {
      print_line('\n' + coloured(Colour::Bold, "Left by " + left.backend));
    }
    print_line("  " + coloured(Colour::Yellow, left.reason));
    for (const size_t index : left.nodes) {
      const Explanation::ModelNode& node = told.nodes[index];
      const Explanation::Part* part = Explanation::main_part(node);
      print_line(formatted("    {} ({}){}", printable(node.name), printable(node.op),
                           part == nullptr ? "" : " runs on " + told.backend_of(*part)));
    }
  }
}

void print_regions(const Explanation& told) {
  for (size_t i = 0; i < told.regions.size(); ++i) {
    const Explanation::RegionSteps& region = told.regions[i];
    print_line('\n' + coloured(Colour::Bold, formatted("Region {} on {}", i, region.backend)));
    std::vector<std::vector<std::string>> rows;
    for (size_t index = region.first_step; index < region.end_step; ++index) {
      const Explanation::Step& step = told.steps[index];
      rows.push_back({printable(join(step.ops, " + ")),
                      coloured(Colour::Faint, printable(step.pattern)),
                      printable(told.names_of(step))});
    }
    print_columns(rows, "  ");
  }
}

int explain_model(const Arguments& arguments) {
  const ModelJob job(arguments);
  const std::vector<Tensor> inputs = job.inputs(true);
  const Explanation told = explain(job.load_for_inspection(), inputs).get();
  if (arguments.has("--html")) {
    const OutputFile page = {arguments.one("--html"), explanation_page(told, job.name())};
    write_output_files({&page, 1});
  }
  if (arguments.json()) {
    print_result_json(explanation_json(told));
    return kDone;
  }
  print_line(coloured(Colour::Bold, printable(job.name())) + ": " + told.headline());
  print_shares(told);
  print_left(told);
  if (!arguments.has("--brief")) print_regions(told);
  return kDone;
}

const Registration kExplainCommand([] {
  return Command{
      .name = "explain",
      .summary = "Show where each node runs, and why",
      .examples = {"tenon explain model.onnx --config deploy.json",
                   "tenon explain model.onnx --shape ids=1x128 --html model.html"},
      .parameters = model_job_parameters(
          {{"--html", "Also draw the regions on a self-contained page", Arity::One, "FILE"},
           {"--brief", "Leave out the list of each region's nodes", Arity::Switch}}),
      .takes_model = true,
      .run = explain_model};
});

}  // namespace
}  // namespace tenon::cli
