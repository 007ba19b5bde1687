// What sets one case apart from another, in the words of a report.
#pragma once

#include <map>
#include <set>

#include "graph/graph.hpp"

namespace tenon::check {

struct Facet {
  /// "Conv strides are all different".
  std::string text;
  /// Whether it is also to be tried together with each other such facet.
  bool is_paired = true;
};

/// Of its operators, their attributes, and the shapes, types and kinds of its operands.
std::vector<Facet> facets_of(const Graph& graph);

/// Finds the attributes and the inputs that no drawn case varies.
class BlindSpots {
 public:
  void add(const Graph& graph);
  /// Lines such as "LSTM with another clip", for these operators.
  std::vector<std::string> of(const std::set<std::string>& operators) const;

 private:
  struct Seen {
    Node example;
    std::set<std::string, std::less<>> varied;
  };

  std::map<std::string, Seen> by_operator_;
};

}  // namespace tenon::check
