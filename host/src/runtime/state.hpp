// What the public handles point to.
#pragma once

#include <mutex>
#include <tenon/program.hpp>

#include "catalog/catalog.hpp"

namespace tenon {

struct HostState {
  /// As given, for a rescan.
  HostOptions options;
  std::shared_ptr<Services> services;

  std::shared_ptr<Catalog> catalog() const {
    const std::lock_guard lock(mutex_);
    return catalog_;
  }
  void set_catalog(std::shared_ptr<Catalog> catalog) {
    const std::lock_guard lock(mutex_);
    catalog_.swap(catalog);
  }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Catalog> catalog_;
};

/// The way from a handle to its state and back.
struct Access {
  template <class Handle>
  static const auto& state(const Handle& handle) {
    return handle.state_;
  }
  template <class Handle, class State>
  static Handle make(std::shared_ptr<State> state) {
    return Handle(std::move(state));
  }
};

}  // namespace tenon
