#include "math/forest.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <string>

#include "core/basics.hpp"

namespace tenon::portable {
namespace {

using Test = TreeList::Test;
using Aggregate = TreeList::Aggregate;

/// Walks that go on side by side, so that each one's loads wait in the shadow of the others'.
constexpr int kLanes = 8;
/// What a step must look for. Each kind includes those before it.
enum StepKind : int { kOrdered, kWithMissing, kWithSets };

void require_index(const char* what, int64_t index, int64_t count) {
  if (index >= 0 && index < count) return;
  reject(std::string(what) + " " + std::to_string(index) + " is not from 0 to " +
         std::to_string(count - 1));
}

/// The largest T that is at most `limit`, or with `strictly` below it. NaN if there is none.
template <class T>
T largest_under(double limit, bool strictly) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  constexpr double kLargest = std::numeric_limits<T>::max();
  T bound = static_cast<T>(std::isfinite(limit) ? std::clamp(limit, -kLargest, kLargest) : limit);
  if (bound > limit || (strictly && bound == limit)) {
    bound = bound == -kInfinity ? std::numeric_limits<T>::quiet_NaN()
                                : std::nextafter(bound, -kInfinity);
  }
  return bound;
}

template <class T>
bool has_nan(const T* values, int64_t count) {
  int found = 0;
#pragma omp simd reduction(| : found)
  for (int64_t i = 0; i < count; ++i) found |= std::isnan(values[i]) ? 1 : 0;
  return found != 0;
}

}  // namespace

template <class T>
bool Forest<T>::Set::holds(T value) const {
  if (value >= 0 && value < 64) {
    const int whole = static_cast<int>(value);
    if (static_cast<T>(whole) == value) return (small >> whole & 1U) != 0;
  }
  return std::binary_search(sorted.begin(), sorted.end(), value);
}

// Gives each branch one pair of neighbouring slots for its children. A child that several branches
// share has a slot in each of their pairs, but its own pair only once.
template <class T>
class Forest<T>::Builder {
 public:
  Builder(Forest& forest, const TreeList& list)
      : forest_(forest), list_(list), visits_(list.branches.size()) {}

  void run() {
    if (list_.branches.size() + list_.roots.size() + list_.votes.size() > INT32_MAX / 2) {
      reject("it has too many nodes");
    }
    sort_votes();
    for (const int64_t root : list_.roots) {
      check_child(root);
      const uint32_t slot = add_slots(1);
      if (root >= 0) descend_from(root);
      fill(slot, root);
      forest_.trees_.push_back({slot, height_of(root)});
      forest_.cost_ += 8 + (4 * std::min<int64_t>(height_of(root), 32));
    }
    prefer_only_votes();
  }

 private:
  struct Visit {
    enum class State : uint8_t { New, Open, Done } state = State::New;
    Slot slot = {};
    Rule rule = {};
    std::array<int64_t, 2> children = {};
    uint32_t height = 0;
  };

  void check_child(int64_t child) const {
    if (child < 0) return require_index("leaf", ~child, list_.leaves);
    require_index("node", child, static_cast<int64_t>(visits_.size()));
  }

  uint32_t height_of(int64_t child) const { return child < 0 ? 0 : visits_[child].height; }

  void sort_votes() {
    first_vote_.assign(list_.leaves + 1, 0);
    for (const TreeList::Vote& vote : list_.votes) {
      require_index("leaf", vote.leaf, list_.leaves);
      require_index("target", vote.target, list_.targets);
      ++first_vote_[vote.leaf + 1];
    }
    std::partial_sum(first_vote_.begin(), first_vote_.end(), first_vote_.begin());
    std::vector<uint32_t> next = first_vote_;
    forest_.votes_.resize(list_.votes.size());
    for (const TreeList::Vote& vote : list_.votes) {
      forest_.votes_[next[vote.leaf]++] = {vote.weight, static_cast<uint32_t>(vote.target)};
    }
  }

  uint32_t add_slots(size_t count) {
    const size_t first = forest_.slots_.size();
    forest_.slots_.resize(first + count);
    forest_.rules_.resize(first + count);
    forest_.ballots_.resize(first + count);
    return static_cast<uint32_t>(first);
  }

  void fill(uint32_t slot, int64_t child) {
    if (child >= 0) {
      forest_.slots_[slot] = visits_[child].slot;
      forest_.rules_[slot] = visits_[child].rule;
      return;
    }
    forest_.slots_[slot] = {std::numeric_limits<T>::infinity(), 0, slot};
    forest_.ballots_[slot] = {first_vote_[~child], first_vote_[~child + 1]};
  }

  uint32_t add_set(const std::vector<double>& members) {
    Set& set = forest_.sets_.emplace_back();
    for (const double member : members) {
      const T value = largest_under<T>(member, false);
      if (value != member) continue;
      set.sorted.push_back(value);
      if (value >= 0 && value < 64 && value == std::floor(value)) {
        set.small |= uint64_t{1} << static_cast<int>(value);
      }
    }
    std::sort(set.sorted.begin(), set.sorted.end());
    return static_cast<uint32_t>(forest_.sets_.size());
  }

  // Exporters spell a categorical split as a chain of equality tests with one outcome.
  std::vector<double> chain_from(const TreeList::Branch& first, int64_t& when_false) const {
    constexpr size_t kLongestChain = 64;
    std::vector<double> members = {first.threshold};
    while (when_false >= 0 && members.size() < kLongestChain) {
      const TreeList::Branch& link = list_.branches[when_false];
      if (link.test != Test::Equal || link.feature != first.feature ||
          link.when_true != first.when_true || link.missing_is_true != first.missing_is_true) {
        break;
      }
      members.push_back(link.threshold);
      check_child(link.when_false);
      when_false = link.when_false;
    }
    return members;
  }

  // Brings every test to one of two forms: "above a bound", and "not in a set".
  void open(int64_t index) {
    const TreeList::Branch& branch = list_.branches[index];
    require_index("feature", branch.feature, INT32_MAX);
    check_child(branch.when_true);
    check_child(branch.when_false);
    forest_.columns_ = std::max(forest_.columns_, branch.feature + 1);
    const Test test = branch.test;
    int64_t when_false = branch.when_false;
    bool true_is_second = test == Test::AtLeast || test == Test::Above || test == Test::Unequal;
    T bound = largest_under<T>(branch.threshold, test == Test::Below || test == Test::AtLeast);
    uint32_t set = 0;
    if (test == Test::Member) {
      set = add_set(list_.sets.at(branch.set));
    } else if (test == Test::Equal) {
      set = add_set(chain_from(branch, when_false));
    } else if (test == Test::Unequal) {
      set = add_set({branch.threshold});
    } else if (std::isnan(bound)) {
      // Nothing is above a NaN, so every number takes the first child.
      true_is_second = std::isnan(branch.threshold) || test == Test::Below;
    }
    const bool missing_is_true = branch.missing_is_true || test == Test::Unequal;
    Visit& visit = visits_[index];
    visit.state = Visit::State::Open;
    visit.slot = {bound, static_cast<uint32_t>(branch.feature), add_slots(2)};
    visit.rule.missing_second = missing_is_true == true_is_second ? 1 : 0;
    visit.rule.set = set;
    visit.children = {branch.when_true, when_false};
    if (true_is_second) std::swap(visit.children[0], visit.children[1]);
  }

  // Depth first, with a stack of its own: a file chooses the depth.
  void descend_from(int64_t root) {
    std::vector<int64_t> path = {root};
    while (!path.empty()) {
      Visit& visit = visits_[path.back()];
      if (visit.state == Visit::State::New) open(path.back());
      const auto waiting = std::find_if(
          visit.children.begin(), visit.children.end(),
          [&](int64_t child) { return child >= 0 && visits_[child].state != Visit::State::Done; });
      if (waiting != visit.children.end()) {
        if (visits_[*waiting].state == Visit::State::Open) reject("a tree has a cycle");
        path.push_back(*waiting);
        continue;
      }
      visit.state = Visit::State::Done;
      visit.height = 1 + std::max(height_of(visit.children[0]), height_of(visit.children[1]));
      if (visit.height > kMaxTreeDepth) {
        reject("a tree is deeper than the limit of " + std::to_string(kMaxTreeDepth));
      }
      fill(visit.slot.next, visit.children[0]);
      fill(visit.slot.next + 1, visit.children[1]);
      path.pop_back();
    }
  }

  void prefer_only_votes() {
    const auto has_several = [](const auto& ballot) { return ballot.second - ballot.first > 1; };
    if (list_.aggregate == Aggregate::Min || list_.aggregate == Aggregate::Max ||
        std::any_of(forest_.ballots_.begin(), forest_.ballots_.end(), has_several)) {
      return;
    }
    forest_.only_votes_.reserve(forest_.ballots_.size());
    for (const auto& [first, end] : forest_.ballots_) {
      forest_.only_votes_.push_back(first == end ? Vote{0, 0} : forest_.votes_[first]);
    }
    forest_.ballots_ = decltype(forest_.ballots_)();
    forest_.votes_ = decltype(forest_.votes_)();
  }

  Forest& forest_;
  const TreeList& list_;
  std::vector<Visit> visits_;
  std::vector<uint32_t> first_vote_;
};

template <class T>
template <int Kind>
class Forest<T>::Walk {
 public:
  Walk(const Forest& forest, int64_t stride)
      : forest_(forest),
        slots_(forest.slots_.data()),
        rules_(forest.rules_.data()),
        stride_(stride) {}

  // Tree by tree, so that each stays in the cache while the rows pass through it.
  void run(const T* rows, int64_t count, double* scores) const {
    const int64_t targets = forest_.targets_;
    const int64_t whole = count - (count % kLanes);
    for (size_t i = 0; whole > 0 && i < forest_.trees_.size(); ++i) {
      const Tree tree = forest_.trees_[i];
      for (int64_t row = 0; row < whole; row += kLanes) {
        Lanes at;
        at.fill(tree.root);
        descend(at, tree.depth, rows + (row * stride_), stride_);
        count_votes(at, kLanes, scores + (row * targets), targets);
      }
    }
    for (int64_t row = whole; row < count; ++row) {
      run_one_row(rows + (row * stride_), scores + (row * targets));
    }
  }

 private:
  using Lanes = std::array<size_t, kLanes>;

  // Here the lanes are trees.
  void run_one_row(const T* row, double* scores) const {
    const std::vector<Tree>& trees = forest_.trees_;
    for (size_t first = 0; first < trees.size(); first += kLanes) {
      const size_t used = std::min<size_t>(kLanes, trees.size() - first);
      Lanes at;
      uint32_t depth = 0;
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const Tree tree = trees[first + std::min(lane, used - 1)];
        at[lane] = tree.root;
        depth = std::max(depth, tree.depth);
      }
      descend(at, depth, row, 0);
      count_votes(at, used, scores, 0);
    }
  }

  [[gnu::always_inline]] size_t step(size_t at, const T* row) const {
    const Slot& slot = slots_[at];
    const T value = row[slot.feature];
    uint32_t second = value > slot.threshold ? 1 : 0;
    if constexpr (Kind >= kWithSets) {
      const uint32_t set = rules_[at].set;
      if (set != 0) second = std::isnan(value) || forest_.sets_[set - 1].holds(value) ? 0 : 1;
    }
    if constexpr (Kind >= kWithMissing) {
      second |= (std::isnan(value) ? 1U : 0U) & rules_[at].missing_second;
    }
    return slot.next + second;
  }

  // A lane that has reached its leaf stays there, so the lanes need not stop one by one.
  [[gnu::always_inline]] void descend(Lanes& at, uint32_t depth, const T* row,
                                      int64_t apart) const {
    constexpr uint32_t kUnchecked = 6;
    for (uint32_t level = 0; level < std::min(depth, kUnchecked); ++level) {
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) at[lane] = step(at[lane], row + (lane * apart));
    }
    for (uint32_t level = kUnchecked; level < depth; ++level) {
      size_t moved = 0;
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes; ++lane) {
        const size_t next = step(at[lane], row + (lane * apart));
        moved |= next ^ at[lane];
        at[lane] = next;
      }
      if (moved == 0) return;
    }
  }

  [[gnu::always_inline]] void count_votes(const Lanes& at, size_t used, double* scores,
                                          int64_t apart) const {
    const Vote* only_votes = forest_.only_votes_.data();
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kLanes; ++lane, scores += apart) {
      if (lane >= used) return;
      if (only_votes != nullptr) {
        scores[only_votes[at[lane]].target] += only_votes[at[lane]].weight;
      } else {
        count_ballot(at[lane], scores);
      }
    }
  }

  void count_ballot(size_t slot, double* scores) const {
    const Vote* vote = forest_.votes_.data() + forest_.ballots_[slot].first;
    const Vote* end = forest_.votes_.data() + forest_.ballots_[slot].second;
    if (forest_.aggregate_ <= Aggregate::Sum) {
      for (; vote != end; ++vote) scores[vote->target] += vote->weight;
    }
    for (; vote != end; ++vote) {
      double& score = scores[vote->target];
      score = forest_.aggregate_ == Aggregate::Min ? std::fmin(score, vote->weight)
                                                   : std::fmax(score, vote->weight);
    }
  }

  const Forest& forest_;
  const Slot* slots_;
  const Rule* rules_;
  int64_t stride_;
};

template <class T>
Forest<T>::Forest(const TreeList& list) : aggregate_(list.aggregate), targets_(list.targets) {
  if (targets_ < 1 || targets_ > INT32_MAX)
    reject("it has " + std::to_string(targets_) + " targets");
  Builder(*this, list).run();
}

template <class T>
void Forest<T>::score(const T* rows, int64_t count, int64_t stride, double* scores) const {
  double* end = scores + (count * targets_);
  // For Min and Max, NaN stands for "no vote yet".
  std::fill(scores, end, aggregate_ <= Aggregate::Sum ? 0 : std::nan(""));
  if (!sets_.empty()) {
    Walk<kWithSets>(*this, stride).run(rows, count, scores);
  } else if (has_nan(rows, count * stride)) {
    Walk<kWithMissing>(*this, stride).run(rows, count, scores);
  } else {
    Walk<kOrdered>(*this, stride).run(rows, count, scores);
  }
  if (aggregate_ > Aggregate::Sum) {
    std::replace_if(scores, end, [](double score) { return std::isnan(score); }, 0.0);
  } else if (aggregate_ == Aggregate::Average && !trees_.empty()) {
    for (; scores != end; ++scores) *scores /= static_cast<double>(trees_.size());
  }
}

template class Forest<float>;
template class Forest<double>;

}  // namespace tenon::portable
