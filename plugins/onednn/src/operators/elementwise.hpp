// Lets another operator begin a chain of elementwise nodes.
#pragma once

#include "steps/elementwise.hpp"

namespace tenon::onednn {

/// `chain` has computed `running`. Adds the nodes that follow, and defines the last one's output.
void finish_chain(Builder& builder, Chain& chain, Value running);

}  // namespace tenon::onednn
