// The host's services behind the ABI's function pointers. None lets an exception out, and none may
// move while a plugin holds it.
#pragma once

#include <map>

#include "bridge/backend.hpp"
#include "services/services.hpp"

namespace tenon {

/// Collects what a plugin writes.
class TextSink {
 public:
  TextSink();
  TextSink(const TextSink&) = delete;
  TextSink& operator=(const TextSink&) = delete;
  ~TextSink() = default;

  const TenonSink* raw() const { return &raw_; }
  /// Throws if some of it found no memory.
  const std::string& text() const;
  /// The text as the message of a call that returned `code`.
  Error as_error(TenonCode code) const;

 private:
  TenonSink raw_;
  std::string text_;
  bool complete_ = true;
};

/// Writes the exception being handled to a plugin's sink, and returns its code.
TenonCode report_current_error(const TenonSink* sink) noexcept;

/// One backend's log and trace, under its id.
class BackendChannels {
 public:
  BackendChannels(std::string id, std::shared_ptr<Services> services);
  BackendChannels(const BackendChannels&) = delete;
  BackendChannels& operator=(const BackendChannels&) = delete;
  ~BackendChannels() = default;

  const std::string& id() const { return id_; }
  Services& services() const { return *services_; }
  const TenonLogger* logger() const { return &logger_; }
  const TenonTracer* tracer() const { return &tracer_; }

 private:
  std::string id_;
  std::shared_ptr<Services> services_;
  TenonLogger logger_;
  TenonTracer tracer_;
};

/// The constant store as one delegate sees it. It holds the entries that the delegate asked for.
class StoreSession {
 public:
  /// The request may offer saved entries, and is told of filled ones, during execute too.
  StoreSession(std::shared_ptr<ConstantStore> store, const InitRequest& request);
  StoreSession(const StoreSession&) = delete;
  StoreSession& operator=(const StoreSession&) = delete;
  ~StoreSession() = default;

  const TenonConstantStore* raw() const { return &raw_; }
  std::vector<StoredConstantPtr> entries() const;

 private:
  const void* get(const char* layout, std::span<const uint64_t> ids, size_t size, TenonFill fill,
                  void* user);

  std::shared_ptr<ConstantStore> store_;
  decltype(InitRequest::find_saved) find_saved_;
  decltype(InitRequest::on_filled) on_filled_;
  TenonConstantStore raw_;
  mutable std::mutex mutex_;
  std::map<Digest, StoredConstantPtr> entries_;
};

}  // namespace tenon
