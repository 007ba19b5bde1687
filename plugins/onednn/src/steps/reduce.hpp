// Sums and maxima along axes.
#pragma once

#include <bitset>

#include "engine/builder.hpp"

namespace tenon::onednn {

enum class Reduction { Sum, Mean, Largest };
using Axes = std::bitset<kHighestRank>;

/// The result keeps the reduced axes, with one element each.
View emit_reduction(Builder& builder, Reduction reduction, const View& input, Axes axes);

}  // namespace tenon::onednn
