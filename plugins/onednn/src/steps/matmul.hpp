// Products whose right side is computed, and so is packed as the step runs.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

/// Both sides have at least two axes, and those before the last two broadcast.
View emit_matmul(Builder& builder, const View& left, const View& right);

}  // namespace tenon::onednn
