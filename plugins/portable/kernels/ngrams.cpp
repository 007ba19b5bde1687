// TfIdfVectorizer.
#include <memory>

#include "core/operators.hpp"
#include "kernels/key_index.hpp"
#include "kernels/scores.hpp"

namespace tenon::portable {
namespace {

/// The pool's n-grams as a trie. A token is known by its place in the pool.
class NgramPool {
 public:
  explicit NgramPool(const Node& node)
      : tokens_(node, {"pool_strings", "pool_int64s"}),
        index_(tokens_),
        shortest_(node.get_int("min_gram_length")),
        longest_(node.get_int("max_gram_length")),
        skips_(node.get_int("max_skip_count")),
        counts_once_(node.get_string("mode") == "IDF") {
    const plugin::Span<float> weights =
        node.get_string("mode") == "TF" ? plugin::Span<float>() : node.get_floats("weights");
    const Shape starts = node.get_ints("ngram_counts");
    const Shape columns = node.get_ints("ngram_indexes");
    size_t gram = 0;
    for (size_t i = 0; i < starts.size(); ++i) {
      const int64_t end = i + 1 < starts.size() ? starts[i + 1] : tokens_.size();
      const auto length = static_cast<int64_t>(i + 1);
      if (starts[i] < 0 || starts[i] > end || end > tokens_.size() ||
          (end - starts[i]) % length != 0) {
        reject("ngram_counts does not cut its pool into whole " + std::to_string(length) +
               "-grams");
      }
      for (int64_t first = starts[i]; first < end; first += length, ++gram) {
        if (gram >= columns.size()) reject("its pool has more n-grams than ngram_indexes");
        if (length < shortest_ || length > longest_) continue;
        add(first, length, {columns[gram], gram < weights.size() ? weights[gram] : 1});
      }
    }
  }

  const KeyIndex& index() const { return index_; }

  void count(const int64_t* tokens, int64_t length, float* counts) const {
    const int64_t farthest = longest_ == 1 ? 1 : std::min(skips_, length) + 1;
    for (int64_t distance = 1; distance <= farthest; ++distance) {
      for (int64_t first = 0; first < length; ++first) {
        int64_t state = 0;
        for (int64_t at = first; at < length && tokens[at] >= 0; at += distance) {
          const auto edge = edges_.find(edge_key(state, tokens[at]));
          if (edge == edges_.end()) break;
          state = edge->second;
          // A single token is the same at every distance.
          const auto [column, weight] = ends_[state];
          if (column < 0 || (at == first && distance != 1)) continue;
          counts[column] = counts_once_ ? weight : counts[column] + weight;
        }
      }
    }
  }

 private:
  struct Ngram {
    int64_t column = -1;
    float weight = 0;
  };

  int64_t edge_key(int64_t state, int64_t token) const { return (state * tokens_.size()) + token; }

  void add(int64_t first, int64_t length, Ngram ngram) {
    int64_t state = 0;
    for (int64_t at = first; at < first + length; ++at) {
      const auto [edge, is_new] =
          edges_.try_emplace(edge_key(state, index_.place_of_key(at)), ends_.size());
      if (is_new) ends_.emplace_back();
      state = edge->second;
    }
    ends_[state] = ngram;
  }

  ElementList tokens_;
  KeyIndex index_;
  int64_t shortest_;
  int64_t longest_;
  int64_t skips_;
  bool counts_once_;
  std::unordered_map<int64_t, int64_t> edges_;
  /// For each state, the n-gram that ends there, if any.
  std::vector<Ngram> ends_ = std::vector<Ngram>(1);
};

std::shared_ptr<const void> prepare_ngrams(const Node& node) {
  return std::make_shared<const NgramPool>(node);
}

void count_ngrams(Call& call) {
  const auto& pool = call.prepared<NgramPool>();
  const FeatureRows rows(call.in(0));
  const int64_t width = call.out().dim(-1);
  const int64_t* tokens = pool.index().places_of_input(call);
  auto* output = call.write<float>();
  call.parallel(rows.count, width + (50 * rows.columns), [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      float* counts = output + (row * width);
      std::fill_n(counts, width, 0.0F);
      pool.count(tokens + (row * rows.columns), rows.columns, counts);
    }
  });
}

}  // namespace

Operators ngram_operators() {
  return {{"TfIdfVectorizer", count_ngrams, nullptr, true, prepare_ngrams}};
}

}  // namespace tenon::portable
