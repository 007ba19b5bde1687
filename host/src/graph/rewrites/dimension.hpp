// Sizes that are not known yet, but can be told to be equal.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace tenon::rewrites {

/// A number times some unknown sizes, as in 12 * batch * length.
struct Dim {
  int64_t factor = 1;
  /// Sorted.
  std::vector<int32_t> symbols = {};

  bool is_number() const { return symbols.empty(); }
  bool is(int64_t number) const { return is_number() && factor == number; }
  auto operator<=>(const Dim&) const = default;
};

using Dims = std::vector<Dim>;

/// Nothing if it overflows or grows unwieldy.
std::optional<Dim> product_of(std::span<const Dim> dims);
/// Nothing unless the division is exact for all sizes.
std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor);

class Symbols {
 public:
  /// A size that is equal to no other.
  Dim fresh() { return {1, {count_++}}; }
  Dims fresh(size_t count);
  Dim or_fresh(std::optional<Dim> dim) { return dim ? std::move(*dim) : fresh(); }

  /// Broadcasting the same sizes gives the same symbol, in any order and however often, so a
  /// size survives every residual connection of a model.
  Dim broadcast(const Dim& a, const Dim& b);
  Dims broadcast(Dims a, Dims b);

 private:
  int32_t count_ = 0;
  std::map<Dims, Dim> by_members_;
  std::map<Dim, Dims> members_;
};

}  // namespace tenon::rewrites
