// What lowering a region at one shape did, so that another shape need lower only what differs.
#pragma once

#include <memory_resource>
#include <utility>
#include <vector>

#include "engine/program.hpp"
#include "engine/region.hpp"

namespace tenon::onednn {

struct Journal {
  /// A node that was lowered, with those that it absorbed. It made the steps, the buffers and the
  /// holds from its own first ones to the next group's.
  struct Group {
    int32_t node;
    uint32_t first_step;
    uint32_t first_buffer;
    uint32_t first_hold;
    uint32_t node_count = 0;
  };
  /// From then on, the value was held as this view.
  struct Hold {
    int32_t value;
    const View* view;
  };

  void record_shapes(plugin::Graph graph);
  /// For each value, whether it has another shape in this graph, or is another constant.
  std::vector<bool> changed_values(plugin::Graph graph) const;
  /// For each group, whether it depends on those values.
  std::vector<bool> stale_groups(const Region& region, const std::vector<bool>& changed) const;

  /// The last one only ends the others.
  std::vector<Group> groups;
  /// For each node; -1 until it is lowered or absorbed.
  std::vector<int32_t> group_of;
  std::vector<Hold> holds;
  /// Each is a group, and a buffer that it made an output or gave slack to.
  std::vector<std::pair<int32_t, int>> alterations;
  /// The views of the holds.
  std::pmr::monotonic_buffer_resource memory;
  Program program;

 private:
  /// What identifies each value that is not fixed, one after another.
  std::vector<int64_t> signatures_;
};

}  // namespace tenon::onednn
