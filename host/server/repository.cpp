#include "server/repository.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tenon::server {
namespace {

bool is_served(const ModelSettings& model) { return !model.path.empty(); }

// Packs the weights and places the nodes before the first request. The sizes are a guess, so a
// failure means nothing.
void warm_up(const Method& method) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : method.meta().inputs()) {
    if (!input.shape) return;
    Shape& shape = shapes.emplace_back();
    for (const Dimension& axis : *input.shape) shape.push_back(axis.size < 0 ? 1 : axis.size);
  }
  static_cast<void>(method.prepare(shapes));
}

}  // namespace

bool ReloadRecord::is_whole() const {
  return std::ranges::count(lines, "refused", &Line::outcome) == 0;
}

Repository::Repository(Host host, Log& log)
    : host_(std::move(host)), log_(log), view_(std::make_shared<RepositoryView>()) {
  const Deployment deployment = deployment_of(host_);
  if (std::ranges::none_of(deployment.models, is_served)) {
    raise(
        ErrorCode::InvalidConfig,
        R"(there is nothing to serve: give --config a file with "models": {{"NAME": {{"path": "FILE"}}}})");
  }
  apply(deployment, true);
  const auto has_loaded = [](const auto& entry) { return entry.second->module.has_value(); };
  if (std::ranges::none_of(view_->models, has_loaded)) raise(ErrorCode::Failed, "no model loaded");
}

std::shared_ptr<const RepositoryView> Repository::view() const {
  const std::lock_guard lock(mutex_);
  return view_;
}

void Repository::update(const std::function<void(RepositoryView&)>& change) {
  const std::shared_ptr<const RepositoryView> before = view();  // let go of outside the lock
  const auto after = std::make_shared<RepositoryView>(*before);
  change(*after);
  const std::lock_guard lock(mutex_);
  view_ = after;
}

ReloadRecord::Line Repository::logged(ReloadRecord::Line line) const {
  const std::string subject = line.model.empty() ? "the config" : "model " + in_quotes(line.model);
  log_.write(
      line.outcome == "refused" ? LogLevel::Error : LogLevel::Notice,
      formatted("{} {}{}{}", subject, line.outcome, line.detail.empty() ? "" : ": ", line.detail),
      {{"model", line.model}, {"outcome", std::string(line.outcome)}});
  return line;
}

ReloadRecord::Line Repository::load(const ModelSettings& settings, bool is_start) {
  const std::shared_ptr<const RepositoryView> before = view();
  const auto known = before->models.find(settings.name);
  ServedModel model = known != before->models.end()
                          ? *known->second
                          : ServedModel{.settings = settings, .is_optional = !is_start};
  ReloadRecord::Line line{settings.name, "added", printable(settings.path.native())};
  const Status status = attempt([&] {
    if (model.module) {
      ReloadReport report = model.module->reload({.file = settings.path}).get();
      if (settings.batching != model.settings.batching)
        report.changes.emplace_back("other batching");
      line.outcome = report.changes.empty() ? "unchanged" : "changed";
      if (report.canary_cases > 0)
        report.notes.push_back(counted(report.canary_cases, "canary case") + " passed");
      report.changes.insert(report.changes.end(), report.notes.begin(), report.notes.end());
      line.detail = join(report.changes, "; ");
    } else {
      // At the start nothing is serving yet, so only recorded answers are worth a trial.
      const LoadSettings how{.name = settings.name,
                             .canary = !is_start || !settings.canary.empty()};
      model.module = Module::load(host_, settings.path, {}, how).get();
      if (!how.canary) warm_up(model.module->method().get());
    }
    model.settings = settings;
    model.batcher = std::make_shared<Batcher>(settings.name, model.module->method().get(),
                                              settings.batching, log_);
  });
  model.fault = status ? "" : status.error().message;
  if (!status) line = {settings.name, "refused", model.fault};
  const ServerSettings& server = before->settings;
  model.scheduler->set_limits(server.max_runs > 0 ? server.max_runs : host_.threads(),
                              server.max_queue);
  update([&](RepositoryView& view) {
    view.models[settings.name] = std::make_shared<const ServedModel>(std::move(model));
  });
  return line;
}

std::vector<ReloadRecord::Line> Repository::apply(const Deployment& deployment, bool is_start) {
  log_.set_json(deployment.server.json_log);
  const ServerSettings before = settings();
  if (!is_start &&
      (before.host != deployment.server.host || before.port != deployment.server.port)) {
    log_.write(LogLevel::Warning, R"(a new "listen" takes effect only at a restart)");
  }
  update([&](RepositoryView& view) { view.settings = deployment.server; });
  std::vector<ReloadRecord::Line> lines;
  for (const ModelSettings& model : deployment.models) {
    if (is_served(model)) lines.push_back(logged(load(model, is_start)));
  }
  std::vector<BackendInfo> plugins = host_.backends();
  const size_t kept = lines.size();
  update([&](RepositoryView& view) {
    view.plugins = std::move(plugins);
    std::erase_if(view.models, [&](const auto& entry) {
      if (std::ranges::count(lines, entry.first, &ReloadRecord::Line::model) > 0) return false;
      lines.push_back({entry.first, "removed"});
      return true;
    });
  });
  for (size_t i = kept; i < lines.size(); ++i) logged(lines[i]);
  return lines;
}

void Repository::reload() {
  ReloadRecord record;
  const Status status = attempt([&] {
    host_.rescan().get();
    record.lines = apply(deployment_of(host_), false);
  });
  if (!status) record.lines.push_back(logged({"", "refused", status.error().message}));
  const bool is_whole = record.is_whole();
  update([&](RepositoryView& view) {
    ++(is_whole ? view.whole_reloads : view.refused_reloads);
    view.last_reload = std::move(record);
  });
  log_.write(is_whole ? LogLevel::Notice : LogLevel::Warning,
             is_whole ? "reload done" : "reload done, and what was refused serves as before");
}

bool Repository::close(Clock::time_point deadline) const {
  return std::ranges::all_of(
      view()->models, [&](const auto& entry) { return entry.second->scheduler->close(deadline); });
}

}  // namespace tenon::server
