// Finds where a backend's answers depart from the fallback's.
#pragma once

#include <functional>
#include <tenon/program.hpp>

namespace tenon {

struct Divergence {
  /// The model's own nodes that one match stands for, in order; there is at least one.
  std::vector<std::string> nodes;
  std::string backend;
  std::string pattern;
  /// False if the match is right when it runs alone, and wrong only in its region.
  bool alone = true;
  /// Printable.
  std::string detail = {};
};

struct Comparison {
  /// In the order that they run. Each had the right inputs, so each is a fault of its own.
  std::vector<Divergence> divergences;
  /// What was compared.
  size_t regions = 0;
  size_t matches = 0;
  /// The model's nodes that the fallback cannot run, so that nothing says what is right.
  std::vector<std::string> unchecked;
};

/// Feeds each region of another backend, and then each of its matches, the inputs that the fallback
/// computed. `on_match` is told of each match's first node, for progress.
Result<Comparison> compare(const Host& host, const Method& method, std::span<const Tensor> inputs,
                           const std::function<void(std::string_view node)>& on_match = {});

}  // namespace tenon
