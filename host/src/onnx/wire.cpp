#include "onnx/wire.hpp"

#include <bit>
#include <cstring>

namespace tenon::onnx {

static_assert(std::endian::native == std::endian::little, "weights are used as the file has them");

bool Fields::next() {
  if (unread_) reader_.skip();
  unread_ = reader_.next();
  return unread_;
}

bool Fields::is_packed() const {
  return reader_.wire_type() == protozero::pbf_wire_type::length_delimited;
}

uint64_t Fields::missing_bytes() const {
  if (!is_packed()) return 0;
  const char* at = reader_.data().data();
  const char* end = at + reader_.length();
  const uint64_t claimed = protozero::decode_varint(&at, end);
  const auto left = static_cast<uint64_t>(end - at);
  return claimed > left ? claimed - left : 0;
}

void Fields::take(protozero::pbf_wire_type type) {
  if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
  unread_ = false;
}

int64_t Fields::integer() {
  take(protozero::pbf_wire_type::varint);
  return reader_.get_int64();
}

float Fields::real() {
  take(protozero::pbf_wire_type::fixed32);
  return reader_.get_float();
}

std::string_view Fields::bytes() {
  take(protozero::pbf_wire_type::length_delimited);
  const protozero::data_view view = reader_.get_view();
  return {view.data(), view.size()};
}

void Fields::append_integers(std::vector<int64_t>& list) {
  if (!is_packed()) {
    list.push_back(integer());
    return;
  }
  const std::string_view packed = bytes();
  const char* end = packed.data() + packed.size();
  for (const char* at = packed.data(); at != end;) {
    list.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
  }
}

void Fields::append_reals(std::vector<float>& list) {
  const std::string_view packed = fixed_width(sizeof(float));
  if (packed.empty()) return;
  const size_t before = list.size();
  list.resize(before + (packed.size() / sizeof(float)));
  std::memcpy(&list[before], packed.data(), packed.size());
}

std::string_view Fields::fixed_width(size_t width) {
  if (is_packed()) {
    const std::string_view packed = bytes();
    if (packed.size() % width != 0) throw protozero::invalid_length_exception();
    return packed;
  }
  take(width == 4 ? protozero::pbf_wire_type::fixed32 : protozero::pbf_wire_type::fixed64);
  const char* start = reader_.data().data();
  reader_.skip();
  return {start, width};
}

}  // namespace tenon::onnx
