// All of Tenon's C++ API.
#pragma once

#include <tenon/compile.hpp>     // IWYU pragma: export
#include <tenon/deployment.hpp>  // IWYU pragma: export
#include <tenon/host.hpp>        // IWYU pragma: export
#include <tenon/module.hpp>      // IWYU pragma: export
#include <tenon/program.hpp>     // IWYU pragma: export
#include <tenon/session.hpp>     // IWYU pragma: export
