// Steps that make bytes, and map them to other bytes.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

/// The views have the same dimensions, and hold bytes. The table has 256 entries.
void emit_look_up(Builder& builder, const uint8_t* table, const View& from, const View& to);

/// DynamicQuantizeLinear's outputs.
struct DynamicQuantization {
  View bytes;
  View scale;
  View zero_point;
};

DynamicQuantization emit_dynamic_quantization(Builder& builder, const View& input);

}  // namespace tenon::onednn
