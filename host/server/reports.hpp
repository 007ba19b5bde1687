// What the server tells of itself.
#pragma once

#include "server/repository.hpp"

namespace tenon::server {

/// The body of /metrics. `strays` counts the requests that were for no served model.
std::string metrics_page(const RepositoryView& view, const RequestMetrics& strays);
/// The body of /: one page, with no script.
std::string status_page(const RepositoryView& view, bool is_ready);

}  // namespace tenon::server
