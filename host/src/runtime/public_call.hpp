// The border of the public API.
#pragma once

#include "base/error.hpp"
#include "services/services.hpp"

namespace tenon {

/// Runs `call`, which throws on failure, unless a fork has left this host's locks unsafe.
template <class Call>
auto public_call(const Services& services, const Call& call) -> Result<decltype(call())> {
  return guarded([&]() -> Result<decltype(call())> {
    const ForkWatch::Call watched(services.forks);
    if constexpr (std::is_void_v<decltype(call())>) {
      call();
      return {};
    } else {
      return call();
    }
  });
}

}  // namespace tenon
