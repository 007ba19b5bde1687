// Valid nodes of every operator, with the outputs that its specification gives them.
#pragma once

#include <string>
#include <vector>

namespace tenon::test {

/// In the notation of read_node() and outputs_text().
struct Example {
  std::string node;
  std::string outputs;
};

std::vector<Example> operator_examples();

}  // namespace tenon::test
