#include "config/deployment_reader.hpp"

#include <charconv>

#include "base/text.hpp"

namespace tenon {
namespace {

constexpr int64_t kDayMs = 86'400'000;

constexpr ServerLimit kServerLimits[] = {
    {"max_body_mb", &ServerSettings::max_body_mb, 1, 65'536},
    {"max_buffered_mb", &ServerSettings::max_buffered_mb, 1, 1'048'576},
    {"max_json_depth", &ServerSettings::max_json_depth, 4, 256},
    {"max_connections", &ServerSettings::max_connections, 1, 65'536},
    {"max_queue", &ServerSettings::max_queue, 0, 65'536},
    {"max_runs", &ServerSettings::max_runs, 0, 4096},
    {"idle_timeout_ms", &ServerSettings::idle_timeout_ms, 1, kDayMs},
    {"read_timeout_ms", &ServerSettings::read_timeout_ms, 1, kDayMs},
    {"request_timeout_ms", &ServerSettings::request_timeout_ms, 0, kDayMs},
    {"drain_delay_ms", &ServerSettings::drain_delay_ms, 0, kDayMs},
    {"drain_timeout_ms", &ServerSettings::drain_timeout_ms, 1, kDayMs},
};

}  // namespace

std::span<const ServerLimit> server_limits() { return kServerLimits; }

bool ServerSettings::set_address(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return false;
  const std::string digits(text.substr(colon + 1));
  uint16_t number = 0;
  const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (fault != std::errc() || end != digits.data() + digits.size()) return false;
  std::string_view name = text.substr(0, colon);
  if (name.starts_with('[') && name.ends_with(']')) {
    name = name.substr(1, name.size() - 2);
  } else if (name.find(':') != std::string_view::npos) {
    return false;
  }
  host = name.empty() ? ServerSettings().host : std::string(name);
  port = number;
  return true;
}

ServerSettings read_server_settings(JsonFields& top_level, FaultList& faults) {
  ServerSettings settings;
  const JsonNode* section = top_level.find("server");
  if (section == nullptr) return settings;
  JsonFields fields(*section, "\"server\"", faults);
  if (const auto address = fields.text("listen"); address && !settings.set_address(*address)) {
    faults.add(fields.find("listen")->at,
               formatted(R"("listen" must be HOST:PORT, such as "127.0.0.1:8000", not {})",
                         in_quotes(*address)));
  }
  settings.json_log = fields.choice("log_format", {"text", "json"}).value_or(0) == 1;
  settings.log_requests = fields.boolean("log_requests").value_or(false);
  for (const auto& [key, member, least, most] : kServerLimits) {
    settings.*member = fields.integer(key, least, most).value_or(settings.*member);
  }
  fields.refuse_unknown();
  return settings;
}

ModelSettings read_model_settings(JsonFields& model, const std::filesystem::path& base,
                                  FaultList& faults) {
  ModelSettings settings{model.object().key};
  settings.path = model.path("path", base).value_or("");
  settings.canary = model.path("canary", base).value_or("");
  settings.canary_timeout_ms =
      model.integer("canary_timeout_ms", 1, kDayMs).value_or(settings.canary_timeout_ms);
  if (const JsonNode* section = model.find("batching")) {
    JsonFields fields(*section, "\"batching\"", faults);
    Batching& batching = settings.batching.emplace();
    batching.max_size = fields.integer("max_size", 1, 65'536).value_or(batching.max_size);
    batching.max_wait_us =
        fields.integer("max_wait_us", 0, 60'000'000).value_or(batching.max_wait_us);
    fields.refuse_unknown();
  }
  return settings;
}

}  // namespace tenon
