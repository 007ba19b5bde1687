// Carries out the host's orders on a backend in this process.
#include <malloc.h>

#include <algorithm>
#include <array>
#include <map>
#include <thread>

#include "base/error.hpp"
#include "base/values.hpp"
#include "bridge/remote/graph_codec.hpp"
#include "platform/shared_memory.hpp"
#include "served_backend.hpp"
#include "worker.hpp"

namespace tenon {
namespace {

SharedBytes view_of_file(const FileDescriptor& file) {
  const SharedMemory memory = map_shared_memory(file, Sharing::ReadOnly);
  if (memory.size == 0) return copy_bytes(nullptr, 0);  // empty, but not null
  return {{memory.bytes.get(), memory.size}, memory.bytes};
}

/// Maps the first of `files`, and drops it from them.
SharedMemory map_next(std::span<const FileDescriptor>& files, Sharing access) try {
  return map_shared_memory(std::exchange(files, files.subspan(1)).front(), access);
} catch (const Exception& exception) {
  // The host assumes from now on that this lane has the memory, so the worker must restart.
  raise(ErrorCode::BackendLost, "{}", exception.what());
}

/// By slot: the memory of sessions, which the host lends and does not copy.
using MappedBlocks = std::array<SharedMemory, kLaneBlocks>;

/// The tensors of one side of a lane's runs.
class TensorArea {
 public:
  explicit TensorArea(Sharing access) : access_(access) {}

  /// Takes the first of `files` if the host has made new memory.
  std::span<const TenonTensor> read(WireReader& in, std::span<const FileDescriptor>& files,
                                    const MappedBlocks& blocks) {
    if (in.flag()) memory_ = map_next(files, access_);
    tensors_.resize(in.count());
    dims_.resize(tensors_.size());
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const auto tensor = in.get<WireTensor>();
      dims_[i] = in.list<int64_t>();
      const SharedMemory& home = tensor.block < 0 ? memory_ : blocks.at(tensor.block);
      void* data =
          tensor.offset == WireTensor::kNoData ? nullptr : home.bytes.get() + tensor.offset;
      tensors_[i] = {sizeof(TenonTensor),
                     tensor.dtype,
                     tensor.rank,
                     dims_[i].data(),
                     data,
                     tensor.byte_size,
                     TENON_MEMORY_HOST,
                     0};
    }
    return tensors_;
  }

  /// Points the string tensors that read() gave at the characters in the order.
  void read_strings(WireReader& in) {
    strings_.clear();
    for (TenonTensor& tensor : tensors_) {
      if (tensor.dtype != TENON_STRING) continue;
      auto& records = strings_.emplace_back(tensor.byte_size / sizeof(StringElement));
      unpack_strings(in.view(), records);
      tensor.data = records.data();
    }
  }

  std::byte* start() const { return memory_.bytes.get(); }

 private:
  Sharing access_;
  SharedMemory memory_;
  std::vector<TenonTensor> tensors_;
  std::vector<std::vector<int64_t>> dims_;
  std::vector<std::vector<StringElement>> strings_;
};

/// Scratch memory is kept from run to run, so that its pages are touched only once.
class LaneMemory final : public RunMemory {
 public:
  LaneMemory(Reporter& reporter, const TensorArea& inputs) : reporter_(reporter), inputs_(inputs) {}

  bool should_stop() const override {
    return stop_flag_in(inputs_.start()).load(std::memory_order_relaxed) != 0;
  }

  void* scratch(size_t size) override {
    if (used_ == blocks_.size()) blocks_.emplace_back();
    auto& [bytes, capacity] = blocks_[used_];
    if (bytes == nullptr || capacity < size) {
      bytes = allocate_zeroed(size);
      capacity = size;
    }
    ++used_;
    return bytes.get();
  }

  void* allocate_output(size_t index, DType dtype, std::span<const int64_t> dims) override {
    WireWriter question;
    question.put(Report::AllocateOutput).put(index).put(dtype).list(dims.data(), dims.size());
    SharedMemory memory = map_shared_memory(reporter_.ask(question), Sharing::Writable);
    const LateOutput& output = outputs_[index] = {dtype, std::move(memory)};
    return output.memory.bytes.get();
  }

  /// The characters of the string outputs that are not empty, in their order.
  std::string output_strings(std::span<const TenonTensor> outputs) const {
    WireWriter out;
    for (size_t i = 0; i < outputs.size(); ++i) {
      auto dtype = static_cast<DType>(outputs[i].dtype);
      auto records =
          strings_at(outputs[i].data, outputs[i].data == nullptr ? 0 : outputs[i].byte_size);
      if (const auto late = outputs_.find(i); late != outputs_.end()) {
        if (dtype == DType::Undefined) dtype = late->second.dtype;
        records = strings_at(late->second.memory.bytes.get(), late->second.memory.size);
      }
      if (dtype == DType::String && !records.empty()) out.text(pack_strings(records));
    }
    return out.bytes();
  }

  void end_run() {
    used_ = 0;
    outputs_.clear();
  }

 private:
  struct LateOutput {
    DType dtype = DType::Undefined;
    SharedMemory memory;
  };

  Reporter& reporter_;
  const TensorArea& inputs_;
  std::vector<std::pair<std::shared_ptr<std::byte>, size_t>> blocks_;
  size_t used_ = 0;
  std::map<size_t, LateOutput> outputs_;
};

class LaneServer {
 public:
  LaneServer(ServedBackend& served, FileDescriptor socket)
      : served_(served), reporter_(std::move(socket)), memory_(reporter_, inputs_) {}

  void serve() {
    while (reporter_.next_order(order_)) {
      result_.clear().put(Report::Done);
      if (const Status status = guarded([&] { return carry_out_order(); }); !status) {
        const auto backend = served_.backend();
        const bool lost = backend != nullptr && !backend->usable();
        result_.clear()
            .put(Report::Failed)
            .put(lost ? ErrorCode::BackendLost : status.error().code);
        result_.text(std::string_view(status.error().message).substr(0, kMaxTextBytes));
      }
      order_.files.clear();
      send_events();
      if (!reporter_.send(result_, std::exchange(result_file_, FileDescriptor()))) return;
    }
  }

 private:
  Status carry_out_order() {
    WireReader in(order_.bytes);
    const Order order = in.choice(Order::Execute);
    const BusyLanes::Entry busy(served_.outbox.lanes, reporter_);
    served_.outbox.deliver();
    Services& services = *served_.services;
    if (in.flag()) {
      services.tracer.start();
    } else if (services.tracer.enabled()) {
      services.tracer.stop();
    }
    services.threads.set_total(in.get<int>());
    for (const RemoteHandle handle : in.list<RemoteHandle>()) served_.objects.remove(handle);
    switch (order) {
      case Order::Open:
        return open(in);
      case Order::Close:
        served_.close();
        return {};
      case Order::Release:
        return {};
      case Order::Constant:
        return keep_constant(in);
      case Order::Graph:
        return keep_graph(in);
      case Order::Check:
        return check(in);
      case Order::Choose:
        return choose(in);
      case Order::Compile:
        return compile(in);
      case Order::AcceptsBlob:
        return status_of(served_.backend()->accepts_blob(in.text()));
      case Order::Init:
        return init(in);
      case Order::StoredKeys:
        return give_stored_keys(in);
      case Order::StoredBytes:
        return give_stored_bytes(in);
      case Order::Execute:
        return execute(in);
    }
    WireReader::reject();
  }

  void send_events() {
    if (!served_.services->tracer.enabled()) return;
    WireWriter report;
    for (const Tracer::Event& event : served_.services->tracer.take()) {
      report.clear().put(Report::Event).text(std::string_view(event.name).substr(0, kMaxTextBytes));
      if (!reporter_.send(report.put(event.begin).put(event.end))) return;
    }
  }

  static Status status_of(const Refusal& refusal) {
    return refusal ? Error{ErrorCode::Unsupported, *refusal} : Status();
  }

  FindConstant constants() {
    return [this](RemoteHandle handle) { return *served_.objects.at<SharedBytes>(handle); };
  }

  std::shared_ptr<const TenonGraph> graph_from(WireReader& in) {
    WireReader encoded(in.view());
    return read_graph(encoded, constants());
  }

  Status open(WireReader& in) {
    served_.open(WorkerPlan::read(in), order_.files.at(0));
    write_traits(result_, served_.backend()->traits());
    return {};
  }

  Status keep_constant(WireReader& in) {
    served_.objects.add(in.get<RemoteHandle>(),
                        std::make_shared<SharedBytes>(view_of_file(order_.files.at(0))));
    return {};
  }

  Status keep_graph(WireReader& in) {
    const auto handle = in.get<RemoteHandle>();
    served_.objects.add(handle, graph_from(in));
    return {};
  }

  Status check(WireReader& in) {
    const auto graph = graph_from(in);
    return status_of(served_.backend()->check(*graph, OptionView(in.options())));
  }

  Status choose(WireReader& in) {
    const auto graph = graph_from(in);
    const auto backend = served_.backend();
    for (const Refusal& refusal : backend->choose(*graph, OptionView(in.options()))) {
      if (!backend->usable()) return status_of(refusal);
      result_.put(refusal.has_value());
      if (refusal) result_.text(*refusal);
    }
    return {};
  }

  Status compile(WireReader& in) {
    const auto graph = graph_from(in);
    const Blob blob = served_.backend()->compile(*graph, OptionView(in.options())).get();
    result_.text(blob.tag);
    result_file_ = sealed_copy(blob.bytes.span);
    return {};
  }

  Status init(WireReader& in) {
    const auto handle = in.get<RemoteHandle>();
    InitRequest request = {served_.objects.at<const TenonGraph>(in.get<RemoteHandle>()),
                           std::make_shared<OptionView>(in.options()), in.text(), in.text()};
    request.threads = in.get<size_t>();
    const auto served = std::make_shared<ServedDelegate>();
    served->graph = request.graph;
    BusyLanes& lanes = served->lanes;
    if (in.flag()) {
      request.find_saved = [&lanes](const Digest& key) {
        FileDescriptor file;
        lanes.with_any(
            [&](Reporter& lane) { file = lane.ask(WireWriter().put(Report::FindSaved).put(key)); });
        return file ? std::optional(view_of_file(file)) : std::nullopt;
      };
    }
    request.on_filled = [&lanes](std::span<const uint64_t> ids) {
      lanes.with_any([&](Reporter& lane) {
        lane.send(WireWriter().put(Report::Filled).list(ids.data(), ids.size())).get();
      });
    };
    if (in.flag()) request.blob = Blob{view_of_file(order_.files.at(0)), in.text()};

    const BusyLanes::Entry busy(lanes, reporter_);
    served->delegate = served_.backend()->init(request).get();
    served_.objects.add(handle, served);
    result_.put(served->delegate->kept_bytes());
    return {};
  }

  std::vector<StoredConstantPtr> stored_constants(WireReader& in) {
    return served_.objects.at<ServedDelegate>(in.get<RemoteHandle>())->delegate->stored_constants();
  }

  Status give_stored_keys(WireReader& in) {
    const std::vector<StoredConstantPtr> entries = stored_constants(in);
    std::vector<Digest> keys(entries.size());
    std::ranges::transform(entries, keys.begin(), &StoredConstant::key);
    result_.list(keys.data(), keys.size());
    return {};
  }

  Status give_stored_bytes(WireReader& in) {
    const std::vector<StoredConstantPtr> entries = stored_constants(in);
    const auto entry = std::ranges::find(entries, in.get<Digest>(), &StoredConstant::key);
    if (entry == entries.end()) WireReader::reject();
    result_file_ = sealed_copy((*entry)->bytes.span);
    return {};
  }

  Status execute(WireReader& in) {
    std::span<const FileDescriptor> files = order_.files;
    for (const int64_t slot : in.list<int64_t>()) {
      blocks_.at(slot) = map_next(files, Sharing::Writable);
    }
    const auto served = served_.objects.at<ServedDelegate>(in.get<RemoteHandle>());
    const auto shape_id = in.get<uint64_t>();
    const auto threads = in.get<size_t>();
    const OptionView options(in.options());
    const auto inputs = inputs_.read(in, files, blocks_);
    const auto outputs = outputs_.read(in, files, blocks_);
    inputs_.read_strings(in);
    const std::string_view encoded = in.view();
    WireReader shapes(encoded);
    const auto graph =
        encoded.empty() ? served->graph : read_shapes(shapes, *served->graph, constants());
    const BusyLanes::Entry busy(served->lanes, reporter_);
    Status status =
        served->delegate->execute({inputs, outputs, *graph, shape_id, options, threads, memory_});
    const std::string strings = status ? memory_.output_strings(outputs) : "";
    memory_.end_run();
    if (!strings.empty()) result_file_ = sealed_copy(std::as_bytes(std::span(strings)));
    return status;
  }

  ServedBackend& served_;
  Reporter reporter_;
  Message order_;
  WireWriter result_;
  FileDescriptor result_file_;
  TensorArea inputs_ = TensorArea(Sharing::ReadOnly);
  TensorArea outputs_ = TensorArea(Sharing::Writable);
  MappedBlocks blocks_;
  LaneMemory memory_;
};

}  // namespace

void run_server(const Channel& host) {
  // Never destroyed: the lanes' threads use it until the process ends.
  static auto* const served = std::make_unique<ServedBackend>().release();
  Message lanes;
  while (host.receive(lanes, 0)) {
    for (FileDescriptor& file : lanes.files) {
      std::thread([socket = std::move(file)]() mutable {
        LaneServer(*served, std::move(socket)).serve();
        malloc_trim(0);  // its scratch memory would otherwise stay in this thread's arena
      }).detach();
    }
  }
}

}  // namespace tenon
