// Where com.microsoft::GroupQueryAttention has each of its inputs.
#pragma once

#include <cstddef>

namespace tenon::kit {

/// A struct, so that a kernel's class can inherit the names.
struct GqaInput {
  enum : size_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    /// seqlens_k: each sequence's length less 1.
    kLasts,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    /// query_seqlens.
    kCounts,
  };
};

}  // namespace tenon::kit
