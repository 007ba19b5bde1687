#include "graph/rewrites/dimension.hpp"

#include <algorithm>
#include <iterator>

namespace tenon::rewrites {
namespace {

// Keeps the work for each node constant, whatever the model.
constexpr size_t kMaxSymbols = 16;

}  // namespace

std::optional<Dim> product_of(std::span<const Dim> dims) {
  Dim product;
  for (const Dim& dim : dims) {
    if (__builtin_mul_overflow(product.factor, dim.factor, &product.factor)) return std::nullopt;
    product.symbols.insert(product.symbols.end(), dim.symbols.begin(), dim.symbols.end());
  }
  if (product.factor == 0) return Dim{0};
  if (product.symbols.size() > kMaxSymbols) return std::nullopt;
  std::ranges::sort(product.symbols);
  return product;
}

std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor) {
  if (divisor.factor <= 0 || dividend.factor % divisor.factor != 0 ||
      !std::ranges::includes(dividend.symbols, divisor.symbols)) {
    return std::nullopt;
  }
  Dim quotient{dividend.factor / divisor.factor};
  std::ranges::set_difference(dividend.symbols, divisor.symbols,
                              std::back_inserter(quotient.symbols));
  return quotient;
}

Dims Symbols::fresh(size_t count) {
  Dims dims(count);
  for (Dim& dim : dims) dim = fresh();
  return dims;
}

Dim Symbols::broadcast(const Dim& a, const Dim& b) {
  if (a == b || b.is(1)) return a;
  if (a.is(1) || b.is_number()) return b;
  if (a.is_number()) return a;
  const auto members_of = [&](const Dim& dim) {
    const auto found = members_.find(dim);
    return found == members_.end() ? Dims{dim} : found->second;
  };
  Dims members;
  std::ranges::set_union(members_of(a), members_of(b), std::back_inserter(members));
  if (members.size() > kMaxSymbols) return fresh();
  const auto [entry, is_new] = by_members_.try_emplace(members);
  if (is_new) {
    entry->second = fresh();
    members_[entry->second] = std::move(members);
  }
  return entry->second;
}

Dims Symbols::broadcast(Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  const size_t skipped = a.size() - b.size();
  for (size_t i = 0; i < b.size(); ++i) a[skipped + i] = broadcast(a[skipped + i], b[i]);
  return a;
}

}  // namespace tenon::rewrites
