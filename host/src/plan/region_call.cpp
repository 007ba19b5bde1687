#include "plan/region_call.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "bridge/device_memory.hpp"
#include "platform/shared_memory.hpp"

namespace tenon {

std::byte* ReusedMemory::take(size_t size) {
  if (size > SIZE_MAX / 4) throw std::bad_alloc();
  size = round_up(std::max<size_t>(size, 1));
  if (used_ == 0 && size > capacity_) {
    block_.reset();
    // Headroom for shapes that grow a little at a time; untouched pages cost nothing.
    const size_t wanted = std::max(size, std::exchange(capacity_, 0) * 5 / 4);
    block_ = allocate_zeroed(wanted);
    capacity_ = wanted;
  }
  if (used_ + size > capacity_) overflow_.push_back(allocate_bytes(size));
  used_ += size;
  return used_ > capacity_ ? overflow_.back().get() : block_.get() + (used_ - size);
}

void ReusedMemory::reset() {
  const size_t needed = std::exchange(used_, 0);
  if (overflow_.empty()) return;
  overflow_.clear();
  take(needed);
  used_ = 0;
}

TenonTensor describe_tensor(DType dtype, const Shape* shape, bool is_static) {
  return {.struct_size = sizeof(TenonTensor),
          .dtype = static_cast<TenonDType>(dtype),
          .rank = shape != nullptr ? static_cast<int32_t>(shape->size()) : -1,
          .dims = shape != nullptr ? shape->data() : nullptr,
          .data = nullptr,
          .byte_size = is_static && !is_container(dtype) ? byte_size(dtype, *shape).get() : 0,
          .memory = TENON_MEMORY_HOST,
          .device = 0};
}

TenonTensor describe_tensor(const Tensor& tensor) {
  TenonTensor described = describe_tensor(tensor.dtype(), &tensor.shape(), false);
  described.byte_size = tensor.byte_size();
  point_at(described, tensor);
  return described;
}

Crossing RegionCall::crossing() const {
  const auto host_bytes = [](std::span<const TenonTensor> tensors) {
    size_t bytes = 0;
    for (const TenonTensor& tensor : tensors) {
      if (tensor.memory == TENON_MEMORY_HOST) bytes += tensor.byte_size;
    }
    return bytes;
  };
  return {host_bytes(inputs_), host_bytes(outputs_)};
}

void RegionCall::clear() {
  inputs_.clear();
  outputs_.clear();
  pending_.clear();
  blocks_ = {};
}

const SharedBlock* RegionCall::block_of(const void* data) const {
  const auto found = std::ranges::find_if(blocks_, [&](auto* block) { return block->holds(data); });
  return found == blocks_.end() ? nullptr : *found;
}

void RegionCall::add_output(const TenonTensor& tensor, Tensor* pending) {
  outputs_.push_back(tensor);
  pending_.push_back(pending);
}

void* RegionCall::allocate_output(size_t index, DType dtype, std::span<const int64_t> dims) {
  if (index >= pending_.size() || pending_[index] == nullptr) {
    raise(ErrorCode::InvalidArgument, "output {} does not exist or already has its memory", index);
  }
  const TenonTensor& planned = outputs_[index];
  const auto planned_dtype = static_cast<DType>(planned.dtype);
  if (dtype == DType::Undefined) dtype = planned_dtype;
  if (dtype == DType::Undefined) {
    raise(ErrorCode::InvalidArgument, "output {} needs a type: the model declares none", index);
  }
  const std::span known(planned.dims, std::max(planned.rank, 0));
  const auto fits = [](int64_t wanted, int64_t dim) { return wanted < 0 || wanted == dim; };
  if ((planned_dtype != DType::Undefined && dtype != planned_dtype) ||
      (planned.rank >= 0 && !std::ranges::equal(known, dims, fits))) {
    raise(ErrorCode::InvalidArgument, "output {} must be {} {}, not {} {}", index,
          dtype_name(planned_dtype), shape_text(known), dtype_name(dtype), shape_text(dims));
  }
  *pending_[index] = Tensor::allocate(dtype, {dims.begin(), dims.end()}).get();
  return std::exchange(pending_[index], nullptr)->data();
}

Status RegionCall::execute(DelegatePool& pool, const TenonGraph& graph, uint64_t shape_id,
                           const OptionView& options, ThreadBudget& threads,
                           const StopCheck* stop) {
  const auto is_pending = [](const Tensor* tensor) { return tensor != nullptr; };
  const auto is_empty = [](const TenonTensor& tensor) { return tensor.byte_size == 0; };
  if (std::ranges::none_of(pending_, is_pending) && std::ranges::all_of(outputs_, is_empty)) {
    return {};
  }
  scratch_.reset();
  stop_ = stop;
  const ThreadBudget::Lease lease(threads);
  const size_t count = std::min(lease.count(), pool.request().threads);
  Status status = pool.execute({inputs_, outputs_, graph, shape_id, options, count, *this});
  const auto missing = std::ranges::find_if(pending_, is_pending);
  if (!status || missing == pending_.end()) return status;
  return make_error(ErrorCode::Failed, "execute did not call allocate_output for output {}",
                    missing - pending_.begin());
}

Tensor copy_of(const Tensor& tensor) {
  return Tensor::copy(tensor.dtype(), tensor.shape(), tensor.data(), tensor.byte_size()).get();
}

void keep_strings(Tensor& output) {
  if (output.dtype() == DType::String) output = copy_of(output);
}

void run_region(DelegatePool& pool, const RegionAtShape& region, ThreadBudget& threads,
                std::vector<Tensor>& values) {
  const TenonGraph& raw = region.view.raw();
  const std::span<const ValueId> ids = region.view.value_ids();
  const std::span outputs(raw.outputs, raw.output_count);
  RegionCall call;
  for (const int32_t index : std::span(raw.inputs, raw.input_count)) {
    call.add_input(describe_tensor(values[ids[index]]));
  }
  for (const int32_t index : outputs) {
    const Value& value = region.graph.value(ids[index]);
    Tensor& output = values[ids[index]];
    if (value.is_static()) {
      output = Tensor::allocate(value.dtype, *value.shape).get();
      call.add_output(describe_tensor(output), nullptr);
    } else {
      call.add_output(describe_tensor(value.dtype, value.shape ? &*value.shape : nullptr, false),
                      &output);
    }
  }
  call.execute(pool, raw, region.shape_id, *pool.request().options, threads, nullptr).get();
  for (const int32_t index : outputs) keep_strings(values[ids[index]]);
}

void run_once(DelegateFactory& factory, ThreadBudget& threads, const Graph& graph,
              std::span<const Match> matches, std::span<const ValueId> outputs,
              std::vector<Tensor>& values) {
  const auto region = std::make_shared<HeldView>();
  region->graph = &graph;
  region->view.assign(graph, matches, outputs);
  const std::shared_ptr<DelegatePool> pool = factory.new_pool(region).get();
  run_region(*pool, {graph, region->view, pool->shape_id()}, threads, values);
}

}  // namespace tenon
