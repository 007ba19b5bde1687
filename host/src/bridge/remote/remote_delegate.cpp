#include "bridge/remote/remote_delegate.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "base/shape.hpp"
#include "base/values.hpp"
#include "bridge/remote/lent_blocks.hpp"

namespace tenon {
namespace {

/// A delegate as it exists in one worker. Each restarted worker gets a new one.
struct DelegateInWorker {
  /// First, since the rest must not outlive it.
  WorkerSessionPtr session;
  RemoteObjectPtr graph;
  RemoteObjectPtr delegate;
  size_t kept_bytes = 0;
  std::atomic<bool> has_run = false;
};

/// Gives the lane room for the tensors, and tells the worker where each one is. Returns the file of
/// the memory if that is new; it must stay open until the order is sent.
FileDescriptor lay_out(WorkerCall& call, std::span<const TenonTensor> tensors, SharedMemory& memory,
                       Sharing sharing, const LentBlocks& lent) {
  size_t needed = kLaneHeaderBytes;
  for (const TenonTensor& tensor : tensors) {
    if (!lent.find(tensor)) needed += round_up(tensor.byte_size);
  }
  const bool grows = needed > memory.size;
  if (grows) {
    // Pages that are never touched cost nothing, and a growing shape seldom needs new memory.
    const size_t roomy = std::min(std::bit_ceil(needed), file_size_limit());
    memory = make_shared_memory(std::max(needed, roomy), sharing);
    call.attach(memory.file);
  }
  call.out().put(grows).put(tensors.size());
  size_t offset = kLaneHeaderBytes;
  for (const TenonTensor& tensor : tensors) {
    const std::optional<WireTensor> in_block = lent.find(tensor);
    call.out().put(in_block.value_or(
        WireTensor{tensor.dtype, tensor.rank, tensor.data == nullptr ? WireTensor::kNoData : offset,
                   tensor.byte_size, -1}));
    call.out().list(tensor.dims, tensor.dims == nullptr ? 0 : std::max(tensor.rank, 0));
    if (!in_block) offset += round_up(tensor.byte_size);
  }
  return std::move(memory.file);
}

/// Calls `copy(the tensor's own bytes, its place in memory, size)`, in the order of lay_out().
template <class Copy>
void for_each_placed(std::span<const TenonTensor> tensors, const SharedMemory& memory,
                     const LentBlocks& lent, const Copy& copy) {
  size_t offset = kLaneHeaderBytes;
  for (const TenonTensor& tensor : tensors) {
    if (lent.find(tensor)) continue;
    if (tensor.data != nullptr) copy(tensor.data, memory.bytes.get() + offset, tensor.byte_size);
    offset += round_up(tensor.byte_size);
  }
}

/// The records of a string tensor hold addresses, so its characters go in the order itself.
void write_input_strings(WireWriter& out, std::span<const TenonTensor> inputs) {
  for (const TenonTensor& input : inputs) {
    if (input.dtype == TENON_STRING)
      out.text(pack_strings(strings_at(input.data, input.byte_size)));
  }
}

/// The outputs that need more than a copy: strings, and those whose shapes are given during the
/// run.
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
    const DType type = declared == DType::Undefined ? dtype : declared;
    const size_t size = byte_size(type, dims).get();
    if (type == DType::String) strings_[index] = records_at(target, size);
    SharedMemory memory = make_shared_memory(size, Sharing::Writable);
    FileDescriptor file = std::move(memory.file);
    outputs_.emplace_back(target, std::move(memory));
    return file;
  }

  void collect() const {
    for (const auto& [target, memory] : outputs_) {
      if (memory.size > 0) std::memcpy(target, memory.bytes.get(), memory.size);
    }
  }

  /// Replaces the worker's addresses in every string output, late or not, with ones in this
  /// process.
  void collect_strings(const WorkerCall& call) {
    for (size_t i = 0; i < request_.outputs.size(); ++i) {
      const TenonTensor& output = request_.outputs[i];
      if (output.dtype != TENON_STRING || output.data == nullptr) continue;
      strings_[i] = records_at(output.data, output.byte_size);
    }
    std::erase_if(strings_, [](const auto& output) { return output.second.empty(); });
    if (strings_.empty()) return;
    for (const auto& [index, records] : strings_) std::ranges::fill(records, StringElement());
    const SharedBytes returned = call.returned_bytes();
    auto* kept = static_cast<char*>(request_.memory.scratch(returned.size()));
    std::ranges::copy(returned.text(), kept);
    WireReader in({kept, returned.size()});
    for (const auto& [index, records] : strings_) unpack_strings(in.view(), records);
  }

 private:
  static std::span<StringElement> records_at(void* data, size_t size) {
    return {static_cast<StringElement*>(data), size / sizeof(StringElement)};
  }

  const ExecuteRequest& request_;
  std::map<size_t, std::span<StringElement>> strings_;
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
    return supervisor_->with_worker(
        [&](const WorkerSessionPtr& session) { kept_bytes_ = delegate_in(session)->kept_bytes; });
  }

  Status execute(const ExecuteRequest& request) override {
    return supervisor_->with_worker([&](const WorkerSessionPtr& session) {
      const std::shared_ptr<DelegateInWorker> remote = delegate_in(session);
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
      const std::shared_ptr<DelegateInWorker> remote = delegate_in(session);
      for (const Digest& key : stored_keys(*remote)) {
        WorkerCall call(*session, Order::StoredBytes);
        call.out().put(remote->delegate->handle()).put(key);
        call.finish();
        entries.push_back(
            std::make_shared<const StoredConstant>(StoredConstant{key, call.returned_bytes()}));
      }
    }));
    return entries;
  }

 private:
  static std::vector<Digest> stored_keys(const DelegateInWorker& remote) {
    WorkerCall call(*remote.session, Order::StoredKeys);
    call.out().put(remote.delegate->handle());
    return call.finish().list<Digest>();
  }

  std::shared_ptr<DelegateInWorker> delegate_in(const WorkerSessionPtr& session) const {
    const std::lock_guard lock(mutex_);
    if (current_ == nullptr || current_->session != session) current_ = init_in(session);
    return current_;
  }

  std::shared_ptr<DelegateInWorker> init_in(const WorkerSessionPtr& session) const {
    auto remote = std::make_shared<DelegateInWorker>();
    remote->session = session;
    remote->graph = session->send_graph(*request_.graph);
    remote->delegate = std::make_shared<const RemoteObject>(*session);
    const FileDescriptor blob =
        request_.blob ? sealed_copy(request_.blob->bytes.span) : FileDescriptor();

    WorkerCall call(*session, Order::Init);
    WireWriter& out = call.out();
    out.put(remote->delegate->handle()).put(remote->graph->handle());
    out.options(request_.options->options()).text(request_.model_name).text(request_.method_name);
    out.put(request_.threads).put(request_.find_saved != nullptr).put(request_.blob.has_value());
    if (request_.blob) {
      out.text(request_.blob->tag);
      call.attach(blob);
    }
    WireReader in = call.finish(
        [&](Report report, WireReader& fields) { return serve_constant_store(report, fields); });
    // The plan cache adds these up, so an absurd one must not wrap around.
    remote->kept_bytes = std::min(in.get<size_t>(), size_t{1} << 48U);
    return remote;
  }

  FileDescriptor serve_constant_store(Report report, WireReader& in) const {
    if (report == Report::Filled) {
      std::vector<uint64_t> ids = in.list<uint64_t>();
      std::erase_if(ids, [&](uint64_t id) { return !has_constant(id); });
      if (request_.on_filled) request_.on_filled(ids);
      return FileDescriptor();
    }
    if (report != Report::FindSaved || !request_.find_saved) WireReader::reject();
    const std::optional<SharedBytes> saved = request_.find_saved(in.get<Digest>());
    return saved ? sealed_copy(saved->span) : FileDescriptor();
  }

  bool has_constant(uint64_t id) const {
    const TenonGraph& graph = *request_.graph;
    for (size_t i = 0; i < graph.value_count; ++i) {
      if (TENON_AT(TenonValue, graph.values, graph.value_stride, i)->constant_id == id) return true;
    }
    return false;
  }

  void run(DelegateInWorker& remote, const ExecuteRequest& request) const {
    // The shapes go with each run, so the worker keeps nothing for a shape that may not come again.
    const bool reshaped =
        supervisor_->traits().dynamic_shapes && &request.graph != request_.graph.get();
    WireWriter shapes;
    RemoteObject::Parts constants;
    if (reshaped) constants = remote.session->write_shapes(shapes, request.graph, *request_.graph);
    WorkerCall call(*remote.session, Order::Execute);
    Lane& lane = call.lane();
    const LentBlocks lent(call, request);
    call.out().put(remote.delegate->handle()).put(request.shape_id).put(request.threads);
    call.out().options(request.options.options());
    const FileDescriptor inputs =
        lay_out(call, request.inputs, lane.inputs, Sharing::ReadOnly, lent);
    const FileDescriptor outputs =
        lay_out(call, request.outputs, lane.outputs, Sharing::Writable, lent);
    write_input_strings(call.out(), request.inputs);
    call.out().text(shapes.bytes());
    stop_flag_in(lane.inputs.bytes.get()).store(0);
    call.follow(request.memory);
    for_each_placed(
        request.inputs, lane.inputs, lent,
        [](void* own, std::byte* shared, size_t size) { std::memcpy(shared, own, size); });
    LateOutputs late(request);
    call.finish([&](Report report, WireReader& in) {
      return report == Report::AllocateOutput ? late.allocate(in)
                                              : serve_constant_store(report, in);
    });
    for_each_placed(
        request.outputs, lane.outputs, lent,
        [](void* own, std::byte* shared, size_t size) { std::memcpy(own, shared, size); });
    late.collect();
    late.collect_strings(call);
  }

  std::shared_ptr<Supervisor> supervisor_;
  InitRequest request_;
  size_t kept_bytes_ = 0;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<DelegateInWorker> current_;
};

}  // namespace

Result<std::unique_ptr<Delegate>> init_remote_delegate(std::shared_ptr<Supervisor> supervisor,
                                                       const InitRequest& request) {
  auto delegate = std::make_unique<RemoteDelegate>(std::move(supervisor), request);
  if (const Status status = delegate->init(); !status) return status.error();
  return delegate;
}

}  // namespace tenon
