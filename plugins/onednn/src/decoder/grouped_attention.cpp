// GroupQueryAttention: one step rotates the new tokens and adds them to the cache, and one attends.
#include <algorithm>
#include <cstring>
#include <string>
#include <tenon/kit/grouped_attention.hpp>

#include "decoder/cached_attention.hpp"
#include "decoder/operators.hpp"

namespace tenon::onednn {
namespace {

using Gqa = kit::GqaInput;

[[noreturn]] void reject_lengths(const std::string& why) {
  throw plugin::Failure(plugin::fail(why, plugin::Code::InvalidArgument));
}

struct CacheExtension {
  CachedAttention attention;
  const DecoderKernels* kernels;
  /// A row for each token of the batch.
  Matrix new_queries = {};
  Matrix new_keys = {};
  Matrix new_values = {};
  Place past_keys = {};
  Place past_values = {};
  size_t past = 0;
  Place last_positions = {};
  float scale = 1;
  /// The tables keep their type: they may be long. With no pairs there is no rotation.
  Matrix cosines = {};
  Matrix sines = {};
  bool interleaved = false;
  Matrix positions = {};

  size_t key_count() const { return new_keys.rows / attention.batch; }

  int64_t position_of(const Run& run, size_t b, size_t token, size_t own, bool is_query) const {
    const bool is_given = positions.place && (is_query || key_count() == attention.tokens);
    return is_given ? run.read<int64_t>(positions).row(b)[token] : static_cast<int64_t>(own);
  }

  SequenceExtent checked_extent(const Run& run, size_t b) const {
    const int64_t length = int64_t{run.at<int32_t>(last_positions)[b]} + 1;
    if (length < 1 || length > static_cast<int64_t>(attention.capacity)) {
      reject_lengths("seqlens_k gives a length of " + std::to_string(length) +
                     ", which is not from 1 to " + std::to_string(attention.capacity));
    }
    const auto total = static_cast<size_t>(length);
    const SequenceExtent extent = {total, total - std::min(attention.tokens, total),
                                   total - std::min(key_count(), total)};
    if (extent.first_key > past) {
      reject_lengths("seqlens_k needs " + std::to_string(extent.first_key) +
                     " past tokens, and the cache has " + std::to_string(past));
    }
    if (attention.bias && length > attention.bias.dims[3]) {
      reject_lengths("seqlens_k gives more keys than the scores have");
    }
    for (const bool is_query : {true, false}) {
      const size_t first = is_query ? extent.first_query : extent.first_key;
      for (size_t own = first; cosines.place && own < total; ++own) {
        const int64_t position = position_of(run, b, own - first, own, is_query);
        if (static_cast<size_t>(position) < cosines.rows) continue;
        reject_lengths("position " + std::to_string(position) + " is outside the " +
                       std::to_string(cosines.rows) + " of cos_cache");
      }
    }
    return extent;
  }

  /// Where the cache is not extended in place.
  void copy_past(const Run& run, const SequenceExtent* extents) const {
    const auto is_copied = [&](Place from, Place to) {
      return !from || past != attention.capacity || run.bytes(from) != run.bytes(to);
    };
    const bool copies[2] = {is_copied(past_keys, attention.keys),
                            is_copied(past_values, attention.values)};
    if (!copies[0] && !copies[1]) return;
    const size_t row = attention.row_bytes();
    run.team.run(2 * attention.batch * attention.cached_heads, [&](size_t task, size_t /*worker*/) {
      if (!copies[task % 2]) return;
      const size_t head = task / 2;
      const size_t kept = extents[head / attention.cached_heads].first_key * row;
      std::byte* rows =
          attention.cached(run, task % 2 == 0 ? attention.keys : attention.values, head, 0);
      if (kept > 0) {
        std::memcpy(rows, run.bytes(task % 2 == 0 ? past_keys : past_values) + (head * past * row),
                    kept);
      }
      std::memset(rows + kept, 0, (attention.capacity * row) - kept);
    });
  }

  /// False where there is nothing to rotate by, as for padding past the tables' end.
  bool load_angles(const Run& run, int64_t position, float* angles) const {
    if (static_cast<size_t>(position) >= cosines.rows) return false;
    for (const Matrix& table : {cosines, sines}) {
      const DType dtype = table.place.dtype;
      const std::byte* row = run.bytes(table.place) + byte_count(dtype, position * table.stride);
      if (dtype == DType::Float32) {
        std::memcpy(angles, row, table.columns * sizeof(float));
      } else {
        run.kernels.widen(dtype, row, angles, table.columns);
      }
      angles += table.columns;
    }
    return true;
  }

  void add_query(const Run& run, const SequenceExtent& extent, size_t b, size_t token,
                 float* angles) const {
    const size_t size = attention.size;
    const bool rotates =
        load_angles(run, position_of(run, b, token, extent.first_query + token, true), angles);
    const float* given = run.read(new_queries).row((b * attention.tokens) + token);
    for (size_t head = b * attention.heads; head < (b + 1) * attention.heads; ++head) {
      float* query = run.at(attention.queries) + (((head * attention.tokens) + token) * size);
      run.kernels.combine(Arithmetic::Multiply, given, true, &scale, false, query, size);
      if (rotates) kernels->rotate(angles, cosines.columns, interleaved, query);
      given += size;
    }
  }

  void add_key(const Run& run, const SequenceExtent& extent, size_t b, size_t token,
               float* angles) const {
    const size_t size = attention.size;
    const size_t own = extent.first_key + token;
    if (own >= attention.capacity) return;
    const bool rotates = load_angles(run, position_of(run, b, token, own, false), angles);
    float* key = angles + size;
    const auto put = [&](const float* row, Place cache, size_t head) {
      std::byte* target = attention.cached(run, cache, (b * attention.cached_heads) + head, own);
      if (cache.dtype != DType::Float32) return run.kernels.narrow(row, cache.dtype, target, size);
      std::memcpy(target, row, size * sizeof(float));
    };
    const size_t row = (b * key_count()) + token;
    for (size_t head = 0; head < attention.cached_heads; ++head) {
      std::copy_n(run.read(new_keys).row(row) + (head * size), size, key);
      if (rotates) kernels->rotate(angles, cosines.columns, interleaved, key);
      put(key, attention.keys, head);
      put(run.read(new_values).row(row) + (head * size), attention.values, head);
    }
  }

  void operator()(const Run& run) const {
    auto* extents = reinterpret_cast<SequenceExtent*>(run.bytes(attention.extents));
    for (size_t b = 0; b < attention.batch; ++b) extents[b] = checked_extent(run, b);
    copy_past(run, extents);
    constexpr size_t kTokensOfATask = 8;
    const size_t tokens = std::max(attention.tokens, key_count());
    const size_t tasks = divide_up(attention.batch * tokens, kTokensOfATask);
    run.team.run(tasks, [&](size_t task, size_t worker) {
      const Range range(attention.batch * tokens, tasks, task);
      for (size_t i = range.begin; i < range.end; ++i) {
        const size_t b = i / tokens;
        const size_t token = i % tokens;
        if (token < attention.tokens) add_query(run, extents[b], b, token, run.workspace(worker));
        if (token < key_count()) add_key(run, extents[b], b, token, run.workspace(worker));
      }
    });
  }
};

Matrix rows_of(Builder& builder, const View& view) {
  return builder.matrix(view, static_cast<size_t>(view.dims.back()));
}

void find_new_tokens(Builder& builder, Node node, CacheExtension& step) {
  step.new_queries = rows_of(builder, builder.view(node.input(Gqa::kQuery)));
  if (node.input(Gqa::kKey)) {
    step.new_keys = rows_of(builder, builder.view(node.input(Gqa::kKey)));
    step.new_values = rows_of(builder, builder.view(node.input(Gqa::kValue)));
    return;
  }
  const CachedAttention& attention = step.attention;
  step.new_keys = step.new_queries;
  step.new_keys.place.offset += static_cast<int64_t>(attention.heads * attention.size);
  step.new_values = step.new_keys;
  step.new_values.place.offset += static_cast<int64_t>(attention.cached_heads * attention.size);
}

void find_rotation(Builder& builder, Node node, CacheExtension& step) {
  if (node.get_int("do_rotary") == 0) return;
  step.cosines = rows_of(builder, builder.held(node.input(Gqa::kCosines)));
  step.sines = rows_of(builder, builder.held(node.input(Gqa::kSines)));
  step.interleaved = node.get_int("rotary_interleaved") != 0;
  if (const Value ids = node.input(Gqa::kPositions))
    step.positions = rows_of(builder, builder.exact(ids));
}

}  // namespace

void lower_grouped_attention(Builder& builder, Node node) {
  const Value output = node.output();
  const int64_t batch = output.dim(0);
  const int64_t heads = node.get_int("num_heads");
  const int64_t size = output.dim(2) / heads;
  const int64_t past = node.input(Gqa::kPastKey) ? node.input(Gqa::kPastKey).dim(2) : 0;
  const Dims cache = {batch, node.get_int("kv_num_heads"),
                      std::max(past, integer_at(node.input(Gqa::kTotalLength), 0)), size};
  const auto count = [](int64_t number) {
    return static_cast<size_t>(std::max<int64_t>(number, 0));
  };
  CacheExtension step = {
      {count(batch), count(output.dim(1)), count(heads), count(cache[1]), count(size),
       count(cache[2]), count(node.get_int("local_window_size")), node.get_float("softcap")},
      &decoder_kernels(builder.kernels())};
  CachedAttention& attention = step.attention;
  step.scale = node.get_float("scale") / (attention.softcap > 0 ? attention.softcap : 1);
  find_new_tokens(builder, node, step);
  find_rotation(builder, node, step);
  step.last_positions = builder.row_major(builder.exact(node.input(Gqa::kLasts))).place;
  step.past = count(past);
  if (past > 0) {
    step.past_keys = builder.row_major(builder.exact(node.input(Gqa::kPastKey))).place;
    step.past_values = builder.row_major(builder.exact(node.input(Gqa::kPastValue))).place;
  }
  if (const Value bias = node.input(Gqa::kBias)) {
    attention.bias = builder.row_major(builder.view(bias))
                         .broadcast_to({batch, heads, output.dim(1), bias.dim(3)});
  }

  const View keys = builder.allocate(cache, output.dtype());
  const View values = builder.allocate(cache, output.dtype());
  const View result = builder.allocate(dims_of(output));
  attention.extents = builder.allocate({batch, sizeof(SequenceExtent)}, DType::UInt8).place;
  attention.queries = builder.allocate(dims_of(output)).place;
  attention.keys = keys.place;
  attention.values = values.place;
  attention.output = result.place;
  builder.emit(
      "extend_cache",
      {step.new_queries.place, step.new_keys.place, step.new_values.place, step.past_keys,
       step.past_values, step.last_positions, step.cosines.place, step.sines.place,
       step.positions.place, attention.extents, attention.queries, keys.place, values.place},
      2 * attention.size * sizeof(float), step);
  emit_cached_attention(builder, attention);
  builder.define(output, result);
  if (node.output(1)) builder.define(node.output(1), keys);
  if (node.output(2)) builder.define(node.output(2), values);
}

}  // namespace tenon::onednn
