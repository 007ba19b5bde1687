// What plans hold that is worth storing.
#pragma once

#include "plan/plan.hpp"

namespace tenon {

/// From the first stages of one method. Checksums are left for the writer.
SavedWork saved_work_of(const MethodBackends& backends, std::span<const PlanPtr> plans);

}  // namespace tenon
