// Typed reading of a JSON object's members, with a fault for each that is wrong.
#pragma once

#include <span>

#include "config/json_document.hpp"

namespace tenon {

/// `; did you mean "x"?`, or failing that the whole list.
std::string spelling_hint(std::string_view word, std::span<const std::string> valid);

/// A getter gives nothing for a member that is absent or at fault. The keys that were asked for are
/// the ones that the object may have.
class JsonFields {
 public:
  /// `what` names the object in messages. A node that is no object is a fault, and has no members.
  JsonFields(const JsonNode& object, std::string what, FaultList& faults);

  const JsonNode& object() const { return object_; }
  const JsonNode* find(std::string_view key);
  void require(std::initializer_list<std::string_view> keys);

  std::optional<bool> boolean(std::string_view key);
  std::optional<int64_t> integer(std::string_view key, int64_t least, int64_t most);
  std::optional<std::string> text(std::string_view key);
  /// The index among `choices`.
  std::optional<size_t> choice(std::string_view key, const std::vector<std::string>& choices);
  /// In lower case.
  std::optional<std::string> sha256(std::string_view key);
  /// Made absolute against `base`.
  std::optional<std::filesystem::path> path(std::string_view key,
                                            const std::filesystem::path& base);
  std::vector<std::filesystem::path> paths(std::string_view key, const std::filesystem::path& base);

  std::span<const JsonNode> items(std::string_view key);
  /// Those items of a list that are strings; the others are faults.
  std::vector<const JsonNode*> strings(std::string_view key);
  /// For an object whose keys are the user's own.
  std::span<const JsonNode> members(std::string_view key);
  /// A boolean, a number or a string.
  std::optional<OptionValue> scalar(const JsonNode& node, std::string_view what);

  struct Unknown {
    const JsonNode* member;
    std::string cause;
  };
  std::vector<Unknown> unknown() const;
  void refuse_unknown();

 private:
  std::optional<OptionValue> typed(const JsonNode* node, const OptionSpec& spec,
                                   std::string_view what);
  std::span<const JsonNode> children(std::string_view key, JsonNode::Kind kind);
  std::optional<std::filesystem::path> resolve(const JsonNode& node,
                                               const std::filesystem::path& base);

  const JsonNode& object_;
  std::string what_;
  FaultList& faults_;
  std::vector<std::string> known_;
};

}  // namespace tenon
