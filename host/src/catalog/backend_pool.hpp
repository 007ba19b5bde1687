// The last step of admission: loading and opening, once for all the methods that can share.
#pragma once

#include <map>

#include "bridge/backend.hpp"
#include "catalog/admission.hpp"

namespace tenon {

struct OpenBackend {
  std::shared_ptr<Backend> backend;
  std::string build_id;
};

/// Does not keep a backend open. Thread-safe.
class BackendPool {
 public:
  explicit BackendPool(std::shared_ptr<Services> services) : services_(std::move(services)) {}

  /// One that is open already in just this way. It needs no admission, whatever has since become of
  /// its files.
  std::optional<OpenBackend> find(const Applicant& applicant);
  /// For an applicant that passed. After a failure its verdict says why.
  std::optional<OpenBackend> open(Applicant& applicant);
  /// Turns a pass into a refusal if this process, unlike a probe's, cannot take the plugin.
  void review(Applicant& applicant);

 private:
  struct Entry {
    std::weak_ptr<Backend> backend;
    std::string build_id;
  };

  Result<std::shared_ptr<Backend>> load_and_open(Applicant& applicant);

  std::shared_ptr<Services> services_;
  /// Held while one opens, so that a device is not opened twice.
  std::recursive_mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tenon
