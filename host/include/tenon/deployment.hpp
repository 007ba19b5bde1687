// What the config file says about serving: `server`, and the models that have a `path`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <tenon/export.hpp>
#include <vector>

namespace tenon {

class Host;

struct Batching {
  /// Along the first axis.
  int64_t max_size = 8;
  int64_t max_wait_us = 1000;

  bool operator==(const Batching&) const = default;
};

/// A section of `models`. Paths are absolute, or empty.
struct ModelSettings {
  std::string name;
  std::filesystem::path path = {};
  std::filesystem::path canary = {};
  int64_t canary_timeout_ms = 20'000;
  std::optional<Batching> batching = {};
};

/// docs/serving.md describes each.
struct TENON_API ServerSettings {
  std::string host = "127.0.0.1";
  uint16_t port = 8000;
  bool json_log = false;
  bool log_requests = false;
  int64_t max_body_mb = 64;
  int64_t max_buffered_mb = 1024;
  int64_t max_json_depth = 32;
  int64_t max_connections = 1024;
  int64_t max_queue = 128;
  int64_t max_runs = 0;
  int64_t idle_timeout_ms = 30'000;
  int64_t read_timeout_ms = 10'000;
  int64_t request_timeout_ms = 60'000;
  int64_t drain_delay_ms = 250;
  int64_t drain_timeout_ms = 90'000;

  /// Takes "HOST:PORT" or "[::1]:PORT". An empty host is loopback. False if it is neither.
  bool set_address(std::string_view text);
};

struct Deployment {
  ServerSettings server;
  /// Every section, with or without a `path`, in the file's order.
  std::vector<ModelSettings> models;
};

/// As of the host's last scan.
TENON_API Deployment deployment_of(const Host& host);

}  // namespace tenon
