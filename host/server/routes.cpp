#include "server/routes.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "server/json_events.hpp"
#include "server/protocol.hpp"
#include "server/reports.hpp"
#include "server/text.hpp"

namespace tenon::server {
namespace {

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    auto letter = static_cast<uint8_t>(text[i]);
    if (letter == '%' && i + 2 < text.size()) {
      const char* const digits = &text[i + 1];
      uint8_t code = 0;
      if (std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2) {
        letter = code;
        i += 2;
      }
    }
    decoded += static_cast<char>(letter);
  }
  return decoded;
}

void require_method(const HttpRequest& request, std::string_view method) {
  if (request.method == method) return;
  throw HttpError(405,
                  formatted("this path takes {}, not {}", method, quoted_start(request.method)));
}

HttpResponse error_response(const HttpError& error) {
  HttpResponse response{error.status, formatted(R"({{"error":{}}})", json_string(error.what()))};
  if (error.status == 429 || error.status == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

// A model that fails only at some shapes or values was given the wrong ones.
int status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
    case ErrorCode::InvalidModel:
    case ErrorCode::Unsupported:
      return 400;
    case ErrorCode::Cancelled:
      return kClientLeft;
    case ErrorCode::TimedOut:
      return 504;
    default:
      return 500;
  }
}

std::string repository_index(const RepositoryView& view, bool only_ready) {
  std::vector<std::string> rows;
  for (const auto& [name, model] : view.models) {
    if (only_ready && !model->module) continue;
    rows.push_back(formatted(R"({{"name":{},"version":"{}","state":"{}","reason":{}}})",
                             json_string(name), kModelVersion,
                             model->module ? "READY" : "UNAVAILABLE", json_string(model->fault)));
  }
  return '[' + join(rows, ",") + ']';
}

/// Finds the "ready" of a request for the index.
struct IndexRequest final : JsonEvents {
  void begin(bool /*is_object*/) override { ++depth; }
  void end(size_t /*count*/) override { --depth; }
  void key(std::string_view name) override { is_ready_key = depth == 1 && name == "ready"; }
  void scalar(const JsonScalar& value) override {
    only_ready |= is_ready_key && value.text == "true";
  }

  int depth = 0;
  bool is_ready_key = false;
  bool only_ready = false;
};

// The earlier of the request's and the server's.
std::optional<Clock::time_point> deadline_of(const InferRequest& request,
                                             const ServerSettings& settings) {
  constexpr int64_t kYearUs = int64_t{365} * 86'400'000'000;
  const int64_t own = request.timeout_us > 0 ? request.timeout_us : kYearUs;
  const int64_t most =
      settings.request_timeout_ms > 0 ? settings.request_timeout_ms * 1000 : kYearUs;
  if (std::min(own, most) == kYearUs) return {};
  return Clock::now() + std::chrono::microseconds(std::min(own, most));
}

}  // namespace

struct Routes::Route {
  std::string path;
  /// Set for a path under /v2/models/.
  std::optional<std::string> name = {};
  std::string version = std::string(kModelVersion);
  /// "/infer", "/ready", "/config", or empty for the metadata.
  std::string_view action = {};
  /// Null if there is no such model.
  ModelPtr model = {};
  std::string request_id = {};
};

// Clients leave the slashes in a model's name as they are, so the path is read from its end.
Routes::Route Routes::route_of(const HttpRequest& request) const {
  constexpr std::string_view kModels = "/v2/models/";
  constexpr std::string_view kVersions = "/versions/";
  Route route{request.target.substr(0, request.target.find('?'))};
  if (route.path.size() > 1 && route.path.ends_with('/')) route.path.pop_back();
  if (!route.path.starts_with(kModels)) return route;
  const auto view = repository_.view();
  std::string_view rest = std::string_view(route.path).substr(kModels.size());
  for (const std::string_view action : {"/infer", "/ready", "/config"}) {
    if (rest.ends_with(action)) route.action = action;
  }
  rest.remove_suffix(route.action.size());
  if (const size_t at = rest.rfind(kVersions); at != std::string_view::npos) {
    route.version = percent_decoded(rest.substr(at + kVersions.size()));
    rest = rest.substr(0, at);
  }
  route.name = percent_decoded(rest);
  if (const auto found = view->models.find(*route.name); found != view->models.end()) {
    route.model = found->second;
  }
  return route;
}

void Routes::drain(Clock::time_point last_start) {
  last_start_ = last_start;
  const auto view = repository_.view();
  for (const auto& [name, model] : view->models) model->scheduler->hurry();
}

bool Routes::is_ready(const RepositoryView& view) const {
  return !is_draining() && std::ranges::all_of(view.models, [](const auto& entry) {
    return entry.second->module || entry.second->is_optional;
  });
}

HttpResponse Routes::server_route(const HttpRequest& request, const std::string& path) {
  const auto view = repository_.view();
  const auto is_get_of = [&](std::string_view wanted) {
    if (path == wanted) require_method(request, "GET");
    return path == wanted;
  };
  if (is_get_of("/v2/health/live")) return {200, R"({"live":true})"};
  if (is_get_of("/v2/health/ready")) {
    const bool ready = is_ready(*view);
    return {ready ? 200 : 503, formatted(R"({{"live":true,"ready":{}}})", ready)};
  }
  if (is_get_of("/v2")) {
    return {200, formatted(R"({{"name":"tenon","version":"{}","extensions":)"
                           R"(["binary_tensor_data","model_configuration","model_repository"]}})",
                           version())};
  }
  if (is_get_of("/v2/models")) {
    std::vector<std::string> names;
    for (const auto& [name, model] : view->models) names.push_back(json_string(name));
    return {200, formatted(R"({{"models":[{}]}})", join(names, ","))};
  }
  if (is_get_of("/metrics")) {
    return {200, metrics_page(*view, strays_), "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (is_get_of("/")) {
    return {200,
            status_page(*view, is_ready(*view)),
            "text/html; charset=utf-8",
            {{"Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'"},
             {"Cache-Control", "no-store"}}};
  }
  if (path == "/v2/repository/index") {
    if (request.method != "GET") require_method(request, "POST");
    IndexRequest asked;
    if (!request.body.empty()) walk_json(request.body, view->settings.max_json_depth, asked);
    return {200, repository_index(*view, asked.only_ready)};
  }
  if (path.starts_with("/v2/repository/models/")) {
    throw HttpError(403, "no request loads or unloads a model: change the config, and send SIGHUP");
  }
  throw HttpError(404, "there is nothing at " + quoted_start(path));
}

HttpResponse Routes::infer(HttpRequest& request, Route& route) {
  const ServedModel& model = *route.model;
  const ServerSettings limits = settings();
  const MethodMeta& meta = model.batcher->method().meta();
  InferRequest asked = read_request(
      meta, std::exchange(request.body, {}), request.json_length,
      {static_cast<size_t>(limits.max_json_depth), static_cast<size_t>(limits.max_body_mb) << 20U});
  constexpr size_t kLongestLoggedId = 200;
  if (asked.id) route.request_id = asked.id->substr(0, kLongestLoggedId);
  Call call{std::move(asked.inputs), {.deadline = deadline_of(asked, limits)}};
  if (asked.outputs.size() < meta.outputs().size()) {
    for (const InferRequest::Output& output : asked.outputs)
      call.options.outputs.push_back(output.index);
    std::ranges::sort(call.options.outputs);
  }
  const Outputs outputs = model.scheduler->run(model.batcher, std::move(call), request.client_left);
  InferResponse written = write_response(*route.name, meta, asked, outputs.get());
  if (!written.json_length) return {200, std::move(written.body)};
  return {200,
          std::move(written.body),
          "application/octet-stream",
          {{kJsonLengthHeader, std::to_string(*written.json_length)}}};
}

HttpResponse Routes::dispatch(HttpRequest& request, Route& route) {
  if (!route.name) return server_route(request, route.path);
  if (!route.model) throw HttpError(404, "there is no model " + quoted_start(*route.name));
  if (route.version != kModelVersion) {
    throw HttpError(404, formatted("model {} has no version {}, only {}", in_quotes(*route.name),
                                   quoted_start(route.version), in_quotes(kModelVersion)));
  }
  require_method(request, route.action == "/infer" ? "POST" : "GET");
  const ServedModel& model = *route.model;
  if (route.action == "/ready") {
    const bool ready = model.module && !is_draining();
    return {ready ? 200 : 503,
            formatted(R"({{"name":{},"ready":{}}})", json_string(*route.name), ready)};
  }
  if (!model.module) {
    throw HttpError(503,
                    formatted("model {} is unavailable: {}", in_quotes(*route.name), model.fault));
  }
  const MethodMeta& meta = model.batcher->method().meta();
  if (route.action.empty()) return {200, model_metadata(*route.name, meta)};
  if (route.action == "/config") {
    const Batching batching = model.batcher->settings().value_or(Batching{0, 0});
    return {200, model_config(*route.name, meta, batching.max_size, batching.max_wait_us)};
  }
  if (request.began >= last_start_.load()) throw HttpError(503, "the server is stopping");
  return infer(request, route);
}

void Routes::record(const HttpRequest& request, const Route& route, int status,
                    std::string_view error) {
  if (route.action != "/infer") return;
  const double seconds = std::chrono::duration<double>(Clock::now() - request.began).count();
  // A name that no model has is no label: clients could make any number of them.
  RequestMetrics& metrics = route.model ? *route.model->metrics : strays_;
  const size_t outcome =
      outcome_of(status == 503 && route.model && !route.model->module ? 500 : status);
  ++metrics.requests[outcome];
  metrics.seconds.observe(seconds);
  if (status != 500 && !settings().log_requests) return;
  log_.write(status == 500 ? LogLevel::Error : LogLevel::Notice,
             formatted("model {}: request {}: {} in {:.2f} ms{}{}", quoted_start(*route.name),
                       in_quotes(route.request_id), status, seconds * 1000,
                       error.empty() ? "" : ": ", error),
             {{"model", *route.name},
              {"id", route.request_id},
              {"status", static_cast<double>(status)},
              {"outcome", std::string(kOutcomes[outcome])},
              {"seconds", seconds}});
}

HttpResponse Routes::answer(HttpRequest& request) {
  Route route = route_of(request);
  std::optional<HttpError> error;
  try {
    HttpResponse response = dispatch(request, route);
    record(request, route, response.status, {});
    return response;
  } catch (const HttpError& thrown) {
    error = thrown;
  } catch (const std::exception&) {
    const Error cause = current_error();
    error.emplace(status_of(cause.code), cause.message);
  }
  record(request, route, error->status, error->what());
  HttpResponse response = error_response(*error);
  if (error->status == 405) {
    const bool takes_post = route.action == "/infer" || route.path == "/v2/repository/index";
    response.headers.emplace_back("Allow", takes_post ? "POST" : "GET, HEAD");
  }
  return response;
}

HttpResponse Routes::refuse(const HttpRequest& request, const HttpError& error) {
  if (request.target.empty()) ++strays_.requests[outcome_of(error.status)];
  record(request, route_of(request), error.status, error.what());
  return error_response(error);
}

}  // namespace tenon::server
