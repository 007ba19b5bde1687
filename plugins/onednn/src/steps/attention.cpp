#include "steps/attention.hpp"

#include <algorithm>
#include <cmath>

#include "steps/packing.hpp"

namespace tenon::onednn {
namespace {

class AttentionStep {
 public:
  AttentionStep(const Attention& attention, size_t panel)
      : given_(attention),
        panel_(panel),
        queries_(static_cast<size_t>(attention.queries.dims[2])),
        keys_(static_cast<size_t>(attention.keys.dims[2])),
        key_size_(static_cast<size_t>(attention.keys.dims[3])),
        value_size_(static_cast<size_t>(attention.values.dims[3])),
        pitch_(round_up(keys_, panel)) {}

  size_t workspace() const {
    return ((kBlockRows + 1 + key_size_) * pitch_) + (keys_ * round_up(value_size_, panel_));
  }

  void compute(const Run& run, int64_t batch, int64_t head, Range rows, float* workspace) const {
    const Rows<float> queries = head_of(run, given_.queries, batch, head);
    const Rows<float> keys = head_of(run, given_.keys, batch, head);
    const Rows<float> values = head_of(run, given_.values, batch, head);
    const Rows<float> output = head_of(run, given_.output, batch, head);
    const Rows<float> scores = {workspace, pitch_};
    float* mask = scores.row(kBlockRows);
    const auto normalise = [&](size_t query, float* row) {
      const size_t visible = visible_keys(query);
      std::fill_n(row + visible, keys_ - visible, 0.0F);
      run.kernels.softmax(row, given_.scale, mask_row(run, batch, head, query, mask),
                          given_.hiding_limit, 0, row, keys_);
      // One NaN reaches the whole row, through its sum.
      if (given_.nan_guard && std::isnan(row[0])) std::fill_n(row, keys_, 0.0F);
    };

    // A decoder's few queries would not repay packing the keys and values.
    if (queries_ < 4) {
      for (size_t q = rows.begin; q < rows.end; ++q) {
        for (size_t k = 0; k < keys_; ++k) {
          scores.data[k] = run.kernels.dot(queries.row(q), keys.row(k), key_size_);
        }
        normalise(q, scores.data);
        run.kernels.sum_rows({values.data, values.stride}, keys_, scores.data, true, output.row(q),
                             value_size_);
      }
      return;
    }

    float* packed_keys = mask + pitch_;
    float* packed_values = packed_keys + (key_size_ * pitch_);
    for (size_t k = 0; k < keys_; k += panel_) {
      pack_panel(run.kernels, {keys.row(k), keys.stride}, true, key_size_,
                 std::min(panel_, keys_ - k), packed_keys + (k * key_size_));
    }
    for (size_t c = 0; c < value_size_; c += panel_) {
      pack_panel(run.kernels, {values.data + c, values.stride}, false, keys_,
                 std::min(panel_, value_size_ - c), packed_values + (c * keys_));
    }
    const size_t blocks = divide_up(rows.size(), kBlockRows);
    for (size_t i = 0; i < blocks; ++i) {
      const Range block(rows.size(), blocks, i, kTileRows);
      const size_t first = rows.begin + block.begin;
      run.kernels.multiply({block.size(), round_up(keys_, run.kernels.lanes), key_size_,
                            Rows<const float>{queries.row(first), queries.stride},
                            Panels{packed_keys}, scores});
      for (size_t q = 0; q < block.size(); ++q) normalise(first + q, scores.row(q));
      run.kernels.multiply({block.size(), value_size_, keys_,
                            Rows<const float>{scores.data, scores.stride}, Panels{packed_values},
                            output.from(first)});
    }
  }

 private:
  static constexpr size_t kBlockRows = 4 * kTileRows;

  /// Several heads of queries may share one of keys and values.
  Rows<float> head_of(const Run& run, const View& view, int64_t batch, int64_t head) const {
    const int64_t own_head = head / (given_.queries.dims[1] / view.dims[1]);
    return {run.at(view.place) + (batch * view.strides[0]) + (own_head * view.strides[1]),
            static_cast<size_t>(view.strides[2])};
  }

  /// The scores of the others do not count, whatever they are.
  size_t visible_keys(size_t query) const {
    const size_t visible = given_.causal ? std::min(query + 1, keys_) : keys_;
    if (!given_.mask || given_.mask.dims[3] == 1) return visible;
    return std::min(visible, static_cast<size_t>(given_.mask.dims[3]));
  }

  /// What to add to one query's scores, in `buffer` if it has to be made. Null for nothing.
  const float* mask_row(const Run& run, int64_t batch, int64_t head, size_t query,
                        float* buffer) const {
    const View& mask = given_.mask;
    const size_t visible = visible_keys(query);
    if (!mask) {
      if (visible == keys_) return nullptr;
      std::fill_n(buffer, visible, 0.0F);
    } else {
      const size_t offset =
          (batch * mask.strides[0]) + (head * mask.strides[1]) + (query * mask.strides[2]);
      const size_t step = mask.dims[3] == 1 ? 0 : 1;
      if (mask.place.dtype == DType::Bool) {
        const uint8_t* keep = run.at<uint8_t>(mask.place) + offset;
        for (size_t k = 0; k < visible; ++k) buffer[k] = keep[k * step] != 0 ? 0 : -kInfinity;
      } else {
        const float* row = run.at(mask.place) + offset;
        if (step == 1 && visible == keys_) return row;
        for (size_t k = 0; k < visible; ++k) buffer[k] = row[k * step];
      }
    }
    std::fill_n(buffer + visible, keys_ - visible, -kInfinity);
    return buffer;
  }

  Attention given_;
  size_t panel_;
  size_t queries_;
  size_t keys_;
  size_t key_size_;
  size_t value_size_;
  size_t pitch_;
};

}  // namespace

void emit_attention(Builder& builder, const Attention& attention) {
  const AttentionStep step(attention, builder.kernels().panel_width);
  const Dims& dims = attention.queries.dims;
  const auto heads = static_cast<size_t>(dims[1]);
  const auto queries = static_cast<size_t>(dims[2]);
  const size_t all_heads = static_cast<size_t>(dims[0]) * heads;
  const size_t threads =
      builder.threads_for(all_heads * std::max(queries, kTileRows) *
                          static_cast<size_t>(2 * dims[3] * attention.keys.dims[2]));
  // With few heads, their queries are split too.
  const size_t parts = std::min(divide_up((2 * threads) - 1, all_heads), divide_up(queries, 32));
  builder.emit("attention",
               {attention.queries.place, attention.keys.place, attention.values.place,
                attention.mask.place, attention.output.place},
               step.workspace() * sizeof(float), [=](const Run& run) {
                 run.team.at_most(threads).run(all_heads * parts, [&](size_t task, size_t worker) {
                   step.compute(run, static_cast<int64_t>(task / parts / heads),
                                static_cast<int64_t>(task / parts % heads),
                                Range(queries, parts, task % parts), run.workspace(worker));
                 });
               });
}

}  // namespace tenon::onednn
