#include "bridge/remote/lent_blocks.hpp"

#include <algorithm>

namespace tenon {

LentBlocks::LentBlocks(WorkerCall& call, const ExecuteRequest& request) {
  // Fewer than a lane's slots, so that none of this run's is the next to go.
  constexpr size_t kMostLent = kLaneBlocks / 2;
  auto& mapped = call.lane().blocks;
  std::vector<int64_t> new_slots;
  for (const auto tensors : {request.inputs, request.outputs}) {
    for (const TenonTensor& tensor : tensors) {
      const SharedBlock* block = request.memory.block_of(tensor.data);
      if (block == nullptr || find(tensor) || lent_.size() == kMostLent) continue;
      auto entry = std::ranges::find(mapped, block->id(), &std::pair<uint64_t, int64_t>::first);
      if (entry == mapped.end()) {
        if (mapped.size() < kLaneBlocks) mapped.emplace_back(0, std::ssize(mapped));
        entry = mapped.end() - 1;
        entry->first = block->id();
        new_slots.push_back(entry->second);
        call.attach(block->memory().file);
      }
      lent_.emplace_back(block, entry->second);
      std::rotate(mapped.begin(), entry, entry + 1);
    }
  }
  call.out().list(new_slots.data(), new_slots.size());
}

std::optional<WireTensor> LentBlocks::find(const TenonTensor& tensor) const {
  for (const auto& [block, slot] : lent_) {
    if (!block->holds(tensor.data)) continue;
    const auto offset = static_cast<const std::byte*>(tensor.data) - block->memory().bytes.get();
    return WireTensor{tensor.dtype, tensor.rank, static_cast<uint64_t>(offset), tensor.byte_size,
                      slot};
  }
  return std::nullopt;
}

}  // namespace tenon
