// The statistics of instance and group norms, with the channels left last in memory.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

/// Each is [count, channels], so a group's figure is repeated for its channels.
struct GroupMoments {
  View mean;
  /// 1 / sqrt(variance + epsilon)
  View factor;
};

/// `pixels` is a row-major [count, ..., channels].
GroupMoments emit_group_moments(Builder& builder, const View& pixels, size_t groups, float epsilon);

}  // namespace tenon::onednn
