// The hash that scikit-learn's FeatureHasher gives its features.
#include <cstring>

#include "core/operators.hpp"
#include "kernels/string_elements.hpp"

namespace tenon::portable {
namespace {

uint32_t rotated_left(uint32_t word, unsigned bits) { return word << bits | word >> (32U - bits); }

/// MurmurHash3's 32-bit form, on a little-endian CPU.
uint32_t murmur_hash_of(std::string_view bytes, uint32_t seed) {
  uint32_t hash = seed;
  for (size_t at = 0; at < bytes.size(); at += sizeof(hash)) {
    const size_t length = std::min(sizeof(hash), bytes.size() - at);
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + at, length);
    hash ^= rotated_left(word * 0xCC9E2D51U, 15) * 0x1B873593U;
    if (length == sizeof(hash)) hash = (rotated_left(hash, 13) * 5) + 0xE6546B64U;
  }
  hash ^= static_cast<uint32_t>(bytes.size());
  hash = (hash ^ hash >> 16U) * 0x85EBCA6BU;
  hash = (hash ^ hash >> 13U) * 0xC2B2AE35U;
  return hash ^ hash >> 16U;
}

void murmur_hash(Call& call) {
  const DType dtype = call.in(0).dtype();
  const auto seed = static_cast<uint32_t>(call.integer("seed"));
  const auto element = [&](int64_t i) -> std::string_view {
    if (dtype == DType::String) return text_of(read_strings(call, 0)[i]);
    return {call.in_bytes(0) + (i * element_size(dtype)), element_size(dtype)};
  };
  auto* y = reinterpret_cast<uint32_t*>(call.out_bytes());
  const int64_t count = size_of(call.out());
  for (int64_t i = 0; i < count; ++i) y[i] = murmur_hash_of(element(i), seed);
}

}  // namespace

Operators hashing_operators() {
  return {{"com.microsoft::MurmurHash3", murmur_hash, nullptr, true}};
}

}  // namespace tenon::portable
