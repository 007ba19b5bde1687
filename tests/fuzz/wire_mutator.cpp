// Mutates whole protobuf fields. A changed byte mostly breaks a length, and the file is then
// refused before any operator is looked at.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "wire_tree.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace tenon::fuzz {
namespace {

using Random = std::minstd_rand;

struct Spot {
  WireTree* siblings;
  size_t index;
  // A hash of the tags that lead here: equal for the same field of the same kind of message.
  size_t path;

  WireField& field() const { return (*siblings)[index]; }
};

void collect_spots(WireTree& tree, size_t path, std::vector<Spot>& spots) {
  for (size_t i = 0; i < tree.size(); ++i) {
    const size_t own = (path * 31) + tree[i].tag;
    spots.push_back({&tree, i, own});
    collect_spots(tree[i].fields, own, spots);
  }
}

std::vector<Spot> spots_of(WireTree& tree) {
  std::vector<Spot> spots;
  collect_spots(tree, 0, spots);
  return spots;
}

template <class List>
auto pick(const List& list, Random& random) {
  return list[random() % list.size()];
}

uint64_t new_integer(uint64_t old, Random& random) {
  const uint64_t power = uint64_t{1} << pick(std::array{7U, 8U, 16U, 31U, 32U, 62U, 63U}, random);
  return pick(
      std::array<uint64_t, 10>{0, random() % 4, random() % 4, random() % 28, ~(random() % 4),
                               old + 1, old - 1, power, power - 1, 0 - power},
      random);
}

uint32_t new_float_bits(Random& random) {
  const float value = pick(
      std::array{0.F, -1.F, .5F, 1.F, 2.5F, 1e-30F, 3e9F, -3e9F, 1e30F, INFINITY, -INFINITY, NAN},
      random);
  return std::bit_cast<uint32_t>(value);
}

template <class T>
void replace_element(std::string& bytes, T value, Random& random) {
  const size_t index = random() % (bytes.size() / sizeof(T));
  std::memcpy(bytes.data() + (index * sizeof(T)), &value, sizeof(T));
}

void change_bytes(std::string& bytes, Random& random) {
  const size_t size = bytes.size();
  if (size > 0 && size % 8 == 0 && random() % 2 == 0) {
    return replace_element(bytes, new_integer(0, random), random);
  }
  if (size > 0 && size % 4 == 0 && random() % 2 == 0) {
    return replace_element(bytes, new_float_bits(random), random);
  }
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
}

void change_value(WireField& field, Random& random) {
  using Type = protozero::pbf_wire_type;
  if (!field.fields.empty())
    return change_value(field.fields[random() % field.fields.size()], random);
  if (field.type == Type::length_delimited) return change_bytes(field.bytes, random);
  field.number =
      field.type == Type::fixed32 ? new_float_bits(random) : new_integer(field.number, random);
}

// Puts one of `donors` in the place of a field of its own kind, or beside it.
void graft(const std::vector<Spot>& spots, const std::vector<Spot>& donors, Random& random) {
  const Spot spot = pick(spots, random);
  std::vector<Spot> alike;
  std::ranges::copy_if(donors, std::back_inserter(alike),
                       [&](const Spot& donor) { return donor.path == spot.path; });
  if (alike.empty()) return;
  const Spot donor = pick(alike, random);
  // The donor's sibling brings a field that this message may lack, such as an attribute.
  WireField copy = random() % 4 == 0 ? pick(*donor.siblings, random) : donor.field();
  if (copy.tag == spot.field().tag && random() % 2 == 0) {
    spot.field() = std::move(copy);
  } else {
    spot.siblings->insert(spot.siblings->begin() + spot.index, std::move(copy));
  }
}

// A changed name is only an unknown one, and names are most of a model's fields.
bool is_name(const WireField& field) {
  return !field.bytes.empty() && std::ranges::all_of(field.bytes, [](char c) { return c >= ' '; });
}

void mutate(WireTree& tree, Random& random) {
  const std::vector<Spot> spots = spots_of(tree);
  if (spots.empty()) return;
  Spot spot = pick(spots, random);
  for (int tries = 0; tries < 3 && (is_name(spot.field()) || !spot.field().fields.empty());
       ++tries) {
    spot = pick(spots, random);
  }
  const auto choice = random() % 8;
  if (choice == 0) {
    spot.siblings->erase(spot.siblings->begin() + spot.index);
  } else if (choice <= 2) {
    graft(spots, spots, random);
  } else {
    change_value(spot.field(), random);
  }
}

std::optional<WireTree> tree_of(const uint8_t* data, size_t size) {
  return read_tree({reinterpret_cast<const char*>(data), size});
}

size_t write_into(const WireTree& tree, uint8_t* data, size_t max_size) {
  return write_tree(tree).copy(reinterpret_cast<char*>(data), max_size);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  Random random(seed);
  std::optional<WireTree> tree = tree_of(data, size);
  if (!tree || random() % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  mutate(*tree, random);
  return write_into(*tree, data, max_size);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* data, size_t size, const uint8_t* other,
                                            size_t other_size, uint8_t* out, size_t max_size,
                                            unsigned seed) {
  Random random(seed);
  std::optional<WireTree> tree = tree_of(data, size);
  std::optional<WireTree> donor = tree_of(other, other_size);
  if (!tree || !donor || tree->empty()) return 0;
  graft(spots_of(*tree), spots_of(*donor), random);
  return write_into(*tree, out, max_size);
}

}  // namespace tenon::fuzz
