#include "base/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.hpp"

namespace tenon {

std::string Digest::hex() const { return formatted("{:016x}{:016x}", high, low); }

void Hasher::grow(size_t more) {
  constexpr size_t kSpare = 256;
  buffer_.resize((2 * size_) + more + kSpare);
}

Digest digest_of(const void* bytes, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(bytes, size);
  return {hash.low64, hash.high64};
}

}  // namespace tenon
