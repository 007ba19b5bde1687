// The table of kernels. Each file of kernels/ contributes one family's rows.
#pragma once

#include <vector>

#include "core/call.hpp"

namespace tenon::portable {

struct Operator {
  const char* name;
  /// Never called when every output is empty.
  Kernel kernel;
  /// What the kernel needs beyond known types and static inputs.
  Verdict (*check)(const Node&, const Options&) = nullptr;
};

using Operators = std::vector<Operator>;

/// Sorted by name. An operator's place is also its pattern's.
const Operators& all_operators();
Verdict check_node(const Operator& entry, const Node& node, const Options& options);

/// The check of kernels that move elements by their size.
Verdict whole_bytes(const Node& node, const Options& options);
/// The kernel of operators that leave the bytes as they are. Inside a region it costs nothing.
void copy_input(Call& call);

Operators algebra_operators();
Operators attention_operators();
Operators binary_operators();
Operators convolution_operators();
Operators gather_operators();
Operators generator_operators();
Operators layout_operators();
Operators loss_operators();
Operators matmul_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators quantize_operators();
Operators recurrent_operators();
Operators reduce_operators();
Operators resize_operators();
Operators sampling_operators();
Operators selection_operators();
Operators signal_operators();
Operators unary_operators();

}  // namespace tenon::portable
