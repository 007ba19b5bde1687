#include "graph/ops/table.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "base/error.hpp"

namespace tenon::ops {

#define TENON_FAMILY(function) Rows function();
#include "operator_families.inc"
#undef TENON_FAMILY

namespace {

using Words = std::vector<std::string_view>;

Words split_words(std::string_view text, char separator = ' ') {
  Words words;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

// What stands before and after the first `separator`; the second is empty if there is none.
std::pair<std::string_view, std::string_view> cut(std::string_view text,
                                                  std::string_view separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + separator.size())};
}

bool take_suffix(std::string_view& text, char mark) {
  const bool found = text.ends_with(mark);
  if (found) text.remove_suffix(1);
  return found;
}

using TypeSets = std::unordered_map<std::string_view, uint32_t>;

uint32_t parse_types(std::string_view names, const TypeSets& sets) {
  uint32_t types = 0;
  for (const std::string_view name : split_words(names, '|')) types |= sets.at(name);
  return types;
}

TypeSets make_type_sets() {
  TypeSets sets;
  for (uint32_t number = 0; number < 32; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (dtype_bits(dtype) == 0) continue;
    const std::string_view name = dtype_name(dtype);
    sets[name] = 1U << number;
    sets["any"] |= 1U << number;
    if (name.starts_with("float") && dtype_bits(dtype) <= 8) sets["minifloat"] |= 1U << number;
  }
  sets["string"] = 1U << static_cast<uint32_t>(DType::String);
  sets["any"] |= sets["string"];
  sets["float"] = parse_types("float16|bfloat16|float32|float64", sets);
  sets["signed"] = parse_types("int8|int16|int32|int64", sets);
  sets["integer"] = parse_types("signed|uint8|uint16|uint32|uint64", sets);
  sets["number"] = parse_types("float|integer", sets);
  sets["index"] = parse_types("int32|int64", sets);
  sets["byte"] = parse_types("int8|uint8", sets);
  sets["quantized"] = parse_types("byte|int16|uint16|int4|uint4|int2|uint2|minifloat", sets);
  return sets;
}

std::vector<Port> parse_ports(std::string_view text, const TypeSets& sets) {
  std::vector<Port> ports;
  for (const std::string_view word : split_words(text)) {
    Port port;
    std::tie(port.name, port.type_names) = cut(word, ":");
    port.decides_shape = port.name.starts_with('$');
    if (port.decides_shape) port.name.remove_prefix(1);
    port.optional = take_suffix(port.name, '?');
    port.mixed = take_suffix(port.name, '+');
    port.variadic = port.mixed || take_suffix(port.name, '*');
    const auto earlier = std::ranges::find(ports, port.type_names, &Port::name);
    if (earlier == ports.end()) {
      port.types = parse_types(port.type_names, sets);
    } else {
      port.types = earlier->types;
      port.type_names = earlier->type_names;
      port.same_type_as = static_cast<int32_t>(earlier - ports.begin());
    }
    ports.push_back(port);
  }
  return ports;
}

// In the order of AttributeType's numbers, from 1.
constexpr std::array<std::string_view, 8> kAttributeTypeNames = {
    "float", "int", "string", "tensor", "graph", "floats", "ints", "strings"};

template <class T>
std::vector<T> parse_numbers(std::string_view text) {
  std::vector<T> numbers;
  for (const std::string_view word : split_words(text, ',')) {
    std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
  }
  return numbers;
}

AttributeForm parse_attribute_form(std::string_view word) {
  const auto [declaration, values] = cut(word, "=");
  auto [name, type_name] = cut(declaration, ":");
  const bool required = take_suffix(type_name, '!');
  const auto* type =
      std::ranges::find(kAttributeTypeNames, type_name == "flag" ? "int" : type_name);
  AttributeForm form{.attribute = {std::string(name), static_cast<AttributeType>(
                                                          type - kAttributeTypeNames.begin() + 1)},
                     .is_flag = type_name == "flag",
                     .required = required,
                     .has_default = !required && !values.empty()};
  if (type_name == "string") {
    for (const std::string_view choice : split_words(values, '|'))
      form.choices.emplace_back(choice);
    if (form.has_default) form.attribute.strings = {form.choices[0]};
  } else if (type_name == "float") {
    form.attribute.floats = parse_numbers<float>(values);
  } else {
    form.attribute.ints = parse_numbers<int64_t>(values);
  }
  return form;
}

uint32_t parse_traits(std::string_view names) {
  static const std::unordered_map<std::string_view, uint32_t> known = {
      {"control_flow", kControlFlow}, {"replaced", kReplaced},          {"random", kRandom},
      {"unfolded", kUnfolded},        {"reshapes", kReshapes | kMoves}, {"moves", kMoves},
      {"elementwise", kElementwise},  {"all_parts", kAllParts}};
  uint32_t traits = 0;
  for (const std::string_view name : split_words(names)) traits |= known.at(name);
  return traits;
}

Operator parse_row(const Row& row, const TypeSets& sets) {
  Operator op;
  const auto [ports, traits] = cut(row.signature, ";");
  const auto [inputs, outputs] = cut(ports, "->");
  op.traits = parse_traits(traits);
  op.inputs = parse_ports(inputs, sets);
  op.outputs = parse_ports(outputs, sets);
  for (const std::string_view word : split_words(row.attributes)) {
    op.attributes.push_back(parse_attribute_form(word));
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (op.inputs[i].decides_shape) op.shape_input_mask |= 1U << i;
  }
  op.infer = row.infer;
  op.decompose = row.decompose;
  op.obstacle = row.obstacle;
  return op;
}

struct Table {
  std::vector<Operator> operators;
  std::unordered_multimap<std::string_view, size_t> by_name;
  TypeSets type_sets = make_type_sets();

  Table() {
#define TENON_FAMILY(function) add(cut(#function, "_rows").first, function());
#include "operator_families.inc"
#undef TENON_FAMILY
  }

  void add(std::string_view family, const Rows& rows) {
    for (const Row& row : rows) {
      Operator op = parse_row(row, type_sets);
      op.family = family;
      for (const std::string_view name : split_words(row.names)) {
        std::tie(op.domain, op.name) = cut(name, "::");
        if (op.name.empty()) std::swap(op.domain, op.name);
        by_name.emplace(op.name, operators.size());
        operators.push_back(op);
      }
    }
  }
};

const Table& the_table() {
  static const Table table;
  return table;
}

}  // namespace

std::span<const Operator> operator_table() { return the_table().operators; }

const Operator* find_operator(const Node& node) {
  const Table& table = the_table();
  for (auto [at, end] = table.by_name.equal_range(node.op); at != end; ++at) {
    const Operator& candidate = table.operators[at->second];
    if (candidate.domain == node.domain) return &candidate;
  }
  return nullptr;
}

std::string types_text(const Port& port) {
  static const std::unordered_map<std::string_view, std::vector<std::string>> groups = {
      {"any", {"any type"}},
      {"float", {"a float"}},
      {"signed", {"a signed integer"}},
      {"integer", {"an integer"}},
      {"number", {"a number"}},
      {"index", {"int32", "int64"}},
      {"byte", {"int8", "uint8"}},
      {"minifloat", {"a minifloat"}},
      {"quantized", {"a quantised type"}}};
  std::vector<std::string> words;
  for (const std::string_view name : split_words(port.type_names, '|')) {
    if (const auto group = groups.find(name); group != groups.end()) {
      words.insert(words.end(), group->second.begin(), group->second.end());
    } else {
      words.emplace_back(name);
    }
  }
  if (words.size() < 2) return join(words);
  return join(std::span(words).first(words.size() - 1)) + " or " + words.back();
}

std::string_view attribute_type_name(AttributeType type) {
  const size_t index = static_cast<size_t>(type) - 1;
  return index < kAttributeTypeNames.size() ? kAttributeTypeNames[index] : "unknown";
}

}  // namespace tenon::ops
