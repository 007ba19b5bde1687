#include "config/json_fields.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "config/option_set.hpp"

namespace tenon {
namespace {

std::string node_text(const JsonNode& node) {
  if (node.kind == JsonNode::Kind::Scalar) return option_text(node.scalar);
  if (node.kind == JsonNode::Kind::Null) return "null";
  return node.kind == JsonNode::Kind::List ? "a list" : "an object";
}

OptionSpec spec_of_type(OptionType type) {
  OptionSpec spec;
  spec.type = type;
  return spec;
}

}  // namespace

std::string spelling_hint(std::string_view word, std::span<const std::string> valid) {
  constexpr size_t kMostListed = 24;
  std::string hint = did_you_mean(word, valid);
  if (!hint.empty() || valid.empty()) return hint;
  std::vector<std::string> listed;
  for (const std::string& name : valid.first(std::min(valid.size(), kMostListed))) {
    listed.push_back(in_quotes(name));
  }
  return formatted("; the choices are {}{}", join(listed), valid.size() > kMostListed ? "..." : "");
}

JsonFields::JsonFields(const JsonNode& object, std::string what, FaultList& faults)
    : object_(object), what_(std::move(what)), faults_(faults) {
  if (object.kind == JsonNode::Kind::Object) return;
  faults_.add(object.at, formatted("{} must be an object, not {}", what_, node_text(object)));
}

const JsonNode* JsonFields::find(std::string_view key) {
  if (std::ranges::find(known_, key) == known_.end()) known_.emplace_back(key);
  const auto found = std::ranges::find(object_.children, key, &JsonNode::key);
  return found == object_.children.end() ? nullptr : &*found;
}

void JsonFields::require(std::initializer_list<std::string_view> keys) {
  if (object_.kind != JsonNode::Kind::Object) return;
  for (const std::string_view key : keys) {
    if (find(key) != nullptr) continue;
    faults_.add(object_.at, formatted("{} lacks the required key {}", what_, in_quotes(key)));
  }
}

std::optional<OptionValue> JsonFields::typed(const JsonNode* node, const OptionSpec& spec,
                                             std::string_view what) {
  if (node == nullptr) return {};
  if (node->kind != JsonNode::Kind::Scalar) {
    faults_.add(node->at,
                formatted("{} must be {}, not {}", what, type_phrase(spec.type), node_text(*node)));
    return {};
  }
  Result<OptionValue> value = conform_value(spec, node->scalar);
  if (value) return std::move(value).get();
  faults_.add(node->at, formatted("{} {}", what, value.error().message));
  return {};
}

std::optional<bool> JsonFields::boolean(std::string_view key) {
  const auto value = typed(find(key), spec_of_type(OptionType::Bool), in_quotes(key));
  return value ? std::optional(std::get<bool>(*value)) : std::nullopt;
}

std::optional<int64_t> JsonFields::integer(std::string_view key, int64_t least, int64_t most) {
  OptionSpec spec = spec_of_type(OptionType::Int);
  spec.min = least;
  spec.max = most;
  const auto value = typed(find(key), spec, in_quotes(key));
  return value ? std::optional(std::get<int64_t>(*value)) : std::nullopt;
}

std::optional<std::string> JsonFields::text(std::string_view key) {
  const auto value = typed(find(key), spec_of_type(OptionType::String), in_quotes(key));
  return value ? std::optional(std::get<std::string>(*value)) : std::nullopt;
}

std::optional<size_t> JsonFields::choice(std::string_view key,
                                         const std::vector<std::string>& choices) {
  OptionSpec spec = spec_of_type(OptionType::String);
  spec.choices.assign(choices.begin(), choices.end());
  const auto value = typed(find(key), spec, in_quotes(key));
  if (!value) return {};
  return std::ranges::find(choices, std::get<std::string>(*value)) - choices.begin();
}

std::optional<std::string> JsonFields::sha256(std::string_view key) {
  constexpr size_t kDigits = 64;
  std::optional<std::string> digest = text(key);
  if (!digest) return {};
  for (char& c : *digest) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (digest->size() == kDigits &&
      digest->find_first_not_of("0123456789abcdef") == std::string::npos) {
    return digest;
  }
  faults_.add(find(key)->at,
              formatted("{} must be 64 hex digits, as sha256sum prints them", in_quotes(key)));
  return {};
}

std::optional<std::filesystem::path> JsonFields::resolve(const JsonNode& node,
                                                         const std::filesystem::path& base) {
  const auto& written = std::get<std::string>(node.scalar);
  if (written.empty() || written.find('\0') != std::string::npos) {
    faults_.add(node.at, formatted("{} is not a path", in_quotes(written)));
    return {};
  }
  if (written == "~" || written.starts_with("~/")) {
    faults_.add(node.at,
                "\"~\" is not expanded; write the whole path, or one relative to this file");
    return {};
  }
  // Not lexically_normal(): ".." after a symbolic link is not the folder written before it.
  std::filesystem::path resolved;
  for (const auto& part : base / written) {
    if (!part.empty() && part != ".") resolved /= part;
  }
  return resolved;
}

std::optional<std::filesystem::path> JsonFields::path(std::string_view key,
                                                      const std::filesystem::path& base) {
  return text(key) ? resolve(*find(key), base) : std::nullopt;
}

std::vector<std::filesystem::path> JsonFields::paths(std::string_view key,
                                                     const std::filesystem::path& base) {
  std::vector<std::filesystem::path> all;
  for (const JsonNode* item : strings(key)) {
    if (auto resolved = resolve(*item, base)) all.push_back(std::move(*resolved));
  }
  return all;
}

std::span<const JsonNode> JsonFields::children(std::string_view key, JsonNode::Kind kind) {
  const JsonNode* node = find(key);
  if (node == nullptr) return {};
  if (node->kind == kind) return node->children;
  faults_.add(node->at, formatted("{} must be {}, not {}", in_quotes(key),
                                  kind == JsonNode::Kind::List ? "a list, in [ and ]" : "an object",
                                  node_text(*node)));
  return {};
}

std::span<const JsonNode> JsonFields::items(std::string_view key) {
  return children(key, JsonNode::Kind::List);
}

std::span<const JsonNode> JsonFields::members(std::string_view key) {
  return children(key, JsonNode::Kind::Object);
}

std::vector<const JsonNode*> JsonFields::strings(std::string_view key) {
  const OptionSpec spec = spec_of_type(OptionType::String);
  const std::string what = "each item of " + in_quotes(key);
  std::vector<const JsonNode*> all;
  for (const JsonNode& item : items(key)) {
    if (typed(&item, spec, what)) all.push_back(&item);
  }
  return all;
}

std::optional<OptionValue> JsonFields::scalar(const JsonNode& node, std::string_view what) {
  if (node.kind == JsonNode::Kind::Scalar) return node.scalar;
  faults_.add(node.at, formatted("{} must be true, false, a number or a string, not {}", what,
                                 node_text(node)));
  return {};
}

std::vector<JsonFields::Unknown> JsonFields::unknown() const {
  std::vector<Unknown> all;
  if (object_.kind != JsonNode::Kind::Object) return all;
  for (const JsonNode& member : object_.children) {
    if (std::ranges::find(known_, member.key) != known_.end()) continue;
    all.push_back({&member, formatted("unknown key {} in {}{}", in_quotes(member.key), what_,
                                      spelling_hint(member.key, known_))});
  }
  return all;
}

void JsonFields::refuse_unknown() {
  for (const Unknown& entry : unknown()) faults_.add(entry.member->key_at, entry.cause);
}

}  // namespace tenon
