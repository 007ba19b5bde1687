// Pools over a window. Images are row-major, with their channels last.
#pragma once

#include "engine/builder.hpp"
#include "steps/window.hpp"

namespace tenon::onednn {

enum class Pool { Max, Average, AverageWithPadding };

/// The images are float32, or for a maximum, bytes with slack.
void emit_pool(Builder& builder, Pool pool, const View& input, const Window& window,
               const View& output);

}  // namespace tenon::onednn
