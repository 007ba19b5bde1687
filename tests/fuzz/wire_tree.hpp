// Protobuf messages as trees, read with no schema.
#pragma once

#include <cstdint>
#include <optional>
#include <protozero/types.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::fuzz {

struct WireField {
  uint32_t tag = 0;
  protozero::pbf_wire_type type = protozero::pbf_wire_type::length_delimited;
  uint64_t number = 0;
  /// A length-delimited field has `fields` if its bytes read as a message, and else `bytes`.
  std::string bytes = {};
  std::vector<WireField> fields = {};
};

using WireTree = std::vector<WireField>;

/// Nothing if the bytes are not a message.
std::optional<WireTree> read_tree(std::string_view message);
std::string write_tree(const WireTree& tree);

}  // namespace tenon::fuzz
