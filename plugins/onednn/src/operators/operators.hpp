// The operators that this backend takes. Each is a pattern of its own: neighbouring matches merge
// into one region, and lowering fuses across them.
#pragma once

#include <vector>

#include "engine/builder.hpp"

namespace tenon::onednn {

using plugin::accept;
using plugin::decline;
using plugin::Verdict;

inline std::vector<DType> float_types() {
  return {DType::Float32, DType::Float16, DType::BFloat16};
}

struct Operator {
  const char* pattern;
  const char* op;
  /// Emits the node's steps and defines its outputs. It may absorb later nodes.
  void (*lower)(Builder& builder, Node node);
  /// Beyond what all operators need: known types, known shapes and no empty tensor. May be null.
  /// Its answer must hold at every shape, so it reads no dimension but those of a fixed constant.
  Verdict (*check)(Node node) = nullptr;
  /// Of the first input.
  std::vector<DType> dtypes = float_types();
  /// Whether it packs its second and third inputs, and so wants any DequantizeLinear of them too.
  bool packs_weights = false;
};

using Operators = std::vector<Operator>;

Operators attention_operators();
Operators convolution_operators();
Operators elementwise_operators();
Operators integer_operators();
Operators movement_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators product_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();

/// One element of an int32 or int64 constant.
inline int64_t integer_at(Value constant, size_t index) {
  return constant.dtype() == DType::Int32 ? constant.data<int32_t>()[index]
                                          : constant.data<int64_t>()[index];
}

/// The elements of such a constant, one for each of some axes; none for an omitted value.
inline Dims integers_of(Value constant) {
  Dims list(constant ? constant.size() : 0);
  for (size_t i = 0; i < list.size(); ++i) list[i] = integer_at(constant, i);
  return list;
}

/// For an operator whose other inputs are lists that lowering reads.
inline Verdict check_constant_lists(Node node) {
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const Value list = node.input(i);
    if (list && !kit::is_floating(list.dtype()) && !list.is_constant()) {
      return decline("its indices are computed at run time");
    }
  }
  return accept();
}

/// A list with an element for each index of an axis, as it broadcasts to a tensor of this rank.
inline View along_axis(Builder& builder, Value list, int64_t axis, int rank) {
  const View given = builder.view(list);
  if (list.size() == 1) return View::row_major(given.place, {});
  Dims dims(static_cast<size_t>(rank - axis), 1);
  dims[0] = given.size();
  return builder.reshaped(given, dims);
}

}  // namespace tenon::onednn
