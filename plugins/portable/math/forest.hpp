// Ensembles of decision trees, laid out for speed and walked on one thread.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tenon::portable {

inline constexpr uint32_t kMaxTreeDepth = 16384;

/// Trees as an operator lists them. A child or a root is a branch's index, or `~index` of a leaf.
/// Branches may share children.
struct TreeList {
  /// In the order of TreeEnsemble's modes.
  enum class Test : uint8_t { AtMost, Below, AtLeast, Above, Equal, Unequal, Member };
  /// In the order of TreeEnsemble's aggregate functions.
  enum class Aggregate : uint8_t { Average, Sum, Min, Max };

  struct Branch {
    double threshold = 0;
    int64_t feature = 0;
    int64_t when_true = 0;
    int64_t when_false = 0;
    Test test = Test::AtMost;
    bool missing_is_true = false;
    /// For Member, an index into `sets`.
    uint32_t set = 0;
  };
  struct Vote {
    int64_t leaf = 0;
    int64_t target = 0;
    double weight = 0;
  };

  std::vector<Branch> branches;
  std::vector<std::vector<double>> sets;
  std::vector<int64_t> roots;
  std::vector<Vote> votes;
  int64_t leaves = 0;
  int64_t targets = 0;
  Aggregate aggregate = Aggregate::Sum;
};

/// For rows of float or double.
template <class T>
class Forest {
 public:
  /// Rejects an index out of range, a cycle, and a tree deeper than kMaxTreeDepth.
  explicit Forest(const TreeList& list);

  /// The fewest columns that a row may have.
  int64_t columns() const { return columns_; }
  int64_t targets() const { return targets_; }
  /// About how many simple operations one row takes.
  int64_t cost() const { return cost_; }

  /// Writes targets() scores for each row. A few hundred rows at a time is quickest.
  void score(const T* rows, int64_t count, int64_t stride, double* scores) const;

 private:
  class Builder;
  template <int Kind>
  class Walk;

  /// A step goes to `next + (row[feature] > threshold)`, which needs no jump. A leaf leads to
  /// itself.
  struct Slot {
    T threshold;
    uint32_t feature;
    uint32_t next;
  };
  /// The rest of a slot, which most steps do not read.
  struct Rule {
    /// A NaN takes the second child.
    uint32_t missing_second : 1;
    /// If not 0, the second child is for what is not in `sets_[set - 1]`.
    uint32_t set : 31;
  };
  struct Set {
    bool holds(T value) const;

    /// Bit n is set if it holds n.
    uint64_t small = 0;
    std::vector<T> sorted;
  };
  struct Tree {
    uint32_t root;
    uint32_t depth;
  };
  struct Vote {
    double weight;
    uint32_t target;
  };

  std::vector<Slot> slots_;
  std::vector<Rule> rules_;
  std::vector<Set> sets_;
  std::vector<Tree> trees_;
  /// By slot, a leaf's range of `votes_`.
  std::vector<std::pair<uint32_t, uint32_t>> ballots_;
  std::vector<Vote> votes_;
  /// By slot, in place of the two above, if the weights are summed and no leaf has more than one.
  std::vector<Vote> only_votes_;
  TreeList::Aggregate aggregate_;
  int64_t targets_;
  int64_t columns_ = 0;
  int64_t cost_ = 0;
};

}  // namespace tenon::portable
