// Strings, sequences and maps.
#include "base/values.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/error.hpp"
#include "base/shape.hpp"

namespace tenon {
namespace {

// Room for items, shared by the sequences that grew from one another. Each reads only its own
// range, and a slot is written once, by whoever claimed it.
struct SequenceSlots {
  explicit SequenceSlots(std::vector<Tensor> given, size_t capacity)
      : items(std::move(given)), claimed(items.size()) {
    items.resize(capacity);
  }

  std::vector<Tensor> items;
  std::atomic<size_t> claimed;
};

struct SequenceContents {
  std::shared_ptr<SequenceSlots> slots;
  size_t first = 0;
  size_t count = 0;
  DType item_dtype = DType::Undefined;
};

struct MapContents {
  Tensor keys;
  Tensor values;
};

template <class Contents>
const Contents& contents_of(const Tensor& container) {
  return *static_cast<const Contents*>(container.data());
}

Tensor duplicate(const Tensor& value) {
  return Tensor::copy(value.dtype(), value.shape(), value.data(), value.byte_size()).get();
}

// A container outlives the call that made it, and a bare view may not.
void hold_memory(Tensor& value) {
  if (!value.owner()) value = duplicate(value);
}

void check_item(const Tensor& item, size_t position, DType expected) {
  const DType dtype = item.dtype();
  if (dtype == DType::Undefined || (is_container(dtype) && dtype != DType::Map)) {
    raise(ErrorCode::InvalidArgument, "item {} of a sequence is {}; expected a tensor or a map",
          position, dtype_name(dtype));
  }
  if (expected != DType::Undefined && dtype != expected) {
    raise(ErrorCode::InvalidArgument, "item {} is {}, but the sequence holds {}", position,
          dtype_name(dtype), dtype_name(expected));
  }
}

}  // namespace

struct Containers {
  template <class Contents>
  static Tensor make(DType dtype, Contents contents) {
    const auto held = std::make_shared<Contents>(std::move(contents));
    Tensor container;
    container.dtype_ = dtype;
    container.data_ = held.get();
    container.owner_ = held;
    return container;
  }

  static Tensor sequence(std::vector<Tensor> items, DType item_dtype, size_t capacity) {
    const size_t count = items.size();
    return make(DType::Sequence,
                SequenceContents{std::make_shared<SequenceSlots>(std::move(items), capacity), 0,
                                 count, item_dtype});
  }
};

Result<Tensor> Tensor::sequence(std::vector<Tensor> items, DType item_dtype) {
  return guarded([&]() -> Result<Tensor> {
    const size_t count = items.size();
    for (size_t i = 0; i < count; ++i) {
      check_item(items[i], i, item_dtype);
      item_dtype = items[i].dtype();
      hold_memory(items[i]);
    }
    return Containers::sequence(std::move(items), item_dtype, count);
  });
}

Result<Tensor> Tensor::map(Tensor keys, Tensor values) {
  return guarded([&]() -> Result<Tensor> {
    if (keys.dtype() != DType::Int64 && keys.dtype() != DType::String) {
      raise(ErrorCode::InvalidArgument, "a map's keys are {}; expected int64 or string",
            dtype_name(keys.dtype()));
    }
    if (keys.shape().size() != 1 || values.shape() != keys.shape()) {
      raise(ErrorCode::InvalidArgument,
            "a map's keys have shape {} and its values {}; expected two lists of one length",
            shape_text(keys.shape()), shape_text(values.shape()));
    }
    hold_memory(keys);
    hold_memory(values);
    return Containers::make(DType::Map, MapContents{std::move(keys), std::move(values)});
  });
}

Tensor Tensor::none() {
  Tensor nothing;
  nothing.dtype_ = DType::EmptyOptional;
  return nothing;
}

std::span<const Tensor> Tensor::items() const {
  if (dtype_ != DType::Sequence) return {};
  const auto& contents = contents_of<SequenceContents>(*this);
  return {contents.slots->items.data() + contents.first, contents.count};
}

DType Tensor::item_dtype() const {
  return dtype_ == DType::Sequence ? contents_of<SequenceContents>(*this).item_dtype
                                   : DType::Undefined;
}

const Tensor& Tensor::keys() const {
  static const Tensor nothing;
  return dtype_ == DType::Map ? contents_of<MapContents>(*this).keys : nothing;
}

const Tensor& Tensor::values() const {
  static const Tensor nothing;
  return dtype_ == DType::Map ? contents_of<MapContents>(*this).values : nothing;
}

Tensor Tensor::copy_container(DType dtype, const void* contents) {
  if (dtype == DType::EmptyOptional) return none();
  if (contents == nullptr) {
    raise(ErrorCode::InvalidArgument, "a {} has no contents to copy", dtype_name(dtype));
  }
  Tensor source;
  source.dtype_ = dtype;
  source.data_ = const_cast<void*>(contents);
  if (dtype == DType::Map) return map(duplicate(source.keys()), duplicate(source.values())).get();
  std::vector<Tensor> items(source.items().size());
  std::ranges::transform(source.items(), items.begin(), duplicate);
  return sequence(std::move(items), source.item_dtype()).get();
}

Tensor Sequences::inserted(const Tensor& sequence, size_t position, const Tensor& item) {
  SequenceContents grown = contents_of<SequenceContents>(sequence);
  // Some exporters leave an empty sequence its default type, whatever they then put in it.
  check_item(item, position, grown.count == 0 ? DType::Undefined : grown.item_dtype);
  if (grown.count >= kMaxSequenceLength) {
    raise(ErrorCode::InvalidArgument, "a sequence would pass the limit of {} items",
          kMaxSequenceLength);
  }
  Tensor held = item;
  hold_memory(held);
  size_t end = grown.first + grown.count;
  if (position == grown.count && end < grown.slots->items.size() &&
      grown.slots->claimed.compare_exchange_strong(end, end + 1)) {
    grown.slots->items[end] = std::move(held);
    grown.item_dtype = item.dtype();
    ++grown.count;
    return Containers::make(DType::Sequence, std::move(grown));
  }
  const size_t capacity = position == grown.count ? 2 * (grown.count + 1) : grown.count + 1;
  std::vector<Tensor> items;
  items.reserve(capacity);
  items.assign(sequence.items().begin(), sequence.items().end());
  items.insert(items.begin() + static_cast<ptrdiff_t>(position), std::move(held));
  return Containers::sequence(std::move(items), item.dtype(), capacity);
}

Tensor Sequences::erased(const Tensor& sequence, size_t position) {
  SequenceContents shrunk = contents_of<SequenceContents>(sequence);
  --shrunk.count;
  if (position == 0 || position == shrunk.count) {
    if (position == 0) ++shrunk.first;
    return Containers::make(DType::Sequence, std::move(shrunk));
  }
  std::vector<Tensor> items(sequence.items().begin(), sequence.items().end());
  items.erase(items.begin() + static_cast<ptrdiff_t>(position));
  return Containers::sequence(std::move(items), shrunk.item_dtype, shrunk.count);
}

Tensor unshared(Tensor value) {
  const bool is_alone = value.owner().use_count() == 1;
  if (value.dtype() != DType::Sequence) return is_alone ? std::move(value) : duplicate(value);
  const auto& contents = contents_of<SequenceContents>(value);
  if (!is_alone || contents.slots.use_count() != 1) return duplicate(value);
  for (Tensor& item : std::span(contents.slots->items).subspan(contents.first, contents.count)) {
    item = unshared(std::move(item));
  }
  return value;
}

std::string pack_strings(std::span<const StringElement> strings) {
  size_t total = strings.size() * sizeof(uint64_t);
  for (const StringElement& text : strings) total += text.size;
  std::string packed;
  packed.reserve(total);
  for (const StringElement& text : strings) {
    const uint64_t size = text.size;
    packed.append(reinterpret_cast<const char*>(&size), sizeof(size));
  }
  for (const StringElement& text : strings) packed.append(text.view());
  return packed;
}

void unpack_strings(std::string_view packed, std::span<StringElement> into) {
  const auto require = [&](bool condition) {
    if (condition) return;
    raise(ErrorCode::InvalidModel, "{} do not hold {}", counted(packed.size(), "byte"),
          counted(into.size(), "string"));
  };
  require(into.size() <= packed.size() / sizeof(uint64_t));
  std::string_view characters = packed.substr(into.size() * sizeof(uint64_t));
  for (size_t i = 0; i < into.size(); ++i) {
    uint64_t size = 0;
    std::memcpy(&size, packed.data() + (i * sizeof(size)), sizeof(size));
    require(size <= characters.size());
    const std::string_view text = characters.substr(0, size);
    into[i] = {text.data(), text.size()};
    characters.remove_prefix(size);
  }
  require(characters.empty());
}

}  // namespace tenon
