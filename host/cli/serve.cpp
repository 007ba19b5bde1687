// `tenon serve`.
#include "command.hpp"
#include "server/server.hpp"

namespace tenon::cli {
namespace {

int serve_models(const Arguments& arguments) {
  return server::serve({arguments.host_options(), arguments.one("--listen"), arguments.json()});
}

const Registration serve_registration([] {
  return Command{
      .name = "serve",
      .summary = "Serve the config's models over HTTP; SIGHUP reloads them",
      .examples = {"tenon serve --config deploy.json",
                   "tenon serve --config deploy.json --listen 0.0.0.0:8080 --json"},
      .parameters = {{"--listen",
                      "Where to listen (default: 127.0.0.1:8000); port 0 picks a free one",
                      Arity::One, "HOST:PORT"}},
      .run = serve_models,
  };
});

}  // namespace
}  // namespace tenon::cli
