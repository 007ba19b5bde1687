// Weights that are quantised in blocks. They stay packed: only a few rows at a time become floats.
#include <algorithm>
#include <string>

#include "core/operators.hpp"
#include "kernels/products.hpp"

namespace tenon::portable {
namespace {

/// `count` codes, a multiple of those in a byte.
template <int Bits>
void dequantize_codes(const uint8_t* packed, int64_t count, float zero, float scale, float* y) {
  constexpr int kPerByte = 8 / Bits;
#pragma omp simd
  for (int64_t i = 0; i < count / kPerByte; ++i) {
    for (int k = 0; k < kPerByte; ++k) {
      const int code = (packed[i] >> (k * Bits)) & ((1 << Bits) - 1);
      y[i * kPerByte + k] = (static_cast<float>(code) - zero) * scale;
    }
  }
}

/// MatMulNBits's weights: a row for each column of the result.
class PackedRows {
 public:
  explicit PackedRows(Call& call)
      : bits_(static_cast<int>(call.integer("bits"))),
        depth_(call.integer("K")),
        block_(call.integer("block_size")),
        blocks_(ceil_div(depth_, block_)),
        codes_(reinterpret_cast<const uint8_t*>(call.in_bytes(1))),
        scales_(call.read<float>(2)),
        block_of_(call.read<int32_t>(4)) {
    if (call.in(3) && call.in(3).dtype() == DType::UInt8) {
      packed_zeros_ = call.in_bytes(3);
    } else {
      zeros_ = call.read<float>(3);
    }
    for (int64_t i = 0; block_of_ != nullptr && i < depth_; ++i) {
      if (block_of_[i] < 0 || block_of_[i] >= blocks_) reject_index(block_of_[i], blocks_);
    }
  }

  /// K, rounded up to whole blocks.
  int64_t length() const { return blocks_ * block_; }

  void dequantize(int64_t row, float* y) const {
    const uint8_t* codes = codes_ + row * (length() / 8 * bits_);
    const float* scales = scales_ + row * blocks_;
    if (block_of_ != nullptr) {
      for (int64_t i = 0; i < depth_; ++i) {
        const auto code = static_cast<float>(kit::code_at(codes, bits_, i));
        y[i] = (code - zero(row, block_of_[i])) * scales[block_of_[i]];
      }
      return;
    }
    for (int64_t i = 0; i < blocks_; ++i, codes += block_ / 8 * bits_, y += block_) {
      if (bits_ == 4) dequantize_codes<4>(codes, block_, zero(row, i), scales[i], y);
      if (bits_ == 8) dequantize_codes<8>(codes, block_, zero(row, i), scales[i], y);
      if (bits_ == 2) dequantize_codes<2>(codes, block_, zero(row, i), scales[i], y);
    }
  }

 private:
  float zero(int64_t row, int64_t block) const {
    if (zeros_ != nullptr) return zeros_[row * blocks_ + block];
    if (packed_zeros_ == nullptr) return static_cast<float>(1 << (bits_ - 1));
    const char* own = packed_zeros_ + row * ((blocks_ * bits_ + 7) / 8);
    return static_cast<float>(kit::code_at(own, bits_, block));
  }

  int bits_;
  int64_t depth_;
  int64_t block_;
  int64_t blocks_;
  const uint8_t* codes_;
  const float* scales_;
  const int32_t* block_of_;
  const char* packed_zeros_ = nullptr;
  const float* zeros_ = nullptr;
};

/// Adds to `y` the first input times N rows of weights, which `dequantize` writes as `length`
/// floats.
void add_product(Call& call, int64_t length, float* y,
                 FunctionRef<void(int64_t, float*)> dequantize) {
  const int64_t depth = call.integer("K");
  const int64_t columns = call.integer("N");
  const int64_t rows = size_of(call.out()) / columns;
  const auto* a = call.read<float>(0);
  // For one token a tile stays in the first cache; for many, it repays the product's packing.
  const int64_t tile = std::min<int64_t>(columns, rows == 1 ? 8 : 96);
  auto* tiles = call.temporary<float>({call.workers(), tile, length});
  const int64_t cost = tile * length * (rows + 3) / 4;
  call.parallel(ceil_div(columns, tile), cost, [&](int64_t begin, int64_t end, int worker) {
    float* real = tiles + worker * tile * length;
    for (int64_t first = begin * tile; first < end * tile; first += tile) {
      const int64_t count = std::min(tile, columns - first);
      for (int64_t i = 0; i < count; ++i) dequantize(first + i, real + i * length);
      gemm<float>(rows, count, depth, 1, {a, depth}, {real, length, true}, y + first, columns);
    }
  });
}

void matmul_nbits(Call& call) {
  const int64_t columns = call.integer("N");
  const int64_t rows = size_of(call.out()) / columns;
  const auto* bias = call.read<float>(5);
  auto* y = call.write<float>();
  for (int64_t row = 0; row < rows; ++row) {
    if (bias == nullptr) {
      std::fill_n(y + row * columns, columns, 0.0F);
    } else {
      std::copy_n(bias, columns, y + row * columns);
    }
  }
  if (size_of(call.in(1)) == 0) return;

  const PackedRows weights(call);
  add_product(call, weights.length(), y,
              [&](int64_t row, float* real) { weights.dequantize(row, real); });
}

using CodeBook = std::array<float, 16>;
/// What bitsandbytes' codes stand for: FP4, then the quantiles of a normal distribution.
constexpr std::array<CodeBook, 2> kCodeBooks = {{
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, 0, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
}};

void matmul_bnb4(Call& call) {
  const CodeBook& book = kCodeBooks.at(call.integer("quant_type"));
  const int64_t depth = call.integer("K");
  const int64_t block = call.integer("block_size");
  const auto* codes = reinterpret_cast<const uint8_t*>(call.in_bytes(1));
  const auto* scales = call.read<float>(2);
  auto* y = call.write<float>();
  std::fill_n(y, size_of(call.out()), 0.0F);
  add_product(call, depth, y, [&](int64_t row, float* real) {
    const int64_t end = (row + 1) * depth;
    for (int64_t i = row * depth; i < end;) {
      const float scale = scales[i / block];
      for (const int64_t stop = i + std::min(block - (i % block), end - i); i < stop; ++i) {
        *real++ = scale * book[i % 2 == 0 ? codes[i / 2] >> 4U : codes[i / 2] & 15U];
      }
    }
  });
}

/// Reads GatherBlockQuantized's data and zero points, which have one type.
struct CodeReader {
  float operator()(const void* data, int64_t index) const {
    const uint32_t code = kit::code_at(data, bits, index);
    if (is_floating(dtype)) return kit::decode_small_float(dtype, code);
    return static_cast<float>(dtype == DType::Int4 ? static_cast<int>(code ^ 8U) - 8
                                                   : static_cast<int>(code));
  }

  DType dtype;
  int bits;
};

void gather_block_quantized(Call& call) {
  const DType dtype = call.in(0).dtype();
  const CodeReader code = {
      dtype, dtype == DType::UInt8 ? static_cast<int>(call.integer("bits")) : bit_width(dtype)};
  const int64_t per_byte = bit_width(dtype) / code.bits;
  Dims table = call.in(0).shape();
  table.back() *= per_byte;
  const int64_t axis = call.integer("quantize_axis");
  const int64_t block = call.integer("block_size") == 0 ? INT64_MAX : call.integer("block_size");
  const Around around(table, call.integer("gather_axis"));

  const char* data = call.in_bytes(0);
  const Shape indices = call.list(1);
  const DType scale_type = call.in(2).dtype();
  const char* scales = call.in_bytes(2);
  const Dims scale_strides = broadcast_strides(call.in(2).shape(), table.size());
  const char* zeros = call.in_bytes(3);
  Dims zero_shape = call.in(zeros == nullptr ? 2 : 3).shape();
  zero_shape.back() *= per_byte;
  const Dims zero_strides = dense_strides(zero_shape);
  const auto usual_zero = static_cast<float>(dtype == DType::UInt8 ? 1 << (code.bits - 1) : 0);
  auto* y = call.write<float>();

  const auto dequantize = [&](int64_t first, float* slice) {
    for (int64_t done = 0; done < around.inner;) {
      Dims at = unravel(first + done, table);
      // The elements that follow with the same scale.
      const bool along_last = axis == table.size() - 1;
      const int64_t run =
          along_last
              ? std::min({block - at.back() % block, table.back() - at.back(), around.inner - done})
              : 1;
      at[axis] /= block;
      float scale = 0;
      convert(scale_type, scales + offset_of(at, scale_strides) * element_size(scale_type),
              DType::Float32, &scale, 0, 1);
      const float zero = zeros == nullptr ? usual_zero : code(zeros, offset_of(at, zero_strides));
      for (const int64_t end = done + run; done < end; ++done) {
        slice[done] = (code(data, first + done) - zero) * scale;
      }
    }
  };
  const auto count = static_cast<int64_t>(indices.size());
  call.parallel(around.outer * count, 8 * around.inner, [&](int64_t begin, int64_t end, int) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t index = indices[item % count];
      float* slice = y + item * around.inner;
      if (index < -around.length || index >= around.length) {
        std::fill_n(slice, around.inner, 0.0F);  // as the operator defines it, unlike Gather
        continue;
      }
      const int64_t row = item / count * around.length + checked_index(index, around.length);
      dequantize(row * around.inner, slice);
    }
  });
}

}  // namespace

Operators block_operators() {
  return {
      {"com.microsoft::GatherBlockQuantized", gather_block_quantized},
      {"com.microsoft::MatMulBnb4", matmul_bnb4},
      {"com.microsoft::MatMulNBits", matmul_nbits},
  };
}

}  // namespace tenon::portable
