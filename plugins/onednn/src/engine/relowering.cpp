// Lowers a region at a new shape by lowering only the groups of nodes that the shape changes. Each
// takes the same steps and buffers as before, so the other groups' steps can stay as they are.
#include <algorithm>

#include "engine/builder.hpp"

namespace tenon::onednn {
namespace {

bool is_same_view(const View& a, const View& b) {
  if (a.place.buffer != b.place.buffer || a.place.dtype != b.place.dtype ||
      a.place.offset != b.place.offset || !(a.place.coding == b.place.coding) || a.dims != b.dims) {
    return false;
  }
  for (size_t axis = 0; axis < a.rank(); ++axis) {
    if (a.dims[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

}  // namespace

bool Builder::lower_changes(const std::shared_ptr<const Journal>& base, const Lower& lower) {
  const std::vector<bool> changed = base->changed_values(graph_);
  const std::vector<bool> stale = base->stale_groups(region_, changed);
  if (3 * static_cast<size_t>(std::count(stale.begin(), stale.end(), true)) > 2 * stale.size()) {
    return false;
  }
  program_.steps = base->program.steps;
  program_.buffers = base->program.buffers;
  program_.owned = {base};
  workspace_ = base->program.workspace;
  journal_->group_of = base->group_of;
  for (int32_t& group : journal_->group_of) group = stale[group] ? -1 : group;

  for (size_t index = 0; index < stale.size(); ++index) {
    const Journal::Group& group = base->groups[index];
    const Journal::Group& next = base->groups[index + 1];
    const plugin::Span<Journal::Hold> holds(base->holds.data() + group.first_hold,
                                            next.first_hold - group.first_hold);
    if (!stale[index]) {
      for (const Journal::Hold& kept : holds) views_[kept.value] = kept.view;
      continue;
    }
    group_ = static_cast<int32_t>(index);
    current_node_ = group.node;
    next_step_ = group.first_step;
    next_buffer_ = group.first_buffer;
    end_buffer_ = next.first_buffer;
    journal_->holds.clear();
    absorbed_count_ = 0;
    absorb(node(group.node));
    lower(*this, node(group.node));
    if (next_step_ != next.first_step || absorbed_count_ != group.node_count ||
        !holds_alike(holds, changed)) {
      return false;
    }
  }
  return journal_->group_of == base->group_of;
}

bool Builder::holds_alike(plugin::Span<Journal::Hold> before,
                          const std::vector<bool>& changed) const {
  const std::vector<Journal::Hold>& now = journal_->holds;
  return std::equal(before.begin(), before.end(), now.begin(), now.end(),
                    [&](const Journal::Hold& a, const Journal::Hold& b) {
                      return a.value == b.value &&
                             (changed[a.value] || is_same_view(*a.view, *b.view));
                    });
}

}  // namespace tenon::onednn
