// The table of kernels. Each file of kernels/ contributes one family's rows.
#pragma once

#include <memory>
#include <vector>

#include "core/call.hpp"

namespace tenon::portable {

struct Operator {
  /// With its domain, unless that is ONNX's: "com.microsoft::Inverse".
  const char* name;
  /// Never called when every output is empty.
  Kernel kernel;
  /// What the kernel needs beyond known types and static inputs. Its answer is kept for every
  /// shape, so it reads no dimension and no per-shape constant; it may ask what is empty.
  Verdict (*check)(const Node&, const Options&) = nullptr;
  /// Whether it takes tensors of strings.
  bool strings = false;
  /// Makes what Call::prepared() gives, once for a delegate. It may reject(). The result serves
  /// every shape, and all threads at once.
  std::shared_ptr<const void> (*prepare)(const Node&) = nullptr;
  /// Whether it only copies elements of Call::width() bytes, whatever they mean.
  bool moves = false;
};

/// What a family's function returns. The build finds each `Operators NAME() {` of kernels/.
using Operators = std::vector<Operator>;

/// Sorted by name. An operator's place is also its pattern's.
const Operators& all_operators();
Verdict check_node(const Operator& entry, const Node& node, const Options& options);

/// The check of kernels that move elements by their size.
Verdict whole_bytes(const Node& node, const Options& options);
/// The kernel of operators that leave the bytes as they are. Inside a region it costs nothing.
void copy_input(Call& call);

/// The row of an operator that only copies elements.
inline Operator moving(const char* name, Kernel kernel,
                       Verdict (*check)(const Node&, const Options&) = whole_bytes) {
  return {name, kernel, check, true, nullptr, true};
}

}  // namespace tenon::portable
