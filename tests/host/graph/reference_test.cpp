// docs/operators.md ends in tables that are made from the operator table.
#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <map>

#include "base/text.hpp"
#include "graph/ops/table.hpp"
#include "support/files.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

constexpr std::string_view kGeneratedMark = "<!-- Generated from here on. -->\n";

std::string ports_cell(const std::vector<ops::Port>& ports) {
  std::vector<std::string> cells;
  for (const ops::Port& port : ports) {
    std::string cell = formatted("{0}{1}{0}", port.decides_shape ? "**" : "", port.name);
    if (port.variadic) cell += "…";
    if (port.optional) cell += "?";
    if (port.same_type_as != kNone) {
      cell += formatted(" (as {})", ports[port.same_type_as].name);
    } else if (!port.type_names.empty()) {
      cell += formatted(" ({})", ops::types_text(port));
    }
    cells.push_back(std::move(cell));
  }
  return join(cells);
}

std::string attribute_text(const ops::AttributeForm& form) {
  const Attribute& attribute = form.attribute;
  std::vector<std::string> values = form.choices;
  for (const int64_t value : attribute.ints) values.push_back(std::to_string(value));
  for (const float value : attribute.floats) values.push_back(formatted("{}", value));
  std::string text = formatted("`{}`{}", attribute.name, form.required ? "!" : "");
  if (values.empty()) return formatted("{} ({})", text, ops::attribute_type_name(attribute.type));
  return formatted("{} = {}", text, join(values, form.choices.empty() ? " " : " / "));
}

// Other domains are listed whole; ONNX's own by family.
std::string heading_of(const ops::Operator& op) {
  if (!op.domain.empty()) return std::string(op.domain);
  std::string heading(op.family);
  std::ranges::replace(heading, '_', ' ');
  heading[0] = static_cast<char>(std::toupper(heading[0]));
  return heading;
}

std::string reference_tables() {
  std::multimap<std::string, const ops::Operator*> by_heading;
  for (const ops::Operator& op : ops::operator_table()) {
    if (op.domain != ops::kPartsDomain) by_heading.emplace(heading_of(op), &op);
  }
  std::string text;
  std::string_view family;
  for (const auto& [heading, listed] : by_heading) {
    const ops::Operator& op = *listed;
    if (heading != family) {
      family = heading;
      text +=
          formatted("\n### {}\n\n| Operator | Inputs | Outputs | Attributes | Parts |\n", family);
      text += "|---|---|---|---|---|\n";
    }
    std::vector<std::string> attributes;
    for (const ops::AttributeForm& form : op.attributes) {
      if (form.attribute.name != kCaptured) attributes.push_back(attribute_text(form));
    }
    text +=
        formatted("| {} | {} | {} | {} | {} |\n", op.name, ports_cell(op.inputs),
                  ports_cell(op.outputs), join(attributes), op.decompose != nullptr ? "yes" : "");
  }
  return text;
}

TEST(Reference, IsInStepWithTheTable) {
  const std::filesystem::path file = source_dir() / "docs/operators.md";
  const std::string page = read_file(file);
  const size_t mark = page.find(kGeneratedMark);
  ASSERT_NE(mark, std::string::npos);
  const std::string current = page.substr(0, mark + kGeneratedMark.size()) + reference_tables();
  if (std::getenv("TENON_UPDATE_DOCS") != nullptr) std::ofstream(file) << current;
  EXPECT_EQ(read_file(file), current)
      << "run this test with TENON_UPDATE_DOCS=1 to rewrite the page";
}

}  // namespace
}  // namespace tenon::test
