// The delegate: a region's nodes, run in order.
#pragma once

#include <atomic>
#include <tenon/plugin/backend.hpp>

#include "core/memory_plan.hpp"

namespace tenon::portable {

/// Reentrant: all that a run changes lives in its scratch memory.
class Region final : public plugin::Delegate {
 public:
  explicit Region(plugin::Graph graph);

  plugin::Status execute(const plugin::ExecuteContext& context) override;
  size_t kept_bytes() const override;

 private:
  plugin::Graph graph_;
  std::vector<const Operator*> operators_;
  MemoryPlan plan_;
  /// Learnt from a run, so that later ones take their temporaries in one piece.
  std::atomic<size_t> temporary_bytes_ = 0;
};

}  // namespace tenon::portable
