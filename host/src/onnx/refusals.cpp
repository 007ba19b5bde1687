#include "onnx/refusals.hpp"

#include "base/error.hpp"
#include "onnx/messages.hpp"

namespace tenon::onnx {
namespace {

std::string operator_entry(const Node& node, std::string_view why) {
  const std::string name = printable(node.domain.empty() ? node.op : node.domain + "::" + node.op);
  return why.empty() ? name : formatted("{} ({})", name, why);
}

std::string type_implied_by(const Node& node) {
  if (node.is("SequenceEmpty")) return refused_element_type(node.get_int("dtype"));
  return node.is("Cast") ? refused_element_type(node.get_int("to")) : "";
}

}  // namespace

void Refusals::add_type(const std::string& type, std::string_view value) {
  std::string& first = types_[type];
  if (first.empty()) first = value;
}

void Refusals::add_operator(const Node& node, std::string_view why) {
  operators_.insert(operator_entry(node, why));
}

bool Refusals::check_operator(const Node& node) {
  const std::string type = type_implied_by(node);
  if (type.empty()) return false;
  add_type(type, "");
  add_operator(node);
  return true;
}

void Refusals::add_unknown(const Node& node, std::string_view why) {
  unknown_.insert(operator_entry(node, why));
}

Error Refusals::error() const {
  std::vector<std::string> parts;
  std::vector<std::string> types;
  types.reserve(types_.size());
  for (const auto& [type, value] : types_) {
    types.push_back(value.empty() ? type : formatted("{} (value {})", type, in_quotes(value)));
  }
  if (!types.empty()) parts.push_back("unsupported types: " + join(types));
  const auto list = [&](std::string_view heading, const std::set<std::string>& names) {
    if (names.empty()) return;
    parts.push_back(formatted("{}: {}", heading, join(std::vector(names.begin(), names.end()))));
  };
  list("unsupported operators", operators_);
  list("operators that need a backend of their own", unknown_);
  return {ErrorCode::Unsupported, join(parts, "; ")};
}

}  // namespace tenon::onnx
