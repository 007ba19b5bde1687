// A method's inputs, from what the command line says of them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <tenon/method.hpp>
#include <tenon/method_meta.hpp>
#include <tenon/tensor.hpp>

#include "base/elements.hpp"
#include "base/logger.hpp"

namespace tenon {

struct ShapeFlag {
  /// An index into the method's inputs.
  size_t input = 0;
  Shape shape;
};

/// "ids=1x128". Faults are InvalidConfig, as bad usage is.
Result<ShapeFlag> parse_shape_flag(const MethodMeta& meta, std::string_view text);

/// A file of arrays that have the names of inputs, or are arr_0, arr_1, ... in their order.
struct InputArchive {
  std::string file;
  /// Each reads its array, and throws.
  std::map<std::string, std::function<Tensor()>> arrays = {};
};

struct InputRequest {
  /// "NAME=FILE"; a method of one input needs no name.
  std::vector<std::string> files = {};
  /// As for parse_shape_flag().
  std::vector<std::string> shapes = {};
  /// Whether an input with no file is random, rather than an error.
  bool random = false;
  /// Gives the inputs that `files` does not.
  std::optional<InputArchive> archive = {};
  /// Random integers go up to 9. They may then be out of range for a mask or an index.
  bool wide_integers = false;
};

/// In the method's order. An optional input with no file is none, unless the inputs are random.
/// Random floats are in [-1, 1), and integers are 0 or 1; they are the same
/// at every call. A float64 or int32 file for a float32 or int64 input is converted, with a notice.
Result<std::vector<Tensor>> gather_inputs(const MethodMeta& meta, const InputRequest& request,
                                          const Logger& log);
/// The same by name, where a file may also be for one of the method's initializers. Throws.
NamedTensors gather_named_inputs(const MethodMeta& meta, const InputRequest& request,
                                 const Logger& log);

}  // namespace tenon
