#include "services/constant_store.hpp"

#include "base/error.hpp"
#include "platform/process_cache.hpp"

namespace tenon {

std::shared_ptr<ConstantStore> ConstantStore::shared_by(const Digest& packer) {
  return ProcessCache<ConstantStore>::share(packer, std::make_shared<ConstantStore>());
}

std::shared_ptr<ConstantStore::Slot> ConstantStore::slot_for(const Digest& key) {
  const std::lock_guard lock(mutex_);
  if (slots_.size() >= sweep_at_) {
    std::erase_if(slots_, [](const auto& item) {
      if (item.second.use_count() > 1) return false;
      const std::lock_guard idle(item.second->mutex);
      return item.second->entry.expired();
    });
    sweep_at_ = (2 * slots_.size()) + 64;
  }
  std::shared_ptr<Slot>& slot = slots_[key];
  if (!slot) slot = std::make_shared<Slot>();
  return slot;
}

Result<StoredConstantPtr> ConstantStore::get(const Digest& key, const Make& make) {
  const std::shared_ptr<Slot> slot = slot_for(key);
  const std::lock_guard lock(slot->mutex);
  if (StoredConstantPtr entry = slot->entry.lock()) return entry;
  Result<SharedBytes> bytes = guarded(make);
  if (!bytes) return bytes.error();
  auto entry = std::make_shared<const StoredConstant>(StoredConstant{key, std::move(*bytes)});
  slot->entry = entry;
  return entry;
}

}  // namespace tenon
