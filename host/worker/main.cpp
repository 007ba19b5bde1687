// tenon-worker: where a plugin's code runs when it must not be able to take the host down.
#include <cstdio>
#include <cstdlib>

#include "base/error.hpp"
#include "platform/process.hpp"
#include "worker.hpp"

int main(int argc, char** argv) {
  using namespace tenon;
  int status = 0;
  try {
    const Channel host = become_supervised().get();
    if (argc < 3 || std::string_view(argv[1]) != TENON_VERSION) {
      raise(ErrorCode::Failed, "this worker belongs to Tenon {}, and its host does not",
            TENON_VERSION);
    }
    // A third argument, the backend's id, is only there for `ps` to show.
    (std::string_view(argv[2]) == "probe" ? run_probe : run_server)(host);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "tenon-worker: %s\n", failure.what());
    status = 2;
  }
  // A plugin's static destructors get no chance to hang.
  std::fflush(nullptr);
  std::_Exit(status);
}
