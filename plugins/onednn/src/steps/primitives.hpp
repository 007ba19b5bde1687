// Steps that are oneDNN primitives. Images have their channels last, and views are row-major.
#pragma once

#include <string>

#include "steps/product.hpp"

namespace tenon::onednn {

/// Such as "2.6.3".
std::string onednn_version();
/// Differs whenever oneDNN could choose another layout for weights.
std::string onednn_fingerprint();
/// Empty if oneDNN can run here.
std::string onednn_obstacle();

struct Convolution {
  View input;
  Window window;
  int64_t groups = 1;
  bool transposed = false;
  Value weights;
  Epilogue epilogue;
  View output;
};

/// Whether emit_convolution() can fuse it.
bool is_post_op(const Activation& activation);
void emit_convolution(Builder& builder, const Convolution& convolution);

enum class Pool { Max, Average, AverageWithPadding };
void emit_pool(Builder& builder, Pool pool, const View& input, const Window& window,
               const View& output);

/// The operands have the output's rank, and may have their last two axes swapped in memory.
void emit_matmul(Builder& builder, const View& left, const View& right, const View& output);

void emit_local_response_norm(Builder& builder, const View& input, int64_t size, float alpha,
                              float beta, float bias, const View& output);

}  // namespace tenon::onednn
