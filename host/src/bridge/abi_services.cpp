#include "bridge/abi_services.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tenon {
namespace {

ErrorCode host_code_of(TenonCode code) {
  switch (code) {
    case TENON_INVALID_ARGUMENT:
      return ErrorCode::InvalidArgument;
    case TENON_NOT_FOUND:
      return ErrorCode::NotFound;
    case TENON_UNSUPPORTED:
      return ErrorCode::Unsupported;
    case TENON_OUT_OF_MEMORY:
      return ErrorCode::OutOfMemory;
    case TENON_TIMED_OUT:
      return ErrorCode::TimedOut;
    case TENON_DEVICE_LOST:
      return ErrorCode::BackendLost;
    case TENON_STOPPED:
      return ErrorCode::Cancelled;
    default:
      return ErrorCode::Failed;
  }
}

// For services that cannot report a failure: losing a log line beats unwinding through C.
template <class Call>
void or_nothing(const Call& call) noexcept {
  try {
    call();
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace

TextSink::TextSink() : raw_{sizeof(TenonSink), this, nullptr} {
  raw_.write = [](void* self, const void* bytes, size_t size) {
    auto& sink = *static_cast<TextSink*>(self);
    try {
      if (size > 0) sink.text_.append(static_cast<const char*>(bytes), size);
    } catch (const std::exception&) {
      sink.complete_ = false;
    }
  };
}

const std::string& TextSink::text() const {
  if (!complete_) throw std::bad_alloc();
  return text_;
}

Error TextSink::as_error(TenonCode code) const {
  return {host_code_of(code),
          text_.empty() ? formatted("no reason given (code {})", code) : printable(text_)};
}

TenonCode report_current_error(const TenonSink* sink) noexcept {
  TenonCode code = TENON_OUT_OF_MEMORY;
  or_nothing([&] {
    const Error error = current_error();
    if (sink != nullptr) sink->write(sink->self, error.message.data(), error.message.size());
    code = TENON_FAILED;
    for (TenonCode known = TENON_INVALID_ARGUMENT; known <= TENON_DEVICE_LOST; ++known) {
      if (host_code_of(known) == error.code) code = known;
    }
  });
  return code;
}

BackendChannels::BackendChannels(std::string id, std::shared_ptr<Services> services)
    : id_(std::move(id)),
      services_(std::move(services)),
      logger_{sizeof(TenonLogger), this, nullptr},
      tracer_{sizeof(TenonTracer), this, nullptr, nullptr, nullptr} {
  logger_.log = [](void* self, TenonLogLevel level, const char* message) {
    const auto& me = *static_cast<const BackendChannels*>(self);
    or_nothing([&] {
      me.services_->log.log(
          static_cast<LogLevel>(std::clamp<TenonLogLevel>(level, TENON_LOG_DEBUG, TENON_LOG_ERROR)),
          formatted("{}: {}", me.id_, printable(message == nullptr ? "" : message)));
    });
  };
  tracer_.enabled = [](void* self) -> int32_t {
    return static_cast<const BackendChannels*>(self)->services_->tracer.enabled() ? 1 : 0;
  };
  tracer_.now = [](void*) { return now_ns(); };
  tracer_.event = [](void* self, const char* name, int64_t begin, int64_t end) {
    const auto& me = *static_cast<const BackendChannels*>(self);
    or_nothing(
        [&] { me.services_->tracer.record(name == nullptr ? "" : name, me.id_, begin, end); });
  };
}

StoreSession::StoreSession(std::shared_ptr<ConstantStore> store, const InitRequest& request)
    : store_(std::move(store)),
      find_saved_(request.find_saved),
      on_filled_(request.on_filled),
      raw_{sizeof(TenonConstantStore), this, nullptr} {
  raw_.get = [](void* self, const char* layout, const uint64_t* ids, size_t id_count, size_t size,
                TenonFill fill, void* user, const void** bytes,
                const TenonSink* error) -> TenonCode {
    try {
      *bytes = static_cast<StoreSession*>(self)->get(layout, {ids, id_count}, size, fill, user);
      return TENON_OK;
    } catch (const std::exception&) {
      return report_current_error(error);
    }
  };
}

const void* StoreSession::get(const char* layout, std::span<const uint64_t> ids, size_t size,
                              TenonFill fill, void* user) {
  if (layout == nullptr || fill == nullptr || std::ranges::find(ids, 0) != ids.end()) {
    raise(ErrorCode::InvalidArgument,
          "the constant store needs a layout, a fill function and ids of constants");
  }
  const Digest key = Hasher().add(std::string_view(layout)).add_all(ids).add(size).digest();
  const auto make = [&]() -> Result<SharedBytes> {
    if (find_saved_) {
      std::optional<SharedBytes> saved = find_saved_(key);
      if (saved && saved->size() == size) return std::move(*saved);
    }
    const std::shared_ptr<std::byte> bytes = allocate_zeroed(size);
    const TextSink error;
    if (const TenonCode code = fill(user, bytes.get(), size, error.raw())) {
      return error.as_error(code);
    }
    if (on_filled_) on_filled_(ids);
    return SharedBytes{{bytes.get(), size}, bytes};
  };
  StoredConstantPtr entry = store_->get(key, make).get();
  const std::lock_guard lock(mutex_);
  return entries_.try_emplace(key, std::move(entry)).first->second->bytes.data();
}

std::vector<StoredConstantPtr> StoreSession::entries() const {
  const std::lock_guard lock(mutex_);
  std::vector<StoredConstantPtr> held;
  held.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) held.push_back(entry);
  return held;
}

}  // namespace tenon
