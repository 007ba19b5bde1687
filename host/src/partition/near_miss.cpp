#include "partition/near_miss.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tenon {
namespace {

std::string operators_of(const Term& term) {
  std::vector<std::string> names;
  for (const OperatorName& name : term.operators) {
    names.push_back(printable(name.domain.empty() ? name.op : name.domain + "::" + name.op));
    if (name.version != 0) names.back() += formatted("@{}", name.version);
  }
  return join(names, " or ");
}

int parent_of(const Pattern& pattern, int term) {
  for (int i = 0; i < term; ++i) {
    if (std::ranges::count(pattern.terms[i].inputs, term) > 0) return i;
  }
  return kNone;
}

// "input 1 of Conv"; braces have no order.
std::string place_of(const Pattern& pattern, const Term& term, const Node& reader) {
  int index = static_cast<int>(&term - pattern.terms.data());
  int parent = parent_of(pattern, index);
  while (!pattern.terms[parent].fits(reader)) parent = parent_of(pattern, index = parent);
  const Term& owner = pattern.terms[parent];
  if (owner.commutative) return "an input of " + printable(reader.op);
  return formatted("input {} of {}", std::ranges::find(owner.inputs, index) - owner.inputs.begin(),
                   printable(reader.op));
}

}  // namespace

NearMisses::NearMisses(const Graph& graph, const Links& links, const PatternSet& patterns)
    : graph_(graph), links_(links), patterns_(patterns), readers_(graph.values.size()) {
  for (const NodeId id : links.order) {
    for (const ValueId input : graph.node(id).inputs) {
      if (input != kNone) readers_[input].push_back(id);
    }
  }
}

std::string NearMisses::source_of(ValueId value) const {
  if (value == kNone) return "it is omitted";
  if (graph_.value(value).constant) return "it is a constant";
  if (links_.producer[value] == kNone) return "it is an input of the graph";
  const Node& maker = graph_.node(links_.producer[value]);
  const auto place = std::ranges::find(maker.outputs, value) - maker.outputs.begin();
  if (place == 0) return "it comes from " + printable(maker.op);
  return formatted("it is output {} of {}", place, printable(maker.op));
}

// The nodes from `from` back to one that fits the term, that one included.
std::optional<std::vector<NodeId>> NearMisses::path_to(const Term& term, NodeId from,
                                                       int steps) const {
  constexpr size_t kMostInputs = 3;
  const std::vector<ValueId>& inputs = graph_.node(from).inputs;
  for (size_t i = 0; steps > 0 && i < std::min(inputs.size(), kMostInputs); ++i) {
    const NodeId maker = inputs[i] == kNone ? kNone : links_.producer[inputs[i]];
    if (maker == kNone) continue;
    auto path =
        term.fits(graph_.node(maker)) ? std::vector{maker} : path_to(term, maker, steps - 1);
    if (!path) continue;
    path->insert(path->begin(), from);
    return path;
  }
  return std::nullopt;
}

NearMisses::Miss NearMisses::wrong_source(size_t pattern, const Term& term, ValueId value,
                                          NodeId reader) const {
  constexpr int kMostBetween = 2;
  const std::string need = formatted(
      "{} needs {} to come from {}, but ", patterns_.full_name(pattern),
      place_of(patterns_.patterns()[pattern], term, graph_.node(reader)), operators_of(term));
  const NodeId maker = value == kNone ? kNone : links_.producer[value];
  std::optional<std::vector<NodeId>> path;
  if (maker != kNone && !term.fits(graph_.node(maker))) path = path_to(term, maker, kMostBetween);
  if (!path) return {need + source_of(value)};
  std::vector<std::string> between;
  for (size_t i = path->size() - 1; i-- > 0;) {
    between.push_back(printable(graph_.node((*path)[i]).op));
  }
  return {formatted("{}{} {} in between", need, join(between, " and "),
                    between.size() == 1 ? "lies" : "lie"),
          path->back()};
}

std::string NearMisses::missing_operand(size_t pattern, const Term& term, NodeId reader) const {
  return formatted("{} needs {}, but it is omitted", patterns_.full_name(pattern),
                   place_of(patterns_.patterns()[pattern], term, graph_.node(reader)));
}

std::string NearMisses::two_values(size_t pattern, const Term& term, ValueId first,
                                   ValueId second) const {
  return formatted("{} needs its {} to be one value, but it is both {} and {}",
                   patterns_.full_name(pattern),
                   in_quotes(patterns_.patterns()[pattern].names[term.name]),
                   in_quotes(graph_.value(first).name),
                   second == kNone ? "omitted" : in_quotes(graph_.value(second).name));
}

std::string NearMisses::taken_elsewhere(size_t pattern, NodeId node) const {
  return formatted("{} also needs {}, which goes to another match or backend",
                   patterns_.full_name(pattern), graph_.node(node).label());
}

std::string NearMisses::hidden_value(size_t pattern, ValueId value,
                                     std::span<const NodeId> nodes) const {
  const std::vector<NodeId>& readers = readers_[value];
  const auto other =
      std::ranges::find_if(readers, [&](NodeId id) { return std::ranges::count(nodes, id) == 0; });
  std::string why = "is needed outside the match";
  if (other != readers.end()) {
    why += ", by " + graph_.node(*other).label();
  } else if (std::ranges::count(graph_.outputs, value) > 0) {
    why += ", as an output of the graph";
  } else if (!graph_.value(value).is_static()) {
    why = "has a shape that depends on data";
  } else if (!readers.empty()) {
    why =
        formatted("{} reads where the pattern has an operand", graph_.node(readers.back()).label());
  }
  return formatted("{} would hide {}, which {}", patterns_.full_name(pattern),
                   in_quotes(graph_.value(value).name), why);
}

// Follows the pattern towards its root, for as long as the graph does.
void NearMisses::climb(size_t index, int term, NodeId start, Reasons& reasons) const {
  const Pattern& pattern = patterns_.patterns()[index];
  NodeId at = start;
  for (size_t fitted = 1; (term = parent_of(pattern, term)) != kNone;) {
    const ValueId value = graph_.node(at).output(0);
    if (value == kNone) return;
    const Term& next = pattern.terms[term];
    const std::vector<NodeId>& readers = readers_[value];
    const auto found =
        std::ranges::find_if(readers, [&](NodeId id) { return next.fits(graph_.node(id)); });
    if (found != readers.end()) {
      at = *found;
      ++fitted;
      if (reasons.share(at, start)) return;
    } else if (!next.optional) {
      const std::string fact = readers.empty()
                                   ? "its result leaves the graph"
                                   : "it is followed by " + printable(graph_.node(readers[0]).op);
      return reasons.note_miss(
          start, fitted,
          formatted("{} needs {} to be followed by {}, but {}", patterns_.full_name(index),
                    printable(graph_.node(at).op), operators_of(next), fact));
    }
  }
}

void NearMisses::explain_from_below(NodeId node, Reasons& reasons) const {
  for (const size_t index : patterns_.mentioning(graph_.node(node))) {
    const std::vector<Term>& terms = patterns_.patterns()[index].terms;
    for (int term = 1; term < std::ssize(terms); ++term) {
      if (terms[term].fits(graph_.node(node))) climb(index, term, node, reasons);
    }
  }
}

}  // namespace tenon
