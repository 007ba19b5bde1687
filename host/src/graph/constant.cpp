#include "graph/constant.hpp"

#include <algorithm>
#include <utility>

#include "base/hash.hpp"
#include "base/values.hpp"
#include "platform/file_snapshot.hpp"
#include "platform/process_cache.hpp"

namespace tenon {
namespace {

ConstantPtr aligned_constant(uint64_t id, DType dtype, Shape shape, SharedBytes bytes) {
  const size_t element = std::max<size_t>(dtype_bits(dtype) / 8, 1);
  if (reinterpret_cast<uintptr_t>(bytes.data()) % element != 0) {
    bytes = FileSnapshot::aligned_copy(bytes);
  }
  return std::make_shared<const Constant>(
      Constant{std::max<uint64_t>(id, 1), dtype, std::move(shape), std::move(bytes)});
}

// The records hold addresses, so the id comes from the characters.
ConstantPtr make_string_constant(Shape shape, const SharedBytes& records) {
  const Tensor held = Tensor::copy(DType::String, shape, records.data(), records.size()).get();
  const std::string packed = pack_strings(held.elements<StringElement>());
  const uint64_t id = Hasher().add(DType::String).add_all(shape).add(packed).digest().low;
  return aligned_constant(id, DType::String, std::move(shape),
                          {std::as_bytes(held.elements<StringElement>()), held.owner()});
}

}  // namespace

ConstantPtr make_constant(DType dtype, Shape shape, SharedBytes bytes, uint64_t large_id) {
  if (dtype == DType::String) return make_string_constant(std::move(shape), bytes);
  Hasher hasher;
  hasher.add(dtype).add_all(shape);
  const bool is_small = bytes.size() <= kSmallConstantBytes;
  if (is_small || large_id != 0) {
    const uint64_t id = is_small ? hasher.add_all(bytes.span).digest().low : large_id;
    return aligned_constant(id, dtype, std::move(shape), std::move(bytes));
  }
  // A weight in a file is named by its place, so that loading need not read it.
  if (const FileSnapshot* snapshot = FileSnapshot::holding(bytes)) {
    hasher.add(snapshot->id()).add(snapshot->offset_of(bytes));
  } else {
    hasher.add(digest_of(bytes.data(), bytes.size()));
  }
  const Digest key = hasher.digest();
  if (ConstantPtr known = ProcessCache<const Constant>::find(key)) return known;
  return ProcessCache<const Constant>::share(
      key, aligned_constant(key.low, dtype, std::move(shape), std::move(bytes)));
}

}  // namespace tenon
