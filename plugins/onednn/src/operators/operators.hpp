// The operators that this backend takes. Each is a pattern of its own: neighbouring matches merge
// into one region, and lowering fuses across them.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

using plugin::accept;
using plugin::decline;
using plugin::Verdict;

struct Operator {
  const char* pattern;
  const char* op;
  /// Emits the node's steps and defines its outputs. It may absorb later nodes.
  void (*lower)(Builder& builder, Node node);
  /// Beyond what all operators need: float32, static shapes and no empty tensor. May be null.
  Verdict (*check)(Node node) = nullptr;
};

using Operators = std::vector<Operator>;

Operators attention_operators();
Operators convolution_operators();
Operators elementwise_operators();
Operators movement_operators();
Operators pooling_operators();
Operators product_operators();
Operators reduction_operators();

/// The elements of an int32 or int64 constant; none for an omitted value.
Dims integers_of(Value constant);

}  // namespace tenon::onednn
