// A JSON file whose values know where they stand.
#pragma once

#include <filesystem>
#include <tenon/options.hpp>
#include <tenon/result.hpp>

#include "config/json_text.hpp"

namespace tenon {

inline constexpr size_t kLargestJsonFile = size_t{1} << 20U;
inline constexpr size_t kDeepestJson = 32;

struct JsonNode {
  enum class Kind { Null, Scalar, List, Object };

  Kind kind = Kind::Null;
  TextPosition at;
  /// Empty for an item of a list.
  std::string key;
  TextPosition key_at;
  OptionValue scalar;
  /// In the file's order, with repeated keys kept.
  std::vector<JsonNode> children;
};

/// A file's faults, gathered so that all are reported at once.
class FaultList {
 public:
  explicit FaultList(std::string file = {}) : file_(std::move(file)) {}

  /// "deploy.json:12:7".
  std::string place(TextPosition at) const;
  void add(TextPosition at, std::string_view cause);
  /// For what came from elsewhere than the file.
  void add(std::string_view source, std::string_view cause);
  /// In the file's order, a line each.
  Status status(ErrorCode code = ErrorCode::InvalidConfig) const;

 private:
  std::string file_;
  std::multimap<TextPosition, std::string> lines_;
};

struct JsonDocument {
  /// Always an object.
  JsonNode root;
  /// Repeated keys, and numbers that no type holds.
  FaultList faults;
};

/// Fails with InvalidConfig unless it is one JSON object within the limits. `file` is for messages.
Result<JsonDocument> parse_json_document(std::string_view bytes, const std::filesystem::path& file);
Result<JsonDocument> read_json_document(const std::filesystem::path& file);

}  // namespace tenon
