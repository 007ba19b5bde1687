// tenon select
#include <boost/json/object.hpp>

#include "base/error.hpp"
#include "model_job.hpp"
#include "runtime/inspection.hpp"
#include "terminal.hpp"

namespace tenon::cli {
namespace {

int select_program(const Arguments& arguments) {
  const Host host = open_terminal_host(arguments);
  const std::vector<std::string>& files = arguments.all("FILE");
  const Selection selection = select(host, {files.begin(), files.end()});
  boost::json::array passed_over;
  for (const auto& [file, reason] : selection.passed_over) {
    passed_over.push_back({{"file", file.native()}, {"reason", reason}});
    if (!arguments.json())
      log_of(host).notice(formatted("passed over {}: {}", printable(file.native()), reason));
  }
  if (arguments.json()) {
    boost::json::object result = {{"selected", nullptr}, {"passed_over", passed_over}};
    if (selection.selected) result["selected"] = selection.selected->native();
    print_result_json(result);
  } else if (selection.selected) {
    print_line(printable(selection.selected->native()));
  }
  if (!selection.selected) raise(ErrorCode::Unsupported, "none of these programs can run here");
  return kDone;
}

const Registration kSelectCommand([] {
  return Command{.name = "select",
                 .summary = "Print the first program that can run here",
                 .examples = {"tenon select npu.tenon gpu.tenon cpu.tenon"},
                 .parameters = {{"FILE", "Programs, the most wanted first", Arity::Many}},
                 .run = select_program};
});

}  // namespace
}  // namespace tenon::cli
