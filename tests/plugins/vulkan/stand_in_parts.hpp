// What the stand-in's files share.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>

#include "stand_in.hpp"

namespace tenon::test {

/// The real function that `replacement` stands for.
template <auto replacement>
decltype(replacement) real = nullptr;

template <auto replacement>
PFN_vkVoidFunction replace(PFN_vkVoidFunction found) {
  real<replacement> = reinterpret_cast<decltype(replacement)>(found);
  return reinterpret_cast<PFN_vkVoidFunction>(replacement);
}

/// Each gives `found` for a function that is not its own.
PFN_vkVoidFunction replaced_for_memory(std::string_view name, PFN_vkVoidFunction found);
PFN_vkVoidFunction replaced_for_pipelines(std::string_view name, PFN_vkVoidFunction found);

}  // namespace tenon::test
