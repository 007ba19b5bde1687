// Bytes that a backend derives from constants, kept once.
#pragma once

#include <functional>
#include <mutex>
#include <tenon/result.hpp>
#include <unordered_map>

#include "base/bytes.hpp"
#include "base/hash.hpp"

namespace tenon {

struct StoredConstant {
  /// Of the layout, the source constants' ids and the size.
  Digest key;
  SharedBytes bytes;
};

using StoredConstantPtr = std::shared_ptr<const StoredConstant>;

/// An entry lives while somebody holds it.
class ConstantStore {
 public:
  using Make = std::function<Result<SharedBytes>()>;

  /// The process's store for all backends that pack alike. `packer` must cover the plugin's code,
  /// its device's fingerprint and its open options.
  static std::shared_ptr<ConstantStore> shared_by(const Digest& packer);

  /// Calls `make` if the entry is missing: on one thread, while others that want it wait.
  Result<StoredConstantPtr> get(const Digest& key, const Make& make);

 private:
  struct Slot {
    std::mutex mutex;
    std::weak_ptr<const StoredConstant> entry;
  };

  std::shared_ptr<Slot> slot_for(const Digest& key);

  std::mutex mutex_;
  std::unordered_map<Digest, std::shared_ptr<Slot>, DigestHash> slots_;
  size_t sweep_at_ = 0;
};

}  // namespace tenon
