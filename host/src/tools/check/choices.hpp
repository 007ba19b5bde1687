// The choices that a generated case was drawn from. Drawing again with one of them changed gives a
// neighbour of the case, which is how cases are steered, reshaped and shrunk.
#pragma once

#include <random>
#include <span>
#include <tenon/dtype.hpp>
#include <unordered_map>
#include <vector>

namespace tenon::check {

struct Choice {
  /// Where it was made, so that it keeps its meaning when an earlier choice changes.
  uint64_t key = 0;
  /// From 0, which is the plainest, to `count` - 1.
  int64_t value = 0;
  int64_t count = 0;
};

/// All that decides a case of a given pattern.
struct Origin {
  /// The type to aim for at the innermost operator.
  DType dtype = DType::Float32;
  uint32_t data_seed = 0;
  std::vector<Choice> choices = {};
};

class Chooser {
 public:
  /// What `inherited` does not settle is drawn from `random`, or is 0 if that is null.
  Chooser(std::span<const Choice> inherited, std::mt19937* random) : random_(random) {
    for (const Choice& choice : inherited) inherited_[choice.key] = choice.value;
  }

  int64_t below(uint32_t place, int64_t count) {
    return choose(place, count, [&] { return (*random_)() % static_cast<uint64_t>(count); });
  }
  bool chance(uint32_t place, double probability) {
    if (probability <= 0) return false;
    return choose(place, 2,
                  [&] { return static_cast<double>((*random_)()) * 0x1p-32 < probability; }) != 0;
  }
  std::vector<Choice> made() && { return std::move(made_); }

 private:
  template <class Draw>
  int64_t choose(uint32_t place, int64_t count, const Draw& draw) {
    const uint64_t key = (uint64_t{place} << 32U) | visits_[place]++;
    if (count < 2) return 0;
    int64_t value = 0;
    if (const auto found = inherited_.find(key); found != inherited_.end()) {
      value = std::min(found->second, count - 1);
    } else if (random_ != nullptr) {
      value = static_cast<int64_t>(draw());
    }
    made_.push_back({key, value, count});
    return value;
  }

  std::mt19937* random_;
  std::unordered_map<uint64_t, int64_t> inherited_;
  std::unordered_map<uint32_t, uint32_t> visits_;
  std::vector<Choice> made_;
};

}  // namespace tenon::check
