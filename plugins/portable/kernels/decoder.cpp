// Rotary embeddings, and grouped attention over a key-value cache.
#include <algorithm>
#include <cmath>
#include <string>
#include <tenon/kit/grouped_attention.hpp>

#include "core/operators.hpp"
#include "core/strided.hpp"
#include "kernels/products.hpp"
#include "math/vector_math.hpp"

namespace tenon::portable {
namespace {

/// Rotates pairs of a head's first elements by the angles of one position.
class Rotation {
 public:
  /// The sines are the input after the cosines. The tables may be long, so they are not widened.
  Rotation(const Call& call, size_t cosines, bool interleaved)
      : dtype_(call.in(cosines).dtype()),
        pairs_(call.in(cosines).dim(-1)),
        rows_(product(call.in(cosines).shape(), 0, call.in(cosines).rank() - 1)),
        interleaved_(interleaved),
        tables_{call.in_bytes(cosines), call.in_bytes(cosines + 1)} {}

  int64_t pairs() const { return pairs_; }
  int64_t rows() const { return rows_; }

  /// Writes the cosines of a row, and then its sines.
  void load(int64_t row, float* angles) const {
    for (int i = 0; i < 2; ++i) {
      convert(dtype_, tables_[i] + row * pairs_ * element_size(dtype_), DType::Float32,
              angles + i * pairs_, 0, pairs_);
    }
  }

  void apply(const float* angles, float* head) const {
    const int64_t step = interleaved_ ? 2 : 1;
    float* other = head + (interleaved_ ? 1 : pairs_);
    for (int64_t i = 0; i < pairs_; ++i) {
      const float a = head[i * step];
      const float b = other[i * step];
      head[i * step] = a * angles[i] - b * angles[pairs_ + i];
      other[i * step] = a * angles[pairs_ + i] + b * angles[i];
    }
  }

 private:
  DType dtype_;
  int64_t pairs_;
  int64_t rows_;
  bool interleaved_;
  std::array<const char*, 2> tables_;
};

Verdict check_rotary(const Node& node, const Options& /*options*/) {
  return node.input(0).dtype() == DType::Float64 ? decline("inputs are float64") : accept();
}

void rotary_embedding(Call& call) {
  const Value x = call.in(0);
  const int64_t heads = call.integer("num_heads");
  const int64_t length = x.dim(-2);
  const int64_t size = x.rank() == 3 ? x.dim(2) / heads : x.dim(3);
  const Rotation rotation(call, 1, call.flag("interleaved"));
  const Shape positions = call.list(3);
  const Dims strides = broadcast_strides(axes_of(call.in(call.in(3) ? 3 : 1).shape(), 0, 2), 2);
  auto* angles = call.temporary<float>({2, rotation.pairs()});
  auto* y = call.write<float>();
  std::copy_n(call.read<float>(0), size_of(x), y);
  for (int64_t batch = 0; batch < x.dim(0); ++batch) {
    for (int64_t token = 0; token < length; ++token) {
      const int64_t at = batch * strides[0] + token * strides[1];
      rotation.load(call.in(3) ? checked_index(positions[at], rotation.rows()) : at, angles);
      for (int64_t head = 0; head < heads; ++head) {
        const int64_t row = x.rank() == 3 ? token * heads + head : head * length + token;
        rotation.apply(angles, y + (batch * heads * length + row) * size);
      }
    }
  }
}

/// GroupQueryAttention. Positions count from a sequence's first token.
class GroupedAttention : kit::GqaInput {
 public:
  explicit GroupedAttention(Call& call)
      : call_(call),
        batch_(call.out().dim(0)),
        length_(call.out().dim(1)),
        heads_(call.integer("num_heads")),
        shared_(call.integer("kv_num_heads")),
        size_(call.in(kQuery).dim(2) / (call.in(kKey) ? heads_ : heads_ + 2 * shared_)),
        new_keys_(call.in(kKey) ? call.in(kKey).dim(1) : length_),
        past_(call.in(kPastKey) ? call.in(kPastKey).dim(2) : 0),
        bound_(call.scalar<int64_t>(kTotalLength)),
        window_(call.integer("local_window_size")),
        slides_(call.flag("sliding_window_cache")),
        capacity_(slides_ ? past_ + new_keys_ : std::max(past_, bound_)),
        sequences_(call.temporary<Sequence>({batch_})) {}

  void run() {
    const Shape lasts = call_.list(kLasts);
    const Shape counts = call_.list(kCounts);
    for (int64_t b = 0; b < batch_; ++b) {
      sequences_[b] = checked_sequence(lasts[b] + 1, counts.empty() ? nullptr : &counts[b]);
    }
    float* queries = split_heads(0, heads_, length_);
    float* keys = split_heads(1, shared_, new_keys_);
    normalise(queries, batch_ * heads_ * length_, kQueryNorm, "q_norm_epsilon");
    normalise(keys, batch_ * shared_ * new_keys_, kKeyNorm, "k_norm_epsilon");
    if (call_.flag("do_rotary")) {
      rotate(queries, heads_, length_, &Sequence::first_query);
      rotate(keys, shared_, new_keys_, &Sequence::first_key);
    }
    const float* all_keys = extend_cache(kPastKey, keys, 1);
    attend(queries, all_keys, extend_cache(kPastValue, split_heads(2, shared_, new_keys_), 2));
  }

 private:
  struct Sequence {
    /// Its tokens after this step.
    int64_t total;
    int64_t first_query;
    int64_t first_key;
    /// The position of the cache's first row: not 0 once a sliding cache has dropped some.
    int64_t oldest;
  };

  /// How many of the first `total` positions a sliding cache has dropped.
  int64_t dropped(int64_t total) const {
    const int64_t at_once = past_ - window_ + 1;
    return slides_ && total > past_ ? at_once * ceil_div(total - past_, at_once) : 0;
  }

  Sequence checked_sequence(int64_t total, const int64_t* count) const {
    const int64_t queries = count == nullptr ? std::min(length_, total) : *count;
    if (total < 1 || total > (slides_ ? bound_ : capacity_)) {
      reject("seqlens_k gives a length of " + std::to_string(total) + ", which is not from 1 to " +
             std::to_string(slides_ ? bound_ : capacity_));
    }
    if (queries < 0 || queries > std::min(length_, total)) {
      reject("query_seqlens is " + std::to_string(queries) + ", more than the tokens or below 0");
    }
    const int64_t first_key = total - (new_keys_ == length_ ? queries : std::min(new_keys_, total));
    if (first_key - dropped(first_key) > past_) {
      reject("seqlens_k needs " + std::to_string(first_key) + " past tokens, and the cache has " +
             std::to_string(past_));
    }
    if ((call_.in(kBias) && total > call_.in(kBias).dim(3)) || (call_.out(3) && total > bound_)) {
      reject("seqlens_k gives more keys than the scores have");
    }
    return {total, total - queries, first_key, dropped(first_key)};
  }

  /// Q, K or V as [batch, heads, length, size].
  float* split_heads(size_t which, int64_t heads, int64_t length) const {
    const size_t input = call_.in(kKey) ? which : size_t{kQuery};
    const int64_t skipped = input == which ? 0 : heads_ + (which == 2 ? shared_ : 0);
    const int64_t width = call_.in(input).dim(2);
    const Dims shape = {batch_, heads, length, size_};
    auto* apart = call_.temporary<float>(shape);
    if (length == 0) return apart;
    copy_strided(call_, shape, sizeof(float), call_.read<float>(input) + skipped * size_,
                 {length * width, size_, width, 1}, apart);
    return apart;
  }

  void normalise(float* rows, int64_t count, size_t input, const char* own_epsilon) const {
    const auto* weights = call_.read<float>(input);
    const float epsilon = call_.real(own_epsilon, call_.real("qk_norm_epsilon"));
    for (float* x = rows; weights != nullptr && x < rows + count * size_; x += size_) {
      float sum = 0;
      for (int64_t i = 0; i < size_; ++i) sum += x[i] * x[i];
      const float factor = 1 / std::sqrt(sum / static_cast<float>(size_) + epsilon);
      for (int64_t i = 0; i < size_; ++i) x[i] *= factor * weights[i];
    }
  }

  void rotate(float* x, int64_t heads, int64_t length, int64_t Sequence::* first) const {
    const Rotation rotation(call_, kCosines, call_.flag("rotary_interleaved"));
    auto* angles = call_.temporary<float>({2, rotation.pairs()});
    const Shape given = length == length_ ? call_.list(kPositions) : Shape();
    for (int64_t b = 0; b < batch_; ++b) {
      for (int64_t token = 0; token < length; ++token) {
        const int64_t own = sequences_[b].*first + token;
        const int64_t position =
            given.empty() ? own : given[b * call_.in(kPositions).dim(1) + token];
        if (position < 0 || position >= rotation.rows()) {
          if (own >= sequences_[b].total) continue;  // padding
          reject("position " + std::to_string(position) + " is outside the " +
                 std::to_string(rotation.rows()) + " of cos_cache");
        }
        rotation.load(position, angles);
        for (int64_t head = 0; head < heads; ++head) {
          rotation.apply(angles, x + ((b * heads + head) * length + token) * size_);
        }
      }
    }
  }

  /// The past and the new rows as [batch, shared heads, capacity, size]. Also writes the output.
  const float* extend_cache(size_t input, const float* added, size_t output) const {
    const auto* past = call_.read<float>(input);
    auto* present = call_.write<float>(output);
    float* cache = present != nullptr && !slides_
                       ? present
                       : call_.temporary<float>({batch_, shared_, capacity_, size_});
    call_.parallel(batch_ * shared_, capacity_ * size_ / 4, [&](int64_t begin, int64_t end, int) {
      for (int64_t head = begin; head < end; ++head) {
        const Sequence& sequence = sequences_[head / shared_];
        const int64_t kept = sequence.first_key - sequence.oldest;
        float* rows = cache + head * capacity_ * size_;
        const bool in_place = cache == past;
        if (kept > 0 && !in_place) std::copy_n(past + head * past_ * size_, kept * size_, rows);
        float* next =
            std::copy_n(added + head * new_keys_ * size_,
                        std::min(new_keys_, capacity_ - kept) * size_, rows + kept * size_);
        if (in_place) continue;
        std::fill(next, rows + capacity_ * size_, 0.0F);
        if (!slides_ || present == nullptr) continue;
        const int64_t oldest = dropped(sequence.total);
        float* out = present + head * past_ * size_;
        std::fill(std::copy_n(rows + (oldest - sequence.oldest) * size_,
                              (sequence.total - oldest) * size_, out),
                  out + past_ * size_, 0.0F);
      }
    });
    return cache;
  }

  /// The positions [first, last) that a query sees. Padding sees what the last token does.
  std::pair<int64_t, int64_t> visible(const Sequence& sequence, int64_t token) const {
    if (!causal_) return {0, sequence.total};
    const int64_t last = std::min(sequence.first_query + token + 1, sequence.total);
    const int64_t first = window_ > 0 ? std::max(last - window_, sequence.oldest) : 0;
    return {std::min(first, last), last};
  }

  /// Turns the products of one query's visible keys into weights. `shown` is its row of output_qk.
  void weigh(float* scores, int64_t count, const float* bias, const float* sink,
             float* shown) const {
    if (softcap_ > 0) {
      for (int64_t i = 0; i < count; ++i) scores[i] /= softcap_;
      tanh_all(scores, scores, count);
      for (int64_t i = 0; i < count; ++i) scores[i] *= softcap_;
    }
    for (int64_t i = 0; bias != nullptr && i < count; ++i) scores[i] += bias[i];
    if (shown != nullptr && !shows_weights_) std::copy_n(scores, count, shown);
    // A sink is one more key, whose value is zero.
    if (sink != nullptr) scores[count] = *sink;
    if (count > 0) softmax_row(scores, scores, count + (sink == nullptr ? 0 : 1));
    if (shown != nullptr && shows_weights_) std::copy_n(scores, count, shown);
  }

  void attend(const float* queries, const float* keys, const float* values) const {
    const float scale = call_.real("scale");
    const auto* bias = call_.read<float>(kBias);
    const Dims bias_strides =
        broadcast_strides(bias == nullptr ? Shape() : call_.in(kBias).shape(), 4);
    const auto* sinks = call_.read<float>(kSinks);
    const float zero = 0;
    const float* usual_sink = call_.integer("smooth_softmax") == 1 ? &zero : nullptr;
    auto* y = call_.write<float>();
    std::fill_n(y, size_of(call_.out()), 0.0F);
    auto* shown = call_.write<float>(3);
    if (shown != nullptr) std::fill_n(shown, size_of(call_.out(3)), 0.0F);
    const int64_t block = tile_size(length_, 96);
    const int64_t blocks = ceil_div(length_, block);
    const int64_t stride = capacity_ + 1;
    auto* all_scores = call_.temporary<float>({call_.workers(), block, stride});

    const auto attend_block = [&](int64_t b, int64_t head, int64_t token, float* scores) {
      const Sequence& sequence = sequences_[b];
      const int64_t rows = std::min(block, length_ - token);
      const int64_t from = visible(sequence, token).first;
      const int64_t span = visible(sequence, token + rows - 1).second - from;
      const int64_t row = (b * heads_ + head) * length_ + token;
      const int64_t cached =
          ((b * shared_ + head / (heads_ / shared_)) * capacity_ + from - sequence.oldest) * size_;
      for (int64_t i = 0; i < rows; ++i) std::fill_n(scores + i * stride, span, 0.0F);
      gemm<float>(rows, span, size_, scale, {queries + row * size_, size_},
                  {keys + cached, size_, true}, scores, stride);
      for (int64_t i = 0; i < rows; ++i) {
        const auto [first, last] = visible(sequence, token + i);
        float* line = scores + i * stride;
        const int64_t biased = offset_of({b, head, token + i}, bias_strides) + first;
        weigh(line + (first - from), last - first, bias == nullptr ? nullptr : bias + biased,
              sinks == nullptr ? usual_sink : sinks + head,
              shown == nullptr ? nullptr : shown + (row + i) * bound_ + first);
        std::fill(line, line + (first - from), 0.0F);
        std::fill(line + (last - from), line + span, 0.0F);
      }
      gemm<float>(rows, size_, span, 1, {scores, stride}, {values + cached, size_},
                  y + ((b * length_ + token) * heads_ + head) * size_, heads_ * size_);
    };
    call_.parallel(batch_ * heads_ * blocks, block * stride * size_ / 2,
                   [&](int64_t begin, int64_t end, int worker) {
                     for (int64_t item = begin; item < end; ++item) {
                       attend_block(item / blocks / heads_, item / blocks % heads_,
                                    item % blocks * block, all_scores + worker * block * stride);
                     }
                   });
  }

  Call& call_;
  int64_t batch_;
  int64_t length_;
  int64_t heads_;
  int64_t shared_;
  int64_t size_;
  int64_t new_keys_;
  int64_t past_;
  /// total_sequence_length.
  int64_t bound_;
  int64_t window_;
  bool slides_;
  /// The rows of the cache that attention reads. A sliding one is cut back afterwards.
  int64_t capacity_;
  Sequence* sequences_;
  bool causal_ = call_.flag("causal");
  float softcap_ = call_.real("softcap");
  bool shows_weights_ = call_.integer("qk_output") == 2;
};

}  // namespace

Operators decoder_operators() {
  return {
      {"RotaryEmbedding", rotary_embedding, check_rotary},
      {"com.microsoft::GroupQueryAttention", [](Call& call) { GroupedAttention(call).run(); }},
  };
}

}  // namespace tenon::portable
