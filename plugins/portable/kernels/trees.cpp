// ai.onnx.ml's tree ensembles.
#include <cmath>
#include <memory>
#include <optional>
#include <unordered_map>

#include "core/operators.hpp"
#include "kernels/scores.hpp"
#include "math/forest.hpp"

namespace tenon::portable {
namespace {

/// The lists of a node that have one entry for each of the same things.
class ParallelLists {
 public:
  ParallelLists(const Node& node, const std::string& first)
      : node_(node), first_(first), size_(node.get_ints(first).size()) {}

  size_t size() const { return size_; }
  Shape integers(const std::string& name, bool may_be_absent = false) const {
    const Shape list = node_.get_ints(name);
    if (!may_be_absent || !list.empty()) require(name, list.size());
    return list;
  }
  std::vector<double> reals(const std::string& name, const char* suffix = "") const {
    std::vector<double> list = reals_of(node_, name.c_str(), (name + suffix).c_str());
    require(name, list.size());
    return list;
  }
  void require(const std::string& name, size_t size) const {
    if (size == size_) return;
    reject(name + " has " + std::to_string(size) + " entries, and " + first_ + " has " +
           std::to_string(size_));
  }

 private:
  Node node_;
  std::string first_;
  size_t size_;
};

TreeList::Test test_named(std::string_view mode) {
  static constexpr std::array<std::string_view, 6> kModes = {
      "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::find(kModes.begin(), kModes.end(), mode);
  if (found == kModes.end()) reject("a node has the unknown mode \"" + std::string(mode) + "\"");
  return static_cast<TreeList::Test>(found - kModes.begin());
}

/// From the ids of the older operators to a TreeList's children.
class NodeIds {
 public:
  void add(int64_t tree, int64_t id, int64_t child) {
    if (!trees_[tree].emplace(id, child).second) reject(name(tree, id) + " is listed twice");
  }
  std::optional<int64_t> find(int64_t tree, int64_t id) {
    const auto& ids = trees_[tree];
    const auto found = ids.find(id);
    return found == ids.end() ? std::nullopt : std::optional(found->second);
  }
  int64_t at(int64_t tree, int64_t id) {
    const std::optional<int64_t> child = find(tree, id);
    if (!child) reject(name(tree, id) + " does not exist");
    return *child;
  }

 private:
  static std::string name(int64_t tree, int64_t id) {
    return "node " + std::to_string(id) + " of tree " + std::to_string(tree);
  }

  std::unordered_map<int64_t, std::unordered_map<int64_t, int64_t>> trees_;
};

// A tree's root is its first node that is no other's child.
std::vector<int64_t> roots_among(const TreeList& list, Shape trees,
                                 const std::vector<int64_t>& children) {
  std::vector<bool> has_parent(list.branches.size() + list.leaves);
  for (const TreeList::Branch& branch : list.branches) {
    has_parent[branch.when_true + list.leaves] = true;
    has_parent[branch.when_false + list.leaves] = true;
  }
  std::unordered_map<int64_t, bool> has_root;
  std::vector<int64_t> roots;
  for (size_t i = 0; i < trees.size(); ++i) {
    bool& is_found = has_root[trees[i]];
    if (is_found || has_parent[children[i] + list.leaves]) continue;
    is_found = true;
    roots.push_back(children[i]);
  }
  if (roots.size() != has_root.size()) reject("a tree has a cycle");
  return roots;
}

/// `prefix` starts the names of the leaves' attributes: "class" or "target".
TreeList read_trees_by_id(const Node& node, const std::string& prefix) {
  const ParallelLists nodes(node, "nodes_nodeids");
  const Shape ids = nodes.integers("nodes_nodeids");
  const Shape trees = nodes.integers("nodes_treeids");
  const Shape features = nodes.integers("nodes_featureids");
  const Shape when_true = nodes.integers("nodes_truenodeids");
  const Shape when_false = nodes.integers("nodes_falsenodeids");
  const Shape missing = nodes.integers("nodes_missing_value_tracks_true", true);
  const std::vector<double> thresholds = nodes.reals("nodes_values", "_as_tensor");
  const std::vector<std::string_view> modes = node.get_strings("nodes_modes");
  nodes.require("nodes_modes", modes.size());

  TreeList list;
  NodeIds known;
  std::vector<int64_t> children(nodes.size());
  int64_t branches = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    children[i] = modes[i] == "LEAF" ? ~list.leaves++ : branches++;
    known.add(trees[i], ids[i], children[i]);
  }
  list.branches.reserve(branches);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (children[i] < 0) continue;
    list.branches.push_back({thresholds[i], features[i], known.at(trees[i], when_true[i]),
                             known.at(trees[i], when_false[i]), test_named(modes[i]),
                             !missing.empty() && missing[i] != 0});
  }
  list.roots = roots_among(list, trees, children);

  const ParallelLists votes(node, prefix + "_nodeids");
  const Shape voters = votes.integers(prefix + "_nodeids");
  const Shape voters_trees = votes.integers(prefix + "_treeids");
  const Shape targets = votes.integers(prefix + "_ids");
  const std::vector<double> weights = votes.reals(prefix + "_weights", "_as_tensor");
  for (size_t i = 0; i < votes.size(); ++i) {
    // Old exporters also give weights to branches, where no walk ends.
    const int64_t voter = known.at(voters_trees[i], voters[i]);
    if (voter < 0) list.votes.push_back({~voter, targets[i], weights[i]});
  }
  return list;
}

// The sets lie end to end, and each ends in a NaN.
std::vector<std::vector<double>> membership_sets(const Node& node) {
  std::vector<std::vector<double>> sets(1);
  for (const double value : reals_of(node, "", "membership_values")) {
    if (std::isnan(value)) {
      sets.emplace_back();
    } else {
      sets.back().push_back(value);
    }
  }
  if (sets.back().empty()) sets.pop_back();
  return sets;
}

TreeList read_trees_by_index(const Node& node) {
  const ParallelLists nodes(node, "nodes_featureids");
  const Shape features = nodes.integers("nodes_featureids");
  const Shape when_true = nodes.integers("nodes_truenodeids");
  const Shape when_false = nodes.integers("nodes_falsenodeids");
  const Shape true_is_leaf = nodes.integers("nodes_trueleafs");
  const Shape false_is_leaf = nodes.integers("nodes_falseleafs");
  const Shape missing = nodes.integers("nodes_missing_value_tracks_true", true);
  const std::vector<double> thresholds = nodes.reals("nodes_splits");
  const std::vector<double> modes = nodes.reals("nodes_modes");
  const auto child = [](int64_t index, bool is_leaf) {
    if (index < 0) reject("a node's index is " + std::to_string(index));
    return is_leaf ? ~index : index;
  };

  TreeList list;
  list.sets = membership_sets(node);
  list.branches.reserve(nodes.size());
  uint32_t sets = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!(modes[i] >= 0 && modes[i] <= static_cast<int>(TreeList::Test::Member))) {
      reject("node " + std::to_string(i) + " has an unknown mode");
    }
    const auto test = static_cast<TreeList::Test>(static_cast<int>(modes[i]));
    list.branches.push_back({thresholds[i], features[i], child(when_true[i], true_is_leaf[i] != 0),
                             child(when_false[i], false_is_leaf[i] != 0), test,
                             !missing.empty() && missing[i] != 0, sets});
    if (test == TreeList::Test::Member) ++sets;
  }
  if (sets > list.sets.size()) reject("membership_values has fewer sets than there are such nodes");
  for (const int64_t root : node.get_ints("tree_roots")) list.roots.push_back(child(root, false));

  const ParallelLists leaves(node, "leaf_targetids");
  const Shape targets = leaves.integers("leaf_targetids");
  for (const double weight : leaves.reals("leaf_weights")) {
    list.votes.push_back({list.leaves, targets[list.leaves], weight});
    ++list.leaves;
  }
  return list;
}

struct Ensemble {
  /// Where two classes have one score, `base_index` picks its base value if each has one.
  Ensemble(const Node& node, const TreeList& list, Transform post_transform, int64_t base_index = 0)
      : labels(node, "classlabels_int64s"),
        base(reals_of(node, "base_values", "base_values_as_tensor")),
        targets(list.targets),
        transform(post_transform) {
    const DType input = node.input(0).dtype();
    if (input == DType::Float32 || input == DType::Float16) {
      narrow.emplace(list);
    } else {
      wide.emplace(list);
    }
    if (targets < labels.size() && base.size() == 2) base = {base[base_index]};
    if (!base.empty() && base.size() != static_cast<size_t>(targets)) {
      reject("it has " + std::to_string(base.size()) + " base values for " +
             std::to_string(list.targets) + " targets");
    }
  }

  std::optional<Forest<float>> narrow;
  std::optional<Forest<double>> wide;
  Labels labels;
  /// Empty, or one for each target.
  std::vector<double> base;
  int64_t targets;
  Transform transform;
  /// For two classes with one score between them: whether that is a probability, not a margin.
  bool is_probability = false;
};

// skl2onnx's decision_leaf and decision_path list a leaf's number once for each class, and count on
// ONNX Runtime reading one weight for a single target.
void keep_first_votes(TreeList& list) {
  std::vector<bool> has_voted(list.leaves);
  std::vector<TreeList::Vote> first;
  for (const TreeList::Vote& vote : list.votes) {
    if (!has_voted[vote.leaf]) first.push_back(vote);
    has_voted[vote.leaf] = true;
  }
  list.votes = std::move(first);
}

std::shared_ptr<const void> prepare_tree_regressor(const Node& node) {
  TreeList list = read_trees_by_id(node, "target");
  list.targets = node.get_int("n_targets");
  if (list.targets == 1) keep_first_votes(list);
  const std::string_view aggregate = node.get_string("aggregate_function");
  if (aggregate == "AVERAGE") list.aggregate = TreeList::Aggregate::Average;
  if (aggregate == "MIN") list.aggregate = TreeList::Aggregate::Min;
  if (aggregate == "MAX") list.aggregate = TreeList::Aggregate::Max;
  return std::make_shared<const Ensemble>(node, list, transform_of(node));
}

std::shared_ptr<const void> prepare_tree_ensemble(const Node& node) {
  TreeList list = read_trees_by_index(node);
  list.targets = node.get_int("n_targets");
  list.aggregate = static_cast<TreeList::Aggregate>(node.get_int("aggregate_function"));
  return std::make_shared<const Ensemble>(node, list,
                                          static_cast<Transform>(node.get_int("post_transform")));
}

std::shared_ptr<const void> prepare_tree_classifier(const Node& node) {
  TreeList list = read_trees_by_id(node, "class");
  list.targets = Labels(node, "classlabels_int64s").size();
  // Exporters give two classes one score, the second's, under either id.
  const int64_t only = list.votes.empty() ? 0 : list.votes[0].target;
  const auto is_for_it = [&](const TreeList::Vote& vote) { return vote.target == only; };
  if (list.targets == 2 && (only == 0 || only == 1) &&
      std::all_of(list.votes.begin(), list.votes.end(), is_for_it)) {
    list.targets = 1;
    for (TreeList::Vote& vote : list.votes) vote.target = 0;
  }
  auto ensemble = std::make_shared<Ensemble>(node, list, transform_of(node), only);
  const auto is_negative = [](const TreeList::Vote& vote) { return vote.weight < 0; };
  ensemble->is_probability = ensemble->transform != Transform::Logistic &&
                             std::none_of(list.votes.begin(), list.votes.end(), is_negative);
  return ensemble;
}

/// Gets a row's index and its scores, with the base values added.
using RowWriter = FunctionRef<void(int64_t, double*)>;

template <class T>
void score_rows(Call& call, const Ensemble& ensemble, const Forest<T>& forest, RowWriter write) {
  const FeatureRows rows(call.in(0));
  if (rows.columns < forest.columns()) {
    reject("its trees read feature " + std::to_string(forest.columns() - 1) + ", and a row has " +
           std::to_string(rows.columns));
  }
  // Enough rows to use a tree well once it is in the cache, and few enough to stay there too.
  constexpr int64_t kBlockBytes = 64 << 10;
  const int64_t targets = forest.targets();
  const int64_t fitting =
      kBlockBytes / static_cast<int64_t>((rows.columns + (2 * targets)) * sizeof(T));
  const int64_t share = ceil_div(ceil_div(rows.count, call.workers()), 8) * 8;
  const int64_t block =
      std::min({std::clamp<int64_t>(fitting / 8 * 8, 16, 512), share, rows.count});
  const T* features = call.read<T>(0);
  auto* sums = call.temporary<double>({call.workers(), block, targets});
  call.parallel(ceil_div(rows.count, block), block * forest.cost(),
                [&](int64_t begin, int64_t end, int worker) {
                  for (int64_t first = begin * block; first < std::min(end * block, rows.count);
                       first += block) {
                    const int64_t count = std::min(block, rows.count - first);
                    double* scores = sums + (worker * block * targets);
                    forest.score(features + (first * rows.columns), count, rows.columns, scores);
                    for (int64_t row = first; row < first + count; ++row, scores += targets) {
                      for (size_t i = 0; i < ensemble.base.size(); ++i)
                        scores[i] += ensemble.base[i];
                      write(row, scores);
                    }
                  }
                });
}

void score_rows(Call& call, const Ensemble& ensemble, RowWriter write) {
  if (ensemble.narrow) return score_rows(call, ensemble, *ensemble.narrow, write);
  score_rows(call, ensemble, *ensemble.wide, write);
}

template <class T>
void write_tree_scores(Call& call) {
  const auto& ensemble = call.prepared<Ensemble>();
  T* output = call.write<T>();
  score_rows(call, ensemble, [&](int64_t row, double* scores) {
    transform_row(ensemble.transform, scores, ensemble.targets);
    std::copy_n(scores, ensemble.targets, output + (row * ensemble.targets));
  });
}

void regress_by_trees(Call& call) {
  if (call.out().dtype() == DType::Float64) return write_tree_scores<double>(call);
  write_tree_scores<float>(call);
}

void classify_by_trees(Call& call) {
  const auto& ensemble = call.prepared<Ensemble>();
  const int64_t classes = ensemble.labels.size();
  void* labels = call.out_bytes(0);
  auto* output = call.write<float>(1);
  score_rows(call, ensemble, [&](int64_t row, const double* sums) {
    float* scores = output + (row * classes);
    // Rounded before they are compared, so that votes which tie in the model still do.
    std::copy_n(sums, ensemble.targets, scores);
    if (ensemble.targets < classes) {
      ensemble.labels.write(labels, row, scores[0] > (ensemble.is_probability ? 0.5F : 0) ? 1 : 0);
      write_both_classes(scores[0], ensemble.is_probability, ensemble.transform, scores);
    } else {
      ensemble.labels.write(labels, row, place_of_highest(scores, classes));
      transform_row(ensemble.transform, scores, classes);
    }
  });
}

}  // namespace

Operators tree_operators() {
  return {
      {"ai.onnx.ml::TreeEnsemble", regress_by_trees, nullptr, false, prepare_tree_ensemble},
      {"ai.onnx.ml::TreeEnsembleClassifier", classify_by_trees, nullptr, true,
       prepare_tree_classifier},
      {"ai.onnx.ml::TreeEnsembleRegressor", regress_by_trees, nullptr, false,
       prepare_tree_regressor},
  };
}

}  // namespace tenon::portable
