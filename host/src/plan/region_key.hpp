// When two regions are the same work.
#pragma once

#include <tenon/plugin_abi.h>

#include "base/hash.hpp"

namespace tenon {

/// Equal for regions that differ only in names; with `any_shape`, also in dimensions and per-shape
/// constants. Programs store their blobs under it, so it must never change.
Digest region_key(const TenonGraph& region, bool any_shape);

}  // namespace tenon
