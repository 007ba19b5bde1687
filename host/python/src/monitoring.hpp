// Counters, backends' states and reloads' reports, as tuples in the order of _types.py's fields.
#pragma once

#include <tenon/module.hpp>

#include "calls.hpp"

namespace tenon::python {

nb::tuple describe_counters(const Counters& counters);
nb::list describe_states(const std::vector<BackendState>& states);
nb::tuple describe_reload(const ReloadReport& report);

}  // namespace tenon::python
