#include "decoder/cached_attention.hpp"

#include <algorithm>
#include <cmath>

#include "steps/packing.hpp"

namespace tenon::onednn {
namespace {

/// What both ways of attending share.
struct CacheReader : CachedAttention {
  struct Positions {
    size_t first;
    size_t end;
  };

  const SequenceExtent& extent(const Run& run, size_t b) const {
    return reinterpret_cast<const SequenceExtent*>(run.bytes(extents))[b];
  }

  /// Padding sees what the last token does.
  Positions visible(const SequenceExtent& sequence, size_t token) const {
    const size_t end = std::min(sequence.first_query + token + 1, sequence.total);
    return {window > 0 && end > window ? end - window : 0, end};
  }

  /// The stretches of `width` positions that any query sees.
  Positions stretches(const Run& run, size_t width) const {
    Positions all = {SIZE_MAX, 0};
    for (size_t b = 0; b < batch; ++b) {
      all.first = std::min(all.first, visible(extent(run, b), 0).first / width);
      all.end = std::max(all.end, divide_up(extent(run, b).total, width));
    }
    return all;
  }

  /// The rows themselves, or a float32 copy in `buffer`.
  const float* floats(const Run& run, const std::byte* rows, size_t count, float* buffer) const {
    if (keys.dtype == DType::Float32) return reinterpret_cast<const float*>(rows);
    run.kernels.widen(keys.dtype, rows, buffer, count * size);
    return buffer;
  }

  void cap_and_bias(const Run& run, size_t b, size_t head, size_t token, Positions positions,
                    float* scores) const {
    const size_t count = positions.end - positions.first;
    if (softcap > 0) {
      run.kernels.activate({Function::Tanh}, scores, scores, count);
      run.kernels.combine(Arithmetic::Multiply, scores, true, &softcap, false, scores, count);
    }
    if (!bias) return;
    const float* row = run.at(bias.place) + (b * bias.strides[0]) + (head * bias.strides[1]) +
                       (token * bias.strides[2]);
    run.kernels.combine(Arithmetic::Add, scores, true, row + positions.first, true, scores, count);
  }

  float* output_row(const Run& run, size_t b, size_t head, size_t token) const {
    return run.at(output) + (((((b * tokens) + token) * heads) + head) * size);
  }
};

/// For a few tokens, whose time goes to reading the cache. A task reads one stretch of it once, for
/// all the queries that share it, and the stretches' results are then joined.
struct FewTokens : CacheReader {
  static constexpr size_t kStretch = 64;

  const DecoderKernels* kernels;
  /// For each query and stretch: the weighted sum of values, the largest score and the weights'
  /// sum.
  Place partial;

  size_t queries_of_a_head() const { return heads / cached_heads * tokens; }
  size_t workspace() const { return kStretch * (queries_of_a_head() + size); }
  float* partial_of(const Run& run, size_t query, size_t stretch) const {
    return run.at(partial) + (((query * divide_up(capacity, kStretch)) + stretch) * (size + 2));
  }

  void attend(const Run& run, size_t cached_head, size_t stretch, float* all_scores) const {
    const size_t b = cached_head / cached_heads;
    const SequenceExtent& sequence = extent(run, b);
    const size_t begin = stretch * kStretch;
    if (begin >= sequence.total) return;
    const size_t count = std::min(kStretch, sequence.total - begin);
    const size_t rows = queries_of_a_head();
    float* buffer = all_scores + (rows * kStretch);
    // While one part is worked on, the queries take turns to fetch the next.
    const size_t share = divide_up(row_bytes(), rows);
    const auto for_each_query = [&](const std::byte* own, const std::byte* next, const auto& work) {
      const float* read = floats(run, own, count, buffer);
      for (size_t r = 0; r < rows; ++r) {
        Positions seen = visible(sequence, r % tokens);
        seen = {std::max(seen.first, begin), std::min(seen.end, begin + count)};
        if (seen.first >= seen.end) continue;
        work((cached_head * rows) + r, seen, read + ((seen.first - begin) * size),
             all_scores + (r * kStretch), Ahead{next + (r * share * count), share});
      }
    };
    const std::byte* own_keys = cached(run, keys, cached_head, begin);
    const std::byte* own_values = cached(run, values, cached_head, begin);
    const bool is_last = begin + count == sequence.total;
    for_each_query(
        own_keys, own_values,
        [&](size_t query, Positions seen, const float* read, float* scores, Ahead ahead) {
          kernels->score(run.at(queries) + (query * size), read, seen.end - seen.first, size,
                         scores, ahead);
          cap_and_bias(run, b, query / tokens % heads, query % tokens, seen, scores);
        });
    for_each_query(
        own_values,
        is_last ? cached(run, keys, cached_head + 1, 0) : own_keys + (count * row_bytes()),
        [&](size_t query, Positions seen, const float* read, float* scores, Ahead ahead) {
          float* result = partial_of(run, query, stretch);
          const Exponentials found = kernels->exponentiate(scores, seen.end - seen.first);
          kernels->weigh(scores, read, seen.end - seen.first, size, result, ahead);
          result[size] = found.largest;
          result[size + 1] = found.sum;
        });
  }

  void join(const Run& run, size_t query, float* weights) const {
    const size_t b = query / tokens / heads;
    const Positions seen = visible(extent(run, b), query % tokens);
    const size_t first = seen.first / kStretch;
    const size_t count = divide_up(seen.end, kStretch) - first;
    const Rows<const float> parts = {partial_of(run, query, first), size + 2};
    for (size_t i = 0; i < count; ++i) weights[i] = parts.row(i)[size];
    kernels->exponentiate(weights, count);
    float sum = 0;
    for (size_t i = 0; i < count; ++i) sum += weights[i] * parts.row(i)[size + 1];
    for (size_t i = 0; i < count; ++i) weights[i] /= sum;
    run.kernels.sum_rows(parts, count, weights, true,
                         output_row(run, b, query / tokens % heads, query % tokens), size);
  }

  void operator()(const Run& run) const {
    const Positions all = stretches(run, kStretch);
    const size_t count = all.end - all.first;
    run.team.run(batch * cached_heads * count, [&](size_t task, size_t worker) {
      attend(run, task / count, all.first + (task % count), run.workspace(worker));
    });
    constexpr size_t kFloatsOfAThread = size_t{1} << 14U;
    const size_t queries_in_all = batch * heads * tokens;
    run.team.at_most(1 + (queries_in_all * count * size / kFloatsOfAThread))
        .run(queries_in_all,
             [&](size_t query, size_t worker) { join(run, query, run.workspace(worker)); });
  }
};

/// For a prompt: the cache is packed once, and blocks of queries are multiplied with it.
struct ManyTokens : CacheReader {
  static constexpr size_t kQueryRows = 4 * kTileRows;

  size_t panel;
  /// For each cached head, the panels of its transposed keys and then those of its values.
  Place packed;

  size_t pitch() const { return round_up(capacity, panel); }
  size_t packed_floats() const { return pitch() * (size + round_up(size, panel)); }
  size_t workspace() const { return std::max(kQueryRows * (pitch() + panel), panel * size); }
  float* key_panel(const Run& run, size_t cached_head, size_t position) const {
    return run.at(packed) + (cached_head * packed_floats()) + (position * size);
  }
  float* value_panel(const Run& run, size_t cached_head, size_t position, size_t column) const {
    return key_panel(run, cached_head, pitch()) + (column * pitch()) + (position * panel);
  }

  void pack(const Run& run, size_t cached_head, size_t first, float* buffer) const {
    const size_t total = extent(run, cached_head / cached_heads).total;
    if (first >= total) return;
    const size_t count = std::min(panel, total - first);
    const float* rows = floats(run, cached(run, keys, cached_head, first), count, buffer);
    pack_panel(run.kernels, {rows, size}, true, size, count, key_panel(run, cached_head, first));
    rows = floats(run, cached(run, values, cached_head, first), count, buffer);
    for (size_t c = 0; c < size; c += panel) {
      pack_panel(run.kernels, {rows + c, size}, false, count, std::min(panel, size - c),
                 value_panel(run, cached_head, first, c));
    }
  }

  /// `head` counts those of the whole batch.
  void attend(const Run& run, size_t head, Range block, float* buffer) const {
    const size_t b = head / heads;
    const size_t cached_head = head / (heads / cached_heads);
    const SequenceExtent& sequence = extent(run, b);
    const size_t from = visible(sequence, block.begin).first / panel * panel;
    const size_t span = visible(sequence, block.end - 1).end - from;
    // One panel more, so that the rows do not all meet in one set of the cache.
    const Rows<float> scores = {buffer, round_up(span, panel) + panel};
    run.kernels.multiply(
        {block.size(), round_up(span, run.kernels.lanes), size,
         Rows<const float>{run.at(queries) + (((head * tokens) + block.begin) * size), size},
         Panels{key_panel(run, cached_head, from)}, scores});
    for (size_t token = block.begin; token < block.end; ++token) {
      const Positions seen = visible(sequence, token);
      float* row = scores.row(token - block.begin);
      float* own = row + (seen.first - from);
      cap_and_bias(run, b, head % heads, token, seen, own);
      run.kernels.softmax(own, 1, nullptr, NAN, NAN, own, seen.end - seen.first);
      std::fill(row, own, 0.0F);
      std::fill(row + (seen.end - from), row + span, 0.0F);
    }
    for (size_t c = 0; c < size; c += panel) {
      run.kernels.multiply(
          {block.size(), std::min(panel, size - c), span,
           Rows<const float>{scores.data, scores.stride},
           Panels{value_panel(run, cached_head, from, c)},
           Rows<float>{output_row(run, b, head % heads, block.begin) + c, heads * size}});
    }
  }

  void operator()(const Run& run) const {
    const Positions all = stretches(run, panel);
    const size_t count = all.end - all.first;
    run.team.run(batch * cached_heads * count, [&](size_t task, size_t worker) {
      pack(run, task / count, (all.first + (task % count)) * panel, run.workspace(worker));
    });
    const size_t blocks = divide_up(tokens, kQueryRows);
    run.team.run(batch * heads * blocks, [&](size_t task, size_t worker) {
      attend(run, task / blocks, Range(tokens, blocks, task % blocks, kTileRows),
             run.workspace(worker));
    });
  }
};

Place allocate_floats(Builder& builder, size_t count) {
  return builder.allocate({static_cast<int64_t>(count)}).place;
}

}  // namespace

void emit_cached_attention(Builder& builder, const CachedAttention& attention) {
  for (const Place place : {attention.extents, attention.queries, attention.keys, attention.values,
                            attention.bias.place, attention.output}) {
    builder.use(place);
  }
  if (attention.tokens < 4) {
    const size_t stretches = divide_up(attention.capacity, FewTokens::kStretch);
    const size_t queries = attention.batch * attention.heads * attention.tokens;
    const FewTokens step = {{attention},
                            &decoder_kernels(builder.kernels()),
                            allocate_floats(builder, queries * stretches * (attention.size + 2))};
    builder.emit("cached_attention", {step.partial},
                 std::max(step.workspace(), stretches) * sizeof(float), step);
    return;
  }
  ManyTokens step = {{attention}, builder.kernels().panel_width, {}};
  step.packed = allocate_floats(builder, step.batch * step.cached_heads * step.packed_floats());
  builder.emit("prompt_attention", {step.packed}, step.workspace() * sizeof(float), step);
}

}  // namespace tenon::onednn
