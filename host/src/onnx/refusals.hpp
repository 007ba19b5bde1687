// Collects what a valid model needs and Tenon lacks, so that one message names all of it.
#pragma once

#include <map>
#include <set>

#include "graph/graph.hpp"

namespace tenon::onnx {

class Refusals {
 public:
  bool empty() const { return types_.empty() && operators_.empty(); }

  void add_type(const std::string& type, std::string_view value);
  /// `why` may be empty where a refused type explains it.
  void add_operator(const Node& node, std::string_view why = {});
  /// Refuses a node whose attributes ask for such a type. Returns whether it did.
  bool check_operator(const Node& node);
  /// A backend may have it, so it is only mentioned when the model is refused anyway.
  void add_unknown(const Node& node, std::string_view why);

  Error error() const;

 private:
  /// The first value of each type.
  std::map<std::string, std::string> types_;
  std::set<std::string> operators_;
  std::set<std::string> unknown_;
};

}  // namespace tenon::onnx
