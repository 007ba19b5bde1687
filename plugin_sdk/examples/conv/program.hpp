// What the compiler hands to the runtime. It may be written on x86-64 and read on Arm, so it holds
// no pointer, and only fields of fixed width with no padding between them.
#pragma once

#include <cstdint>
#include <memory>
#include <tenon/plugin.hpp>

namespace conv {

/// Names the layout below. Change it whenever that changes.
inline constexpr const char* kBlobTag = "conv program 1";
inline constexpr int64_t kMostLanes = 16;

/// Where a tensor lies during a run.
struct Place {
  enum Home : int64_t { Input, Output, Arena } home;
  /// Which input or output of the region, or the offset in the arena.
  int64_t at;
};

struct Axis {
  int64_t input, output, kernel, stride, dilation, before;
};

/// One match. The channels and the filters are those of one group.
struct Layer {
  Place from, to;
  int64_t batch, groups, channels, filters;
  Axis height, width;
  float low, high;
};

/// A blob is this, and then a Layer for each of the region's matches.
struct Header {
  int64_t lanes, arena_bytes;
};

/// Needs no device.
std::string compile_region(tenon::plugin::Graph graph, int64_t lanes);
/// Needs no compiler.
std::unique_ptr<tenon::plugin::Delegate> load_region(
    const tenon::plugin::BackendInitContext& context);

}  // namespace conv
