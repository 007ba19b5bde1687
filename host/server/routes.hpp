// What each path answers. None loads a file or a plugin.
#pragma once

#include "server/repository.hpp"

namespace tenon::server {

class Routes final : public HttpService {
 public:
  Routes(const Repository& repository, const Log& log) : repository_(repository), log_(log) {}

  /// Fails readiness from now on, and refuses the inference requests that begin after `last_start`.
  void drain(Clock::time_point last_start);

  ServerSettings settings() const override { return repository_.settings(); }
  HttpResponse answer(HttpRequest& request) override;
  HttpResponse refuse(const HttpRequest& request, const HttpError& error) override;
  bool is_draining() const override { return last_start_.load() != Clock::time_point::max(); }

 private:
  struct Route;

  Route route_of(const HttpRequest& request) const;
  HttpResponse dispatch(HttpRequest& request, Route& route);
  HttpResponse server_route(const HttpRequest& request, const std::string& path);
  HttpResponse infer(HttpRequest& request, Route& route);
  void record(const HttpRequest& request, const Route& route, int status, std::string_view error);
  bool is_ready(const RepositoryView& view) const;

  const Repository& repository_;
  const Log& log_;
  RequestMetrics strays_;
  std::atomic<Clock::time_point> last_start_ = Clock::time_point::max();
};

}  // namespace tenon::server
