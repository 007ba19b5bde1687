// Attention's common case, a block of queries at a time. The host decomposes the others.
#include <cmath>
#include <tenon/kit/attention_mask.hpp>

#include "core/operators.hpp"
#include "kernels/products.hpp"
#include "math/vector_math.hpp"

namespace tenon::portable {
namespace {

/// Q, K, V or Y, whether [batch, heads, length, size] or [batch, length, heads * size].
struct Heads {
  Heads(Value value, int64_t packed_heads) {
    const bool packed = value.rank() == 3;
    count = packed ? packed_heads : value.dim(1);
    length = value.dim(-2);
    size = packed ? value.dim(2) / count : value.dim(3);
    row_stride = value.dim(-1);
    head_stride = packed ? size : length * size;
  }

  int64_t start(int64_t batch, int64_t head, int64_t row = 0) const {
    return batch * count * length * size + head * head_stride + row * row_stride;
  }

  int64_t count;
  int64_t length;
  int64_t size;
  int64_t row_stride;
  int64_t head_stride;
};

Verdict check_attention(const Node& node, const Options& /*options*/) {
  const auto is_float = [](Value value) {
    return value.dtype() == DType::Float32 || value.dtype() == DType::Float16;
  };
  for (const int i : {0, 1, 2}) {
    if (!is_float(node.input(i))) return decline("inputs are neither float32 nor float16");
    if (size_of(node.input(i)) == 0) return decline("an input is empty");
    if (node.input(i).rank() != node.input(0).rank()) return decline("inputs differ in rank");
  }
  if (node.input(4) || node.input(5)) return decline("it has a key-value cache");
  if (node.input(6)) return decline("it has padded key lengths");
  if (node.output(1) || node.output(2) || node.output(3)) return decline("it has several outputs");
  if (node.get_float("softcap") != 0) return decline("it has a soft cap");
  if (node.get_int("softmax_precision", TENON_FLOAT32) != TENON_FLOAT32) {
    return decline("its softmax is not float32");
  }
  if (node.get_int("left_window_size", -1) >= 0 || node.get_int("right_window_size", -1) >= 0) {
    return decline("it has a sliding window");
  }
  if (const Value mask = node.input(3)) {
    if (!is_float(mask) && mask.dtype() != DType::Bool) {
      return decline("the mask is not float32, float16 or bool");
    }
  }
  return accept();
}

struct AttentionMask {
  explicit AttentionMask(Call& call)
      : causal(call.flag("is_causal")), hiding_limit(kit::hiding_limit(call.node())) {
    const Value mask = call.in(3);
    if (!mask) return;
    given = true;
    is_bool = mask.dtype() == DType::Bool;
    data = is_bool ? call.in_bytes(3) : reinterpret_cast<const char*>(call.read<float>(3));
    strides = broadcast_strides(mask.shape(), 4);
    length = mask.rank() == 0 || mask.dim(-1) == 1 ? INT64_MAX : mask.dim(-1);
  }

  void apply(int64_t batch, int64_t head, int64_t query, float* scores, int64_t keys) const {
    // A mask that is short, and does not broadcast, hides the keys that it lacks.
    const int64_t covered = std::min(keys, length);
    if (given) {
      const int64_t start = batch * strides[0] + head * strides[1] + query * strides[2];
      const int64_t step = strides[3];
      const float* bias = is_bool ? nullptr : reinterpret_cast<const float*>(data) + start;
      const float limit = hiding_limit;
      const auto masked = [limit](float score, float by) { return by <= limit ? by : score + by; };
      if (is_bool) {
        for (int64_t i = 0; i < covered; ++i) {
          scores[i] = masked(scores[i], data[start + i * step] != 0 ? 0 : -INFINITY);
        }
      } else if (step == 0) {
        for (int64_t i = 0; i < covered; ++i) scores[i] = masked(scores[i], *bias);
      } else {
#pragma omp simd
        for (int64_t i = 0; i < covered; ++i) scores[i] = masked(scores[i], bias[i]);
      }
    }
    std::fill(scores + (causal ? std::min(covered, query + 1) : covered), scores + keys, -INFINITY);
  }

  bool causal;
  float hiding_limit;
  bool given = false;
  bool is_bool = false;
  const char* data = nullptr;
  Dims strides;
  int64_t length = INT64_MAX;
};

void attention(Call& call) {
  const Heads q(call.in(0), call.integer("q_num_heads"));
  const Heads k(call.in(1), call.integer("kv_num_heads"));
  const Heads v(call.in(2), k.count);
  const Heads y(call.out(), q.count);
  const float scale = call.real("scale", 1 / std::sqrt(static_cast<float>(q.size)));
  const AttentionMask mask(call);
  const bool nan_guard = call.flag("nan_guard");
  const auto* queries = call.read<float>(0);
  const auto* keys = call.read<float>(1);
  const auto* values = call.read<float>(2);
  auto* output = call.write<float>();
  const int64_t block = tile_size(q.length, 144);
  const int64_t blocks = ceil_div(q.length, block);
  auto* all_scores = call.temporary<float>({call.workers(), block, k.length});

  const auto attend = [&](int64_t batch, int64_t head, int64_t first, float* scores) {
    const int64_t rows = std::min(block, q.length - first);
    const int64_t shared = head / (q.count / k.count);
    float* result = output + y.start(batch, head, first);
    std::fill_n(scores, rows * k.length, 0.0F);
    gemm<float>(rows, k.length, q.size, scale,
                {queries + q.start(batch, head, first), q.row_stride},
                {keys + k.start(batch, shared), k.row_stride, true}, scores, k.length);
    for (int64_t row = 0; row < rows; ++row) {
      float* line = scores + row * k.length;
      mask.apply(batch, head, first + row, line, k.length);
      if (std::all_of(line, line + k.length, [](float score) { return score == -INFINITY; })) {
        std::fill_n(line, k.length, 0.0F);  // a query that may see nothing gives zeros
      } else {
        softmax_row(line, line, k.length);
        // One NaN reaches the whole row, through its sum.
        if (nan_guard && std::isnan(line[0])) std::fill_n(line, k.length, 0.0F);
      }
      std::fill_n(result + row * y.row_stride, y.size, 0.0F);
    }
    gemm<float>(rows, v.size, k.length, 1, {scores, k.length},
                {values + v.start(batch, shared), v.row_stride}, result, y.row_stride);
  };
  const int64_t items = call.out().dim(0) * q.count * blocks;
  call.parallel(items, block * k.length * q.size / 2, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t item = begin; item < end; ++item) {
      attend(item / blocks / q.count, item / blocks % q.count, item % blocks * block,
             all_scores + worker * block * k.length);
    }
  });
}

}  // namespace

Operators attention_operators() { return {{"Attention", attention, check_attention}}; }

}  // namespace tenon::portable
