// Which facets, and pairs of them, a backend has accepted and been tested on.
#pragma once

#include <unordered_map>

#include "tools/check/facets.hpp"

namespace tenon::check {

class Coverage {
 public:
  /// A case's facets, numbered; those that are paired come first.
  struct Marks {
    std::vector<uint32_t> ids;
    size_t paired = 0;
  };

  explicit Coverage(uint8_t times_each_pair) : times_each_pair_(times_each_pair) {}

  /// Notes that the backend accepts such a case. `is_new` tells whether it shows anything new.
  Marks accept(const Graph& graph, bool* is_new = nullptr);
  /// How much testing that case would add; 0 if nothing. A facet outweighs any number of pairs.
  size_t gain(const Marks& marks) const;
  void count_as_tested(const Marks& marks);

  /// "41 settings and 613 pairs of them".
  std::string summary() const;
  /// What was accepted and never tested: single facets first.
  std::vector<std::string> untested() const;

 private:
  struct Pair {
    bool is_accepted = false;
    uint8_t times_tested = 0;
  };

  static size_t pair_index(size_t a, size_t b);
  template <class Visit>
  static void for_each_pair(const Marks& marks, const Visit& visit);

  uint8_t times_each_pair_;
  std::unordered_map<std::string, uint32_t> ids_;
  /// By id.
  std::vector<std::string> texts_;
  std::vector<size_t> times_tested_;
  /// By pair_index().
  std::vector<Pair> pairs_;
};

}  // namespace tenon::check
