#include "session/session_state.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/values.hpp"
#include "runtime/arguments.hpp"

namespace tenon {
namespace {

using StateKind = Carried::Kind;

/// Less than this is copied to a worker as quickly as it is lent.
constexpr size_t kLeastLentBytes = size_t{16} << 10U;

bool has_isolated_backend(MethodState& method) {
  return std::ranges::any_of(method.planner().backends().list,
                             [](const OpenBackend& each) { return each.instance->is_isolated(); });
}

int64_t appended_size(const Carried& state, const Tensor& value) {
  return value.shape().at(*state.axis + (*state.axis < 0 ? std::ssize(value.shape()) : 0));
}

Shape with_rows(const Tensor& cache, int64_t rows) {
  Shape shape = cache.shape();
  shape[2] = rows;
  return shape;
}

// A cache's filled rows in a new one of `capacity` rows, on the device if that has room.
Tensor moved_cache(const Tensor& cache, std::span<const int64_t> lengths, int64_t capacity,
                   Backend* device) {
  Tensor moved = allocate_near(device, cache.dtype(), with_rows(cache, capacity));
  const bool changes_device = device_of(moved) != nullptr && device_of(cache) != device;
  copy_cached_rows(changes_device ? on_host(cache) : cache, lengths, moved);
  return moved;
}

}  // namespace

SessionState::SessionState(std::shared_ptr<const SessionForm> form)
    : form_(std::move(form)), memory_(has_isolated_backend(form_->method())) {}

void SessionState::require_state() const {
  memory_.require_ours();
  for (const Tensor& value : state_.values) {
    const Backend* device = device_of(value);
    if (device == nullptr || device->usable()) continue;
    raise(ErrorCode::BackendLost,
          "the session is lost: its state was on a device that is gone; reset it");
  }
}

bool SessionState::take_given(std::span<const Tensor> inputs, State& state) const {
  const std::vector<Carried>& carried = form_->carried();
  state.values.resize(carried.size());
  bool any_given = false;
  const Carried* first_cache = nullptr;
  for (size_t i = 0; i < carried.size(); ++i) {
    const Tensor& given = inputs[carried[i].input];
    const bool is_given = given.dtype() != DType::Undefined;
    any_given = any_given || is_given;
    if (is_given) {
      state.values[i] = copy_of(given);
    } else if (state.values[i].dtype() == DType::Undefined) {
      state.values[i] = form_->first_value(carried[i], inputs);
    }
    if (carried[i].kind != StateKind::Cache) continue;
    if (first_cache == nullptr) first_cache = &carried[i];
    const Tensor& first = inputs[first_cache->input];
    if (!is_given && first.dtype() == DType::Undefined) continue;
    if (given.shape().size() != 4 || first.shape().size() != 4 ||
        given.shape()[0] != first.shape()[0] || given.shape()[2] != first.shape()[2]) {
      raise(ErrorCode::InvalidArgument,
            "input {}: give all key-value caches or none, as [batch, heads, rows, size] with one "
            "batch and one number of rows",
            in_quotes(form_->name_of(carried[i])));
    }
    state.filled = {std::vector(given.shape()[0], given.shape()[2]), given.shape()[2]};
  }
  return any_given;
}

// A file may leave even the size of a head open, which only the attention's query tells.
void SessionState::shape_empty_caches(const CacheStep& step, State& state) const {
  for (size_t i = 0; i < state.values.size(); ++i) {
    const Carried& cache = form_->carried()[i];
    if (cache.kind != StateKind::Cache) continue;
    const Shape& declared = state.values[i].shape();
    const int64_t size = declared.size() == 4 && declared[3] > 0 ? declared[3] : step.head_size;
    state.values[i] =
        zeros(state.values[i].dtype(), {std::ssize(step.lengths), cache.heads, 0, size});
  }
  state.filled.lengths.assign(step.lengths.size(), 0);
}

void SessionState::move_caches(State& state, int64_t capacity) {
  std::vector<Tensor*> caches;
  size_t bytes = 0;
  for (size_t i = 0; i < state.values.size(); ++i) {
    if (form_->carried()[i].kind != StateKind::Cache) continue;
    if (Backend* device = device_of(state.values[i])) {
      state.values[i] = moved_cache(state.values[i], state.filled.lengths, capacity, device);
      continue;
    }
    const Tensor& cache = *caches.emplace_back(&state.values[i]);
    bytes += round_up(byte_size(cache.dtype(), with_rows(cache, capacity)).get());
  }
  StateBlock block = memory_.block(std::max<size_t>(bytes, 1));
  for (Tensor* cache : caches) {
    Tensor moved = block.take(cache->dtype(), with_rows(*cache, capacity));
    copy_cached_rows(*cache, state.filled.lengths, moved);
    *cache = std::move(moved);
  }
}

bool SessionState::make_room(const CacheStep& step, State& state) {
  constexpr size_t kRowsAtOnce = 256;
  const std::vector<int64_t>& lengths = state.filled.lengths;
  if (step.lengths.size() != lengths.size()) {
    raise(ErrorCode::InvalidArgument, "the inputs have a batch of {}, and the session one of {}",
          step.lengths.size(), lengths.size());
  }
  bool overwrites = false;
  int64_t needed = step.rows;
  for (size_t b = 0; b < lengths.size(); ++b) {
    if (step.firsts[b] > lengths[b]) {
      raise(ErrorCode::InvalidArgument,
            "the inputs put {} before the new ones, and the session holds {}; an attention mask "
            "has a 1 for each of those and for each new token",
            counted(step.firsts[b], "token"), lengths[b]);
    }
    overwrites = overwrites || step.firsts[b] < lengths[b];
    needed = std::max(needed, step.lengths[b]);
  }
  const auto first = std::ranges::find(form_->carried(), StateKind::Cache, &Carried::kind);
  const int64_t capacity = state.values[first - form_->carried().begin()].shape()[2];
  if (needed > capacity) {
    const size_t roomy = round_up(std::max(needed, capacity + (capacity / 2)), kRowsAtOnce);
    // A file may fix the size of its caches.
    const auto& declared = form_->method().meta().inputs()[first->input].shape;
    const bool is_fixed = declared && declared->size() == 4 && (*declared)[2].size >= needed;
    move_caches(state, is_fixed ? (*declared)[2].size : static_cast<int64_t>(roomy));
  } else if (overwrites) {
    move_caches(state, capacity);
  }
  state.filled.rows = std::max(state.filled.rows, needed);
  return overwrites;
}

std::vector<Tensor> SessionState::execute(std::span<const Tensor> inputs, const Filled& filled,
                                          const RunOptions& options) {
  const std::vector<Carried>& carried = form_->carried();
  std::vector<const void*> placed(form_->method().meta().outputs().size());
  StateBlock block = shared_bytes_ > 0 ? memory_.block(shared_bytes_) : StateBlock();
  shared_bytes_ = 0;
  const auto place = [&](size_t output, const TenonTensor& wanted, Tensor* extended,
                         Backend* device) {
    const auto state = std::ranges::find(carried, output, &Carried::output);
    const auto dtype = static_cast<DType>(wanted.dtype);
    Tensor tensor;
    if (state == carried.end()) return tensor;
    if (state->kind == StateKind::Cache && extended != nullptr) {
      if (device_of(*extended) != device) {
        *extended = moved_cache(*extended, filled.lengths, extended->shape()[2], device);
      }
      tensor = *extended;
    } else if (device == nullptr && memory_.is_shared() && wanted.byte_size >= kLeastLentBytes &&
               has_plain_elements(dtype)) {
      shared_bytes_ += round_up(wanted.byte_size);
      tensor = block.take(dtype, {wanted.dims, wanted.dims + wanted.rank});
    }
    placed[output] = tensor.data();
    return tensor;
  };
  const auto is_state = [&](size_t output) {
    return std::ranges::count(carried, output, &Carried::output) > 0;
  };
  std::vector<Tensor> outputs = form_->method().run_for_session(
      {form_->routine(), place, memory_.shared_blocks(), is_state}, inputs, options);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (device_of(outputs[i]) != nullptr) continue;  // no caller sees it, so it may be shared
    // Any other may be an input, a constant or a repeat of another output.
    if (placed[i] == nullptr || outputs[i].data() != placed[i]) {
      outputs[i] = unshared(std::move(outputs[i]));
    }
  }
  for (const size_t i : form_->last_position()) {
    const Shape& shape = outputs[i].shape();
    if (shape.size() == 3 && shape[1] > 1 && has_plain_elements(outputs[i].dtype())) {
      outputs[i] = part_of(outputs[i], 1, shape[1] - 1, 1);
    }
  }
  return outputs;
}

std::vector<Tensor> SessionState::run(std::vector<Tensor> inputs, const RunOptions& options) {
  if (!options.outputs.empty()) {
    raise(ErrorCode::InvalidArgument, "a session computes all of its outputs");
  }
  const std::lock_guard lock(mutex_);
  require_state();
  const std::vector<Carried>& carried = form_->carried();
  State next = state_;
  const bool ends_history = take_given(inputs, next);
  const auto feed_state = [&] {
    for (size_t i = 0; i < carried.size(); ++i) inputs[carried[i].input] = next.values[i];
  };
  feed_state();
  check_inputs(form_->method().meta(), inputs);

  CacheStep step;
  if (form_->has_caches()) {
    step = form_->cache_step(inputs, options);
    if (next.filled.lengths.empty()) shape_empty_caches(step, next);
  }
  Snapshot before = snapshot_of(next);
  const bool overwrites = form_->has_caches() && make_room(step, next);
  if (form_->has_caches()) feed_state();
  std::vector<Tensor> outputs = execute(inputs, next.filled, options);

  std::vector<Tensor> returned;
  returned.reserve(form_->returned().size());
  for (const size_t i : form_->returned()) returned.push_back(std::move(outputs[i]));
  for (size_t i = 0; i < carried.size(); ++i)
    next.values[i] = std::move(outputs[carried[i].output]);
  next.filled.lengths = std::move(step.lengths);
  if (ends_history || overwrites) history_.clear();
  if (!overwrites) remember(std::move(before));
  state_ = std::move(next);
  return returned;
}

SessionState::Snapshot SessionState::snapshot_of(const State& state) const {
  // A shared block is an open file, so few are kept.
  constexpr size_t kBytesOfAFile = size_t{4} << 20U;
  Snapshot snapshot{{}, {}, state.filled};
  for (size_t i = 0; i < state.values.size(); ++i) {
    const Carried& carried = form_->carried()[i];
    if (carried.kind == StateKind::Appended) {
      snapshot.appended.push_back(appended_size(carried, state.values[i]));
    } else if (carried.kind == StateKind::Replaced) {
      snapshot.bytes += snapshot.replaced.emplace_back(state.values[i]).byte_size();
    }
  }
  if (memory_.is_shared() && snapshot.bytes >= kLeastLentBytes) {
    snapshot.bytes = std::max(snapshot.bytes, kBytesOfAFile);
  }
  return snapshot;
}

void SessionState::remember(Snapshot snapshot) {
  constexpr size_t kMostBytes = size_t{32} << 20U;
  const size_t fitting = std::max<size_t>(kMostBytes / std::max<size_t>(snapshot.bytes, 1), 1);
  history_.push_back(std::move(snapshot));
  while (history_.size() > std::min(form_->history(), fitting)) history_.pop_front();
}

void SessionState::rewind(size_t runs) {
  const std::lock_guard lock(mutex_);
  if (runs > history_.size()) {
    raise(ErrorCode::InvalidArgument, "cannot undo {}: the session remembers {}",
          counted(runs, "run"), history_.size());
  }
  if (runs == 0) return;
  require_state();
  const Snapshot& snapshot = history_[history_.size() - runs];
  State earlier{state_.values, snapshot.filled};
  auto replaced = snapshot.replaced.begin();
  auto appended = snapshot.appended.begin();
  for (size_t i = 0; i < earlier.values.size(); ++i) {
    const Carried& carried = form_->carried()[i];
    Tensor& value = earlier.values[i];
    if (carried.kind == StateKind::Replaced) value = *replaced++;
    if (carried.kind == StateKind::Appended) value = part_of(value, *carried.axis, 0, *appended++);
  }
  state_ = std::move(earlier);
  history_.resize(history_.size() - runs);
}

int64_t SessionState::length_of(const State& state) const {
  if (!state.filled.lengths.empty()) return std::ranges::max(state.filled.lengths);
  for (size_t i = 0; i < state.values.size(); ++i) {
    const Carried& carried = form_->carried()[i];
    if (carried.axis) return appended_size(carried, state.values[i]);
  }
  return 0;
}

int64_t SessionState::length() {
  const std::lock_guard lock(mutex_);
  return length_of(state_);
}

void SessionState::truncate(int64_t length) {
  const std::lock_guard lock(mutex_);
  const std::vector<Carried>& carried = form_->carried();
  const auto other = std::ranges::find(carried, StateKind::Replaced, &Carried::kind);
  if (other != carried.end()) {
    raise(ErrorCode::Unsupported,
          "input {} is made anew in each run, and has no earlier positions; rewind the session",
          in_quotes(form_->name_of(*other)));
  }
  if (length < 0 || length > length_of(state_)) {
    raise(ErrorCode::InvalidArgument, "cannot keep {} positions: the session holds {}", length,
          length_of(state_));
  }
  require_state();
  State shorter = state_;
  for (int64_t& kept : shorter.filled.lengths) kept = std::min(kept, length);
  shorter.filled.rows = std::min(shorter.filled.rows, length);
  for (size_t i = 0; i < shorter.values.size(); ++i) {
    Tensor& value = shorter.values[i];
    if (carried[i].kind != StateKind::Appended) continue;
    value = part_of(value, *carried[i].axis, 0, std::min(length, appended_size(carried[i], value)));
  }
  state_ = std::move(shorter);
  history_.clear();
}

NamedTensors SessionState::values() {
  const std::lock_guard lock(mutex_);
  require_state();
  NamedTensors named;
  for (size_t i = 0; i < state_.values.size(); ++i) {
    const Carried& carried = form_->carried()[i];
    const Tensor& value = state_.values[i];
    Tensor& copy = named[form_->name_of(carried)];
    if (carried.kind == StateKind::Cache) {
      copy = zeros(value.dtype(), with_rows(value, state_.filled.rows));
      copy_cached_rows(value, state_.filled.lengths, copy);
    } else {
      copy = device_of(value) != nullptr ? on_host(value) : copy_of(value);
    }
  }
  return named;
}

void SessionState::reset() {
  const std::lock_guard lock(mutex_);
  state_ = {};
  history_.clear();
  memory_.clear();
}

std::shared_ptr<SessionState> SessionState::clone() {
  const std::lock_guard lock(mutex_);
  require_state();
  auto twin = std::make_shared<SessionState>(form_);
  twin->state_ = state_;
  twin->history_ = history_;
  twin->shared_bytes_ = shared_bytes_;
  // Nothing else is ever written in place, so the two share it.
  const auto cache = std::ranges::find(form_->carried(), StateKind::Cache, &Carried::kind);
  if (!state_.filled.lengths.empty()) {
    twin->move_caches(twin->state_, state_.values[cache - form_->carried().begin()].shape()[2]);
  }
  return twin;
}

}  // namespace tenon
