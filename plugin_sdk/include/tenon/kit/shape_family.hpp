// The shapes of a region that one compiled model can serve.
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <tenon/plugin/graph.hpp>
#include <vector>

namespace tenon::kit {

/// Starts as one graph's shapes, and is widened by each graph that does not fit. A size that has
/// never changed stays a number. Sizes that have always changed together share a symbol.
///
/// Every graph given to one family must be the same region.
class ShapeFamily {
 public:
  /// A dimension that depends on data. Lower numbers are symbols.
  static constexpr int64_t kUnknown = -1;

  explicit ShapeFamily(plugin::Graph graph) {
    for (const plugin::Value value : graph.values()) {
      members_.push_back({value.shape().to_vector(), std::string(contents_of(value))});
    }
  }

  /// Sizes, kUnknown and symbols.
  const std::vector<int64_t>& dims(plugin::Value value) const { return member(value).dims; }
  /// Whether it is a per-shape constant that has changed.
  bool varies(plugin::Value value) const { return !member(value).contents; }
  /// The bytes of a per-shape constant that has not.
  std::string_view contents(plugin::Value value) const { return *member(value).contents; }

  /// A symbol never stands for 0, which runtimes and Reshape treat apart.
  bool fits(plugin::Graph graph) const {
    std::map<int64_t, int64_t> sizes;
    for (const plugin::Value value : graph.values()) {
      if (!varies(value) && contents(value) != contents_of(value)) return false;
      for (size_t axis = 0; axis < dims(value).size(); ++axis) {
        const int64_t dim = dims(value)[axis];
        const int64_t size = value.shape()[axis];
        const int64_t wanted = dim < kUnknown ? sizes.emplace(dim, size).first->second : dim;
        if (size != wanted || (dim < kUnknown && size <= 0)) return false;
      }
    }
    return true;
  }

  /// Afterwards the graph fits, unless a size that changes is 0 in it.
  void widen(plugin::Graph graph) {
    std::map<std::pair<int64_t, int64_t>, int64_t> symbols;
    for (const plugin::Value value : graph.values()) {
      Member& own = members_[static_cast<size_t>(value.index())];
      if (own.contents && *own.contents != contents_of(value)) own.contents.reset();
      for (size_t axis = 0; axis < own.dims.size(); ++axis) {
        int64_t& dim = own.dims[axis];
        if (dim == value.shape()[axis]) continue;
        const int64_t next = kUnknown - 1 - static_cast<int64_t>(symbols.size());
        dim = symbols.emplace(std::pair(dim, value.shape()[axis]), next).first->second;
      }
    }
  }

  /// For the start of a blob: the shapes of this one graph.
  static std::string save(plugin::Graph graph) {
    std::string bytes;
    for (const plugin::Value value : graph.values()) {
      const uint64_t size = contents_of(value).size();
      for (const int64_t& dim : value.shape()) bytes.append(bytes_of(dim));
      bytes.append(bytes_of(size)).append(contents_of(value));
    }
    return bytes;
  }

  /// Takes what save() wrote off the front of `bytes`. `graph` is the region at any shapes.
  static ShapeFamily restore(plugin::Graph graph, std::string_view& bytes) {
    const auto take = [&](uint64_t size) {
      if (size > bytes.size()) throw plugin::Failure(plugin::fail("the blob is cut short"));
      const std::string_view taken = bytes.substr(0, size);
      bytes.remove_prefix(size);
      return taken;
    };
    ShapeFamily family(graph);
    for (Member& own : family.members_) {
      for (int64_t& dim : own.dims) std::memcpy(&dim, take(sizeof(dim)).data(), sizeof(dim));
      uint64_t size = 0;
      std::memcpy(&size, take(sizeof(size)).data(), sizeof(size));
      own.contents = std::string(take(size));
    }
    return family;
  }

 private:
  struct Member {
    std::vector<int64_t> dims;
    std::optional<std::string> contents;
  };

  template <class T>
  static std::string_view bytes_of(const T& number) {
    return {reinterpret_cast<const char*>(&number), sizeof(number)};
  }

  static std::string_view contents_of(plugin::Value value) {
    if (!value.is_constant() || !value.is_per_shape()) return {};
    return {value.data<char>(), value.byte_size()};
  }

  const Member& member(plugin::Value value) const {
    return members_[static_cast<size_t>(value.index())];
  }

  std::vector<Member> members_;
};

}  // namespace tenon::kit
