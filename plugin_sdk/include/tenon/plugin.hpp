// The C++17 helpers over the plugin ABI: derive from Backend and Delegate, then TENON_PLUGIN(Type).
#pragma once

#include <tenon/plugin/backend.hpp>  // IWYU pragma: export
#include <tenon/plugin/buffers.hpp>  // IWYU pragma: export
#include <tenon/plugin/context.hpp>  // IWYU pragma: export
#include <tenon/plugin/entry.hpp>    // IWYU pragma: export
#include <tenon/plugin/graph.hpp>    // IWYU pragma: export
#include <tenon/plugin/options.hpp>  // IWYU pragma: export
#include <tenon/plugin/result.hpp>   // IWYU pragma: export
#include <tenon/plugin/tensor.hpp>   // IWYU pragma: export
