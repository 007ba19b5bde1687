// The delegate: a region's nodes, run in order.
#pragma once

#include <atomic>
#include <memory>
#include <tenon/kit/shape_cache.hpp>
#include <tenon/plugin/backend.hpp>
#include <vector>

#include "core/memory_plan.hpp"

namespace tenon::portable {

/// Serves every shape, and is reentrant: all that a run changes lives in its scratch memory.
class Region final : public plugin::Delegate {
 public:
  explicit Region(plugin::Graph graph);

  plugin::Status execute(const plugin::ExecuteContext& context) override;
  size_t kept_bytes() const override;

 private:
  /// The arena at one shape.
  struct Layout {
    std::vector<size_t> offsets;
    size_t bytes = 0;
  };

  plugin::Status run_nodes(const plugin::ExecuteContext& context, const size_t* offsets,
                           size_t arena_bytes);

  /// By node.
  std::vector<const Operator*> operators_;
  std::vector<std::shared_ptr<const void>> prepared_;
  MemoryPlan plan_;
  kit::ShapeCache<Layout> layouts_;
  /// Learnt from a run, so that later ones take their temporaries in one piece.
  std::atomic<size_t> temporary_bytes_ = 0;
};

}  // namespace tenon::portable
