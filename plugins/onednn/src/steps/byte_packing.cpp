#include "steps/byte_packing.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/weights.hpp"

namespace tenon::onednn {
namespace {

int64_t as_number(size_t size) { return static_cast<int64_t>(size); }

/// Reads weights less their zero points.
class ByteReader {
 public:
  explicit ByteReader(const ByteWeights& weights)
      : weights_(weights), flip_(weights.values.dtype() == DType::Int8 ? 0x80 : 0) {}

  /// Writes a feature's channels at one tap. Features count through all groups.
  void read(size_t feature, size_t tap, int16_t* to) const {
    const size_t depth = weights_.channels * weights_.taps;
    const size_t step = weights_.by_rows ? weights_.features : weights_.taps;
    const size_t within = weights_.by_rows ? feature % weights_.features : 0;
    const uint8_t* from =
        weights_.values.data<uint8_t>() + ((feature - within) * depth) + within + tap;
    const int flip = flip_;
    const int zero = zero_of(feature);
    for (size_t c = 0, count = weights_.channels; c < count; ++c) {
      to[c] = static_cast<int16_t>((from[c * step] ^ flip) - zero);
    }
  }

  /// Whether the weights are plain int8, which need no look to know that they fit.
  bool is_centred() const {
    const Value zero = weights_.zero_point;
    if (!zero) return flip_ == 128;
    return std::all_of(zero.data<uint8_t>(), zero.data<uint8_t>() + zero.size(),
                       [&](uint8_t byte) { return (byte ^ flip_) == 128; });
  }

 private:
  int zero_of(size_t feature) const {
    const Value zero = weights_.zero_point;
    if (!zero) return flip_;
    return zero.data<uint8_t>()[feature * zero.size() / (weights_.groups * weights_.features)] ^
           flip_;
  }

  const ByteWeights& weights_;
  /// Makes an int8 unsigned.
  int flip_;
};

/// Takes from each weight as much as one step can multiply. The quick instruction of a CPU without
/// VNNI adds two products in 16 bits, which is exact if their weights sum to at most 128.
void take_bytes(int16_t* weights, size_t count, Packing packing, void* words) {
  const int16_t most = packing == Packing::SmallBytes ? 128 : 256;
  const auto within = [](int value, int low, int high) {
    const auto short_of = [](int number) { return static_cast<int16_t>(number); };
    return std::min(std::max(short_of(value), short_of(low)), short_of(high));
  };
  auto* bytes = static_cast<int8_t*>(words);
#pragma omp simd
  for (size_t pair = 0; pair < count / 2; ++pair) {
    const size_t i = 2 * pair;
    const int16_t first = within(weights[i], INT8_MIN, INT8_MAX);
    const int16_t second =
        within(within(weights[i + 1], INT8_MIN, INT8_MAX), -most - first, most - first);
    weights[i] = static_cast<int16_t>(weights[i] - first);
    weights[i + 1] = static_cast<int16_t>(weights[i + 1] - second);
    bytes[i] = static_cast<int8_t>(first);
    bytes[i + 1] = static_cast<int8_t>(second);
  }
}

/// Where each weight goes.
class BytePacker {
 public:
  BytePacker(const Kernels& kernels, const ByteWeights& weights, size_t taps_of_run,
             Packing packing)
      : weights_(weights), width_(kernels.panel_width), packing_(packing) {
    while (!weights.by_rows && weights.groups % (2 * joined_) == 0 &&
           2 * joined_ * weights.features <= kernels.lanes) {
      joined_ *= 2;
    }
    // Words are widened into one run.
    taps_of_run_ = packing == Packing::Words ? weights.taps : taps_of_run;
    run_length_ = round_up(taps_of_run_ * channels(), packing == Packing::Words ? 2 : 4);
    length_ = weights.taps / taps_of_run_ * run_length_;
  }

  size_t groups() const { return weights_.groups / joined_; }
  size_t features() const { return joined_ * weights_.features; }
  size_t channels() const { return joined_ * weights_.channels; }
  size_t panels() const { return groups() * divide_up(features(), width_); }
  size_t depth() const { return length_ / (packing_ == Packing::Words ? 2 : 4); }

  Layout layout(const char* name) const {
    return {name,
            {static_cast<int64_t>(packing_), as_number(width_), as_number(weights_.groups),
             as_number(weights_.features), as_number(weights_.channels), as_number(weights_.taps),
             as_number(taps_of_run_), weights_.by_rows ? 1 : 0}};
  }

  struct Panel {
    std::vector<int32_t> words;
    std::vector<int32_t> sums;
    std::vector<ExtraStep> extras = {};
    std::vector<int32_t> extra_words = {};
  };

  Panel pack(size_t index) const {
    Panel panel = {std::vector<int32_t>(depth() * width_), std::vector<int32_t>(width_)};
    std::vector<int16_t> columns(width_ * length_);
    std::vector<int32_t> taken(depth());
    std::vector<uint64_t> rests(depth());
    for (size_t c = 0; c < width_; ++c) {
      int16_t* column = &columns[c * length_];
      if (!read_column(index, c, column)) break;
      panel.sums[c] = std::accumulate(column, column + length_, 0);
      if (packing_ == Packing::Words) {
        std::memcpy(taken.data(), column, length_ * sizeof(int16_t));
      } else {
        take_bytes(column, length_, packing_, taken.data());
        for (size_t k = 0; k < taken.size(); ++k) rests[k] |= four_at(column + (4 * k));
      }
      for (size_t k = 0; k < taken.size(); ++k) panel.words[(k * width_) + c] = taken[k];
    }
    for (size_t k = 0; k < depth(); ++k) {
      while (std::exchange(rests[k], 0) != 0) {
        panel.extras.push_back({static_cast<uint32_t>(4 * k / run_length_),
                                static_cast<uint32_t>(4 * k % run_length_)});
        for (size_t c = 0; c < width_; ++c) {
          int16_t* rest = &columns[(c * length_) + (4 * k)];
          take_bytes(rest, 4, packing_, &panel.extra_words.emplace_back());
          rests[k] |= four_at(rest);
        }
      }
    }
    return panel;
  }

 private:
  static uint64_t four_at(const int16_t* weights) {
    uint64_t four = 0;
    std::memcpy(&four, weights, sizeof(four));
    return four;
  }

  /// False past the group's last feature.
  bool read_column(size_t panel, size_t column, int16_t* to) const {
    const size_t panels_of_group = divide_up(features(), width_);
    const size_t feature = (panel % panels_of_group * width_) + column;
    if (feature >= features()) return false;
    to += feature / weights_.features * weights_.channels;
    const ByteReader reader(weights_);
    for (size_t tap = 0; tap < weights_.taps; ++tap) {
      reader.read((panel / panels_of_group * features()) + feature, tap,
                  to + (tap / taps_of_run_ * run_length_) + (tap % taps_of_run_ * channels()));
    }
    return true;
  }

  const ByteWeights& weights_;
  size_t width_;
  Packing packing_;
  size_t joined_ = 1;
  size_t taps_of_run_;
  /// In weights, with their padding: of one run, and of all.
  size_t run_length_;
  size_t length_;
};

/// Waking a thread for a tiny matrix can cost a time slice on a busy machine.
Team packing_team(const Builder& builder, const ByteWeights& weights) {
  return builder.team().at_most(weights.values.size() < 16384 ? 1 : builder.team().size());
}

const uint32_t* first_extras(Builder& builder, const ByteWeights& weights, const BytePacker& packer,
                             Packing packing) {
  const auto count = [&](uint32_t* first) {
    if (packing == Packing::Words) return;
    if (packing == Packing::Bytes && ByteReader(weights).is_centred()) return;
    packing_team(builder, weights).run(packer.panels(), [&](size_t panel, size_t /*worker*/) {
      first[panel + 1] = static_cast<uint32_t>(packer.pack(panel).extras.size());
    });
    std::partial_sum(first, first + packer.panels() + 1, first);
  };
  return builder.stored<uint32_t>(packer.layout("extra steps"),
                                  {weights.values, weights.zero_point}, packer.panels() + 1, count);
}

PackedBytes pack_as(Builder& builder, const ByteWeights& weights, size_t taps_of_run,
                    Packing packing) {
  const size_t width = builder.kernels().panel_width;
  const BytePacker packer(builder.kernels(), weights, taps_of_run, packing);
  const uint32_t* first_extra = first_extras(builder, weights, packer, packing);
  const size_t extra_count = first_extra[packer.panels()];
  const size_t steps = packer.panels() * packer.depth();
  // Words cost a third more than small bytes.
  if (packing == Packing::SmallBytes && 3 * extra_count > steps) {
    return pack_as(builder, weights, taps_of_run, Packing::Words);
  }

  const size_t extra_words = steps * width;
  const size_t sums = extra_words + (extra_count * width);
  const size_t extras = sums + (packer.panels() * width);
  const auto fill = [&](int32_t* all) {
    packing_team(builder, weights).run(packer.panels(), [&](size_t index, size_t /*worker*/) {
      const BytePacker::Panel panel = packer.pack(index);
      const auto put = [](const auto& list, auto* to) { std::copy(list.begin(), list.end(), to); };
      put(panel.words, all + (index * panel.words.size()));
      put(panel.extra_words, all + extra_words + (first_extra[index] * width));
      put(panel.sums, all + sums + (index * width));
      put(panel.extras, reinterpret_cast<ExtraStep*>(all + extras) + first_extra[index]);
    });
  };
  const auto* all =
      builder.stored<int32_t>(packer.layout("byte panels"), {weights.values, weights.zero_point},
                              extras + (2 * extra_count), fill);
  return {{packing, packer.depth(), all, all + sums, first_extra,
           reinterpret_cast<const ExtraStep*>(all + extras), all + extra_words},
          packer.groups(),
          packer.features(),
          packer.channels()};
}

}  // namespace

PackedBytes pack_bytes(Builder& builder, const ByteWeights& weights, size_t taps_of_run) {
  return pack_as(builder, weights, taps_of_run, builder.kernels().byte_packing);
}

PackedDepthwise pack_byte_depthwise(Builder& builder, const ByteWeights& weights, Value scales,
                                    Value bias) {
  using Part = ByteDepthwise::BlockPart;
  const ByteReader reader(weights);
  const bool by_four = builder.kernels().byte_packing == Packing::Bytes && reader.is_centred();
  const size_t lanes = builder.kernels().lanes;
  const size_t width = 4 * lanes;
  const size_t group_taps = by_four ? 4 : 2;
  const size_t groups = divide_up(weights.taps, group_taps);
  const size_t block_size = (groups + Part::PartCount) * width;
  const size_t blocks = divide_up(weights.groups, width);

  const auto fill = [&](int32_t* all) {
    const bool whole_bias = bias && bias.dtype() == DType::Int32;
    std::optional<FloatWeights> real_bias;
    if (bias && !whole_bias) real_bias.emplace(builder.region(), bias);
    for (size_t i = 0; i < blocks * width; ++i) {
      const size_t channel = (i / width * width) + channel_in_block(i % width / lanes, i % lanes);
      if (channel >= weights.groups) continue;
      int32_t* words = all + (i / width * block_size) + (i % width);
      const auto part = [&](Part index) { return words + ((groups + index) * width); };
      for (size_t tap = 0; tap < weights.taps; ++tap) {
        int16_t weight = 0;
        reader.read(channel, tap, &weight);
        *part(Part::Sums) += weight;
        const size_t bytes = 4 / group_taps;
        std::memcpy(reinterpret_cast<char*>(words + (tap / group_taps * width)) +
                        (tap % group_taps * bytes),
                    &weight, bytes);
      }
      const float scale = element_as_float(scales, scales.size() == 1 ? 0 : channel);
      std::memcpy(part(Part::Scales), &scale, sizeof(scale));
      if (whole_bias) *part(Part::WholeBias) = bias.data<int32_t>()[channel];
      if (real_bias) std::memcpy(part(Part::Bias), real_bias->data() + channel, sizeof(float));
    }
  };
  const Layout layout = {"byte depthwise",
                         {as_number(lanes), as_number(group_taps), as_number(weights.taps)}};
  return {by_four ? Packing::Bytes : Packing::Words,
          builder.stored<int32_t>(layout, {weights.values, weights.zero_point, scales, bias},
                                  blocks * block_size, fill)};
}

}  // namespace tenon::onednn
