// Steps that are oneDNN primitives. Each runs on one thread, on a slice, inside one of the host's
// tasks. Images are row-major, with their channels last.
#pragma once

#include <string>

#include "steps/convolution.hpp"

namespace tenon::onednn {

/// Such as "2.6.3".
std::string onednn_version();
/// Differs whenever oneDNN could choose another layout for weights.
std::string onednn_fingerprint();
/// Empty if oneDNN can run here.
std::string onednn_obstacle();
/// Whether this CPU multiplies bfloat16 itself, which only oneDNN's kernels make use of.
bool onednn_has_bfloat16();
/// oneDNN keeps the code of the last 1,024 primitives, some 300 MiB of it, unless told otherwise.
void bound_primitive_cache();

/// oneDNN needs every window to overlap the input.
bool suits_primitive(const Window& window);
void emit_primitive_convolution(Builder& builder, const Convolution& convolution);

void emit_local_response_norm(Builder& builder, const View& input, int64_t size, float alpha,
                              float beta, float bias, const View& output);

}  // namespace tenon::onednn
