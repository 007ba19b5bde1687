// What the loss operators share with Softmax.
#pragma once

#include "core/call.hpp"

namespace tenon::portable {

/// Softmax, or its logarithm, along the middle axis of `around`. For float and double.
template <class T>
void softmax_along(Call& call, const Around& around, bool logarithm, const T* x, T* y);

}  // namespace tenon::portable
