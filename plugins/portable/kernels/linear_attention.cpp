// Attention whose memory is one matrix for each head, updated token by token.
#include <algorithm>
#include <cmath>

#include "core/operators.hpp"

namespace tenon::portable {
namespace {

/// One head's memory: a row of values for each element of a key.
struct HeadMemory {
  void fade(const float* logarithms, bool is_one_for_all) const {
    for (int64_t i = 0; i < key_size; ++i) {
      const float factor = std::exp(logarithms[is_one_for_all ? 0 : i]);
      float* row = rows + i * value_size;
#pragma omp simd
      for (int64_t j = 0; j < value_size; ++j) row[j] *= factor;
    }
  }

  void recall(const float* key, float scale, float* value) const {
    std::fill_n(value, value_size, 0.0F);
    for (int64_t i = 0; i < key_size; ++i) add_row(key[i] * scale, rows + i * value_size, value);
  }

  void store(const float* key, const float* value) const {
    for (int64_t i = 0; i < key_size; ++i) add_row(key[i], value, rows + i * value_size);
  }

  void add_row(float factor, const float* from, float* to) const {
#pragma omp simd
    for (int64_t j = 0; j < value_size; ++j) to[j] += factor * from[j];
  }

  float* rows;
  int64_t key_size;
  int64_t value_size;
};

void state_attention(Call& call) {
  const auto width = [&](size_t input) { return call.in(input) ? call.in(input).dim(2) : 0; };
  const int64_t batch = call.in(0).dim(0);
  const int64_t steps = call.in(0).dim(1);
  const int64_t query_heads = call.integer("q_num_heads");
  const int64_t heads = call.integer("kv_num_heads");
  const int64_t key_size = width(0) / query_heads;
  const int64_t value_size = width(2) / heads;
  const int64_t key_heads = width(1) / key_size;
  const int64_t readers = std::max<int64_t>(query_heads / heads, 1);
  const int64_t decay_size = width(4) / heads;
  const int64_t rate_count = width(5);
  const float scale = call.real("scale");

  const auto* queries = call.read<float>(0);
  const auto* keys = call.read<float>(1);
  const auto* values = call.read<float>(2);
  const auto* past = call.read<float>(3);
  const auto* decays = call.read<float>(4);
  const auto* rates = call.read<float>(5);
  auto* y = call.write<float>();
  auto* states = call.out(1) ? call.write<float>(1)
                             : call.temporary<float>({batch, heads, key_size, value_size});
  auto* spare = call.temporary<float>({call.workers(), value_size});
  const int64_t size = key_size * value_size;

  const auto run_head = [&](int64_t item, float* change) {
    const HeadMemory memory = {states + item * size, key_size, value_size};
    if (past == nullptr) std::fill_n(memory.rows, size, 0.0F);
    if (past != nullptr) std::copy_n(past + item * size, size, memory.rows);
    const int64_t head = item % heads;
    for (int64_t token = item / heads * steps, end = token + steps; token < end; ++token) {
      const int64_t place = token * heads + head;
      const float* key = keys + (token * key_heads + head * key_heads / heads) * key_size;
      const float* value = values + place * value_size;
      if (decays != nullptr) memory.fade(decays + place * decay_size, decay_size == 1);
      if (rates != nullptr) {
        const float rate = rates[rate_count == 1 ? token : place];
        memory.recall(key, -rate, change);
        memory.add_row(rate, value, change);
      }
      memory.store(key, rates != nullptr ? change : value);
      const int64_t first = token * query_heads + head * query_heads / heads;
      for (int64_t i = 0; i < readers; ++i) {
        memory.recall(queries + (first + i) * key_size, scale,
                      y + (place * readers + i) * value_size);
      }
    }
  };
  call.parallel(batch * heads, (4 * steps + 1) * size, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t item = begin; item < end; ++item) run_head(item, spare + worker * value_size);
  });
}

}  // namespace

Operators linear_attention_operators() {
  return {{"com.microsoft::LinearAttention", state_attention}};
}

}  // namespace tenon::portable
