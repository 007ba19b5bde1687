#include "bridge/remote/remote_delegate.hpp"

#include <algorithm>
#include <bit>
#include <list>

#include "base/shape.hpp"

namespace tenon {
namespace {

/// A delegate in one worker.
struct Incarnation {
  /// First, since the rest must not outlive it.
  WorkerSessionPtr session;
  RemoteObjectPtr graph;
  RemoteObjectPtr delegate;
  size_t kept_bytes = 0;
  std::vector<Digest> stored_keys;
  std::atomic<bool> has_run = false;

  std::mutex mutex;
  /// The graphs of a dynamic-shape backend's latest runs, by shape id, the newest first.
  std::list<std::pair<uint64_t, RemoteObjectPtr>> shapes;

  RemoteObjectPtr graph_at_shape(const ExecuteRequest& request) {
    constexpr size_t kShapesKept = 16;
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(
        shapes, [&](const auto& one) { return one.first == request.shape_id; });
    if (found != shapes.end()) {
      shapes.splice(shapes.begin(), shapes, found);
    } else {
      shapes.emplace_front(request.shape_id, session->send_graph(request.graph));
      if (shapes.size() > kShapesKept) shapes.pop_back();
    }
    return shapes.front().second;
  }
};

/// Gives the lane room for the tensors, and tells the worker where each one is.
void lay_out(WorkerCall& call, std::span<const TenonTensor> tensors, SharedMemory& memory,
             Sharing sharing) {
  size_t needed = kAlignment;
  for (const TenonTensor& tensor : tensors) needed += round_up(tensor.byte_size);
  const bool grows = needed > memory.size;
  if (grows) {
    // Pages that are never touched cost nothing, and a growing shape seldom needs new memory.
    memory = make_shared_memory(std::bit_ceil(needed), sharing).get();
    call.attach(memory.file);
  }
  call.out().put(grows).put(tensors.size());
  size_t offset = 0;
  for (const TenonTensor& tensor : tensors) {
    call.out().put(WireTensor{tensor.dtype, tensor.rank,
                              tensor.data == nullptr ? WireTensor::kNoData : offset,
                              tensor.byte_size});
    call.out().list(tensor.dims, tensor.dims == nullptr ? 0 : std::max(tensor.rank, 0));
    offset += round_up(tensor.byte_size);
  }
}

/// Calls `copy(the tensor's own bytes, its place in memory, size)`, in the order of lay_out().
template <class Copy>
void for_each_placed(std::span<const TenonTensor> tensors, const SharedMemory& memory,
                     const Copy& copy) {
  size_t offset = 0;
  for (const TenonTensor& tensor : tensors) {
    if (tensor.data != nullptr) copy(tensor.data, memory.bytes.get() + offset, tensor.byte_size);
    offset += round_up(tensor.byte_size);
  }
}

/// The outputs whose shapes the backend gives as it runs.
class LateOutputs {
 public:
  explicit LateOutputs(const ExecuteRequest& request) : request_(request) {}

  FileDescriptor allocate(WireReader& in) {
    const auto index = in.get<size_t>();
    const auto dtype = in.get<DType>();
    const std::vector<int64_t> dims = in.list<int64_t>();
    // This checks the index, the type and the shape, as it does for a backend in this process.
    void* target = request_.memory.allocate_output(index, dtype, dims);
    if (index >= request_.outputs.size()) WireReader::reject();
    const auto declared = static_cast<DType>(request_.outputs[index].dtype);
    const size_t size = byte_size(declared == DType::Undefined ? dtype : declared, dims).get();
    SharedMemory memory = make_shared_memory(size, Sharing::Writable).get();
    FileDescriptor file = std::move(memory.file);
    outputs_.emplace_back(target, std::move(memory));
    return file;
  }

  void collect() const {
    for (const auto& [target, memory] : outputs_) {
      if (memory.size > 0) std::memcpy(target, memory.bytes.get(), memory.size);
    }
  }

 private:
  const ExecuteRequest& request_;
  std::vector<std::pair<void*, SharedMemory>> outputs_;
};

class RemoteDelegate final : public Delegate {
 public:
  RemoteDelegate(std::shared_ptr<Supervisor> supervisor, InitRequest request)
      : supervisor_(std::move(supervisor)), request_(std::move(request)) {}

  ~RemoteDelegate() override {
    if (current_ == nullptr) return;
    const WorkerSessionPtr session = current_->session;
    current_.reset();
    session->flush();
  }

  Status init() {
    return supervisor_->with_worker([&](const WorkerSessionPtr& session) {
      kept_bytes_ = incarnation_in(session)->kept_bytes;
    });
  }

  Status execute(const ExecuteRequest& request) override {
    return supervisor_->with_worker([&](const WorkerSessionPtr& session) {
      const std::shared_ptr<Incarnation> remote = incarnation_in(session);
      run(*remote, request);
      if (remote->has_run.exchange(true)) supervisor_->note_healthy(session);
      session->expire_constants();
    });
  }

  size_t kept_bytes() const override { return kept_bytes_; }

  /// Copies. If the worker is gone there are none, and whoever wanted them packs them again.
  std::vector<StoredConstantPtr> stored_constants() const override {
    std::vector<StoredConstantPtr> entries;
    static_cast<void>(supervisor_->with_worker([&](const WorkerSessionPtr& session) {
      const std::shared_ptr<Incarnation> remote = incarnation_in(session);
      for (size_t i = 0; i < remote->stored_keys.size(); ++i) {
        WorkerCall call(*session, Order::StoredBytes);
        call.out().put(remote->delegate->handle()).put(i);
        call.finish();
        entries.push_back(std::make_shared<const StoredConstant>(
            StoredConstant{remote->stored_keys[i], call.returned_bytes()}));
      }
    }));
    return entries;
  }

 private:
  std::shared_ptr<Incarnation> incarnation_in(const WorkerSessionPtr& session) const {
    const std::lock_guard lock(mutex_);
    if (current_ == nullptr || current_->session != session) current_ = incarnate(session);
    return current_;
  }

  std::shared_ptr<Incarnation> incarnate(const WorkerSessionPtr& session) const {
    auto remote = std::make_shared<Incarnation>();
    remote->session = session;
    remote->graph = session->send_graph(*request_.graph);
    remote->delegate = std::make_shared<const RemoteObject>(*session);
    const FileDescriptor blob =
        request_.blob ? sealed_copy(request_.blob->bytes.span).get() : FileDescriptor();

    WorkerCall call(*session, Order::Init);
    WireWriter& out = call.out();
    out.put(remote->delegate->handle()).put(remote->graph->handle());
    out.options(request_.options->options()).text(request_.model_name).text(request_.method_name);
    out.put(request_.threads).put(request_.find_saved != nullptr).put(request_.blob.has_value());
    if (request_.blob) {
      out.text(request_.blob->tag);
      call.attach(blob);
    }
    WireReader in =
        call.finish([&](Report report, WireReader& fields) { return assist_init(report, fields); });
    // The plan cache adds these up, so an absurd one must not wrap around.
    remote->kept_bytes = std::min(in.get<size_t>(), size_t{1} << 48U);
    remote->stored_keys = in.list<Digest>();
    return remote;
  }

  FileDescriptor assist_init(Report report, WireReader& in) const {
    if (report == Report::Filled) {
      std::vector<uint64_t> ids = in.list<uint64_t>();
      std::erase_if(ids, [&](uint64_t id) { return !has_constant(id); });
      if (request_.on_filled) request_.on_filled(ids);
      return FileDescriptor();
    }
    if (report != Report::FindSaved || !request_.find_saved) WireReader::reject();
    const std::optional<SharedBytes> saved = request_.find_saved(in.get<Digest>());
    return saved ? sealed_copy(saved->span).get() : FileDescriptor();
  }

  bool has_constant(uint64_t id) const {
    const TenonGraph& graph = *request_.graph;
    for (size_t i = 0; i < graph.value_count; ++i) {
      if (TENON_AT(TenonValue, graph.values, graph.value_stride, i)->constant_id == id) return true;
    }
    return false;
  }

  void run(Incarnation& remote, const ExecuteRequest& request) const {
    const bool reshaped =
        supervisor_->traits().dynamic_shapes && &request.graph != request_.graph.get();
    const RemoteObjectPtr graph = reshaped ? remote.graph_at_shape(request) : remote.graph;
    WorkerCall call(*remote.session, Order::Execute);
    Lane& lane = call.lane();
    call.out().put(remote.delegate->handle()).put(graph->handle()).put(request.shape_id);
    call.out().put(request.threads).options(request.options.options());
    lay_out(call, request.inputs, lane.inputs, Sharing::ReadOnly);
    lay_out(call, request.outputs, lane.outputs, Sharing::Writable);
    for_each_placed(request.inputs, lane.inputs, [](void* own, std::byte* shared, size_t size) {
      std::memcpy(shared, own, size);
    });
    LateOutputs late(request);
    call.finish([&](Report report, WireReader& in) {
      if (report != Report::AllocateOutput) WireReader::reject();
      return late.allocate(in);
    });
    for_each_placed(request.outputs, lane.outputs, [](void* own, std::byte* shared, size_t size) {
      std::memcpy(own, shared, size);
    });
    late.collect();
  }

  std::shared_ptr<Supervisor> supervisor_;
  InitRequest request_;
  size_t kept_bytes_ = 0;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Incarnation> current_;
};

}  // namespace

Result<std::unique_ptr<Delegate>> init_remote_delegate(std::shared_ptr<Supervisor> supervisor,
                                                       const InitRequest& request) {
  auto delegate = std::make_unique<RemoteDelegate>(std::move(supervisor), request);
  TENON_TRY(delegate->init());
  return delegate;
}

}  // namespace tenon
