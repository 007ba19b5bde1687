// `tenon serve`: the config's models, over the Open Inference Protocol.
#pragma once

#include <tenon/host.hpp>

namespace tenon::server {

struct ServeOptions {
  HostOptions host;
  /// "HOST:PORT". If empty, the config's.
  std::string listen = {};
  bool json_log = false;
};

/// Serves until SIGTERM or SIGINT, and returns the exit status. Throws if it cannot start. Call it
/// before any other thread is made: it takes over those signals and SIGHUP.
int serve(const ServeOptions& options);

}  // namespace tenon::server
