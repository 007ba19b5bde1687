// Walks a JSON text with no tree, which would take twelve times the size of a list of numbers.
#pragma once

#include "server/tensor_reader.hpp"

namespace tenon::server {

/// Each call may throw, to end the walk.
class JsonEvents {
 public:
  virtual void begin(bool is_object) = 0;
  /// `count` is of its items or members.
  virtual void end(size_t count) = 0;
  virtual void key(std::string_view name) = 0;
  virtual void scalar(const JsonScalar& value) = 0;

 protected:
  ~JsonEvents() = default;
};

/// Throws InvalidArgument, with the place, unless `text` is one JSON value.
void walk_json(std::string_view text, size_t max_depth, JsonEvents& events);

}  // namespace tenon::server
