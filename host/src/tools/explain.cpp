#include "tools/explain.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "runtime/inspection.hpp"

namespace tenon {
namespace {

template <class T>
void add_once(std::vector<T>& items, const T& item) {
  if (std::ranges::find(items, item) == items.end()) items.push_back(item);
}

class Explainer {
 public:
  explicit Explainer(const Method& method) : backends_(backends_of(method)) {
    for (const SourceNode& node : source_nodes_of(method)) {
      result_.nodes.push_back({node.name, node.op});
    }
    result_.absent = backends_.absent;
  }

  void add_stage(const Graph& given, const Partition& partition) {
    if (!is_new(partition)) return;
    std::vector<std::optional<size_t>> makers(partition.graph.values.size());
    for (const Region& region : partition.regions) {
      const size_t first = result_.steps.size();
      result_.regions.push_back({id_of(region.backend), first, first + region.matches.size()});
      backend_of_region_.push_back(region.backend);
      for (const Match& match : region.matches) add_step(partition.graph, match, makers);
    }
    for (const Declined& declined : partition.declined) {
      const std::string id = id_of(declined.backend);
      for (const int32_t origin : given.node(declined.node).origins) {
        auto& reasons = result_.nodes.at(origin).declined;
        const auto is_same = [&](const auto& held) { return held.first == id; };
        if (std::ranges::none_of(reasons, is_same)) reasons.emplace_back(id, declined.reason);
      }
    }
  }

  Explanation finish() && {
    for (Explanation::ModelNode& node : result_.nodes) {
      const auto rank = [&](const Explanation::Part& part) {
        return std::pair(part.op != node.op, backend_of_region_[result_.steps[part.step].region]);
      };
      node.main_part = std::ranges::min_element(node.parts, {}, rank) - node.parts.begin();
      if (node.parts.empty()) ++result_.folded;
    }
    for (const OpenBackend& backend : backends_.list) {
      result_.backends.push_back(share_of(backend.id(), backend.manifest->version));
      add_left_by(backend.id());
    }
    const Explanation::Share hosts = share_of(id_of(kHostRuns), "");
    if (hosts.regions > 0) result_.backends.push_back(hosts);
    return std::move(result_);
  }

 private:
  std::string id_of(int backend) const {
    return backend == kHostRuns ? std::string(Explanation::kHost) : backends_.list[backend].id();
  }

  // A loop's body is planned again for each shape that it meets; it is told once.
  bool is_new(const Partition& partition) {
    Hasher hasher;
    for (const Node& node : partition.graph.nodes) {
      hasher.add(node.name).add(node.op).add_all(node.origins);
    }
    return stages_.insert(hasher.digest()).second;
  }

  void add_step(const Graph& graph, const Match& match,
                std::vector<std::optional<size_t>>& makers) {
    const size_t index = result_.steps.size();
    Explanation::Step step = {result_.regions.size() - 1, match.pattern};
    if (backend_of_region_.back() != kHostRuns) {
      step.pattern = result_.regions.back().backend + '.' + match.pattern;
    }
    for (const NodeId id : match.nodes) {
      const Node& node = graph.node(id);
      step.ops.push_back(node.op);
      for (const int32_t origin : node.origins) {
        result_.nodes.at(origin).parts.push_back({node.op, index});
        add_once(step.nodes, static_cast<size_t>(origin));
      }
      for (const ValueId input : node.inputs) {
        if (input == kNone) continue;
        const bool is_stage_input = std::ranges::count(graph.inputs, input) > 0;
        const auto maker = is_stage_input ? maker_by_name_[graph.value(input).name] : makers[input];
        if (maker) add_once(step.sources, *maker);
      }
    }
    for (const ValueId id : graph.node(match.nodes.back()).outputs) {
      if (id == kNone) continue;
      const Value& value = graph.value(id);
      makers[id] = index;
      if (!value.name.empty()) maker_by_name_[value.name] = index;
      if (step.result.empty() && value.shape) {
        step.result = formatted("{} {}", dtype_name(value.dtype), shape_text(*value.shape));
      }
    }
    std::ranges::sort(step.nodes);
    result_.steps.push_back(std::move(step));
  }

  Explanation::Share share_of(const std::string& id, const std::string& version) const {
    Explanation::Share share = {id, version};
    share.regions = std::ranges::count(result_.regions, id, &Explanation::RegionSteps::backend);
    std::map<std::string, size_t> counts;
    for (const Explanation::ModelNode& node : result_.nodes) {
      const Explanation::Part* part = Explanation::main_part(node);
      if (part == nullptr || result_.backend_of(*part) != id) continue;
      ++share.nodes;
      ++counts[node.op];
    }
    std::vector<std::pair<std::string, size_t>> sorted(counts.begin(), counts.end());
    std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, size_t>::second);
    for (const auto& [op, count] : sorted) {
      share.operators +=
          formatted("{}{} {}", share.operators.empty() ? "" : ", ", printable(op), count);
    }
    return share;
  }

  void add_left_by(const std::string& id) {
    std::map<std::string_view, size_t> groups;
    for (size_t i = 0; i < result_.nodes.size(); ++i) {
      for (const auto& [backend, reason] : result_.nodes[i].declined) {
        if (backend != id) continue;
        const auto [group, is_first] = groups.emplace(reason, result_.left.size());
        if (is_first) result_.left.push_back({id, reason});
        result_.left[group->second].nodes.push_back(i);
      }
    }
  }

  const MethodBackends& backends_;
  Explanation result_;
  std::vector<int> backend_of_region_;
  std::set<Digest> stages_;
  // Links a stage to those before it.
  std::map<std::string, std::optional<size_t>> maker_by_name_;
};

}  // namespace

std::string Explanation::names_of(const Step& step) const {
  std::vector<std::string> names;
  names.reserve(step.nodes.size());
  for (const size_t node : step.nodes) names.push_back(nodes[node].name);
  return names.empty() ? "(added by a rewrite)" : join(names);
}

std::string Explanation::headline() const {
  return formatted("{} in {}{}", counted(nodes.size(), "node"), counted(regions.size(), "region"),
                   folded == 0 ? "" : formatted(", {} folded away", folded));
}

Result<Explanation> explain(const Method& method, std::span<const Tensor> inputs) {
  return guarded([&]() -> Result<Explanation> {
    Explainer explainer(method);
    RunObserver observer;
    observer.on_stage = [&](const Graph& given, const Partition& partition) {
      explainer.add_stage(given, partition);
    };
    observe(method, inputs, observer, true).get();
    return std::move(explainer).finish();
  });
}

}  // namespace tenon
