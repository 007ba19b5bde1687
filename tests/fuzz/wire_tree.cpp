#include "wire_tree.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace tenon::fuzz {
namespace {

using Type = protozero::pbf_wire_type;

// Names such as "x1" are messages too. ONNX's own small ones start with one of these fields.
bool may_be_message(std::string_view bytes) {
  return bytes.size() >= 2 && static_cast<uint8_t>(bytes[0]) < 0x28;
}

WireField read_field(protozero::pbf_reader& reader) {
  WireField field{reader.tag(), reader.wire_type()};
  if (field.type == Type::varint) field.number = reader.get_uint64();
  if (field.type == Type::fixed32) field.number = reader.get_fixed32();
  if (field.type == Type::fixed64) field.number = reader.get_fixed64();
  if (field.type != Type::length_delimited) return field;
  field.bytes = reader.get_string();
  if (!may_be_message(field.bytes)) return field;
  if (std::optional<WireTree> inner = read_tree(field.bytes)) {
    field.fields = std::move(*inner);
    field.bytes.clear();
  }
  return field;
}

}  // namespace

std::optional<WireTree> read_tree(std::string_view message) try {
  WireTree tree;
  for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
    tree.push_back(read_field(reader));
  }
  return tree;
} catch (const protozero::exception&) {
  return std::nullopt;
}

std::string write_tree(const WireTree& tree) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const WireField& field : tree) {
    if (field.type == Type::varint) writer.add_uint64(field.tag, field.number);
    if (field.type == Type::fixed32) writer.add_fixed32(field.tag, field.number);
    if (field.type == Type::fixed64) writer.add_fixed64(field.tag, field.number);
    if (field.type != Type::length_delimited) continue;
    writer.add_bytes(field.tag, field.fields.empty() ? field.bytes : write_tree(field.fields));
  }
  return message;
}

}  // namespace tenon::fuzz
