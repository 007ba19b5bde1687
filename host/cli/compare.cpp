// tenon compare
#include "tools/compare.hpp"

#include "base/text.hpp"
#include "model_job.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

boost::json::object comparison_json(const Comparison& found) {
  boost::json::array divergences;
  for (const Divergence& each : found.divergences) {
    divergences.push_back({{"node", each.nodes[0]},
                           {"backend", each.backend},
                           {"nodes", boost::json::array(each.nodes.begin(), each.nodes.end())},
                           {"pattern", each.pattern},
                           {"alone", each.alone},
                           {"detail", each.detail}});
  }
  return {{"first_divergence", divergences.empty() ? boost::json::value() : divergences[0]},
          {"divergences", divergences},
          {"regions", found.regions},
          {"matches", found.matches},
          {"unchecked", boost::json::array(found.unchecked.begin(), found.unchecked.end())}};
}

void print_comparison(const Comparison& found) {
  const std::string extent =
      formatted("{} {} in {}", found.matches, found.matches == 1 ? "match" : "matches",
                counted(found.regions, "region"));
  if (found.regions == 0) {
    print_line("nothing to compare: no other backend than portable runs any node");
  } else if (found.divergences.empty()) {
    print_line(coloured(Colour::Green, "no divergence from portable") + ": compared " + extent);
  } else {
    const Divergence& first = found.divergences[0];
    print_line(formatted("{} node {} on {}", coloured(Colour::Red, "first divergence:"),
                         in_quotes(first.nodes[0]), first.backend));
    print_line(formatted("  {} takes {}", printable(first.pattern), printable(join(first.nodes))));
    print_line("  " + first.detail);
    if (!first.alone) print_line("  it is right when it runs alone, and wrong within its region");
    print_line(formatted("{} among {}", counted(found.divergences.size(), "divergence"), extent));
  }
  if (found.unchecked.empty()) return;
  print_line("not compared, since portable cannot run them: " + printable(join(found.unchecked)));
}

int compare_model(const Arguments& arguments) {
  const ModelJob job(arguments);
  const std::vector<Tensor> inputs = job.inputs(true);
  Progress progress;
  size_t done = 0;
  const auto on_match = [&](std::string_view node) { progress.show(++done, 0, node); };
  const Comparison found = compare(job.host(), job.load_for_inspection(), inputs, on_match).get();
  if (arguments.json()) {
    print_result_json(comparison_json(found));
  } else {
    print_comparison(found);
  }
  return found.divergences.empty() ? kDone : kJobFailed;
}

const Registration kCompareCommand([] {
  return Command{.name = "compare",
                 .summary = "Find the first node where a backend departs from portable",
                 .examples = {"tenon compare model.onnx --use acme --input x=x.npy"},
                 .parameters = model_job_parameters({}),
                 .takes_model = true,
                 .run = compare_model};
});

}  // namespace
}  // namespace tenon::cli
