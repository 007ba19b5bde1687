// Memory for every value of a region, for a backend that runs its matches one after another.
#pragma once

#include <tenon/plugin/context.hpp>
#include <vector>

namespace tenon::plugin {

/// Finds a value's elements during one execute, be it an input, a constant, an output or something
/// in between. Values in between get scratch memory, which is not shared among them.
class Buffers {
 public:
  explicit Buffers(const ExecuteContext& context)
      : context_(context), data_(context.graph().values().size()) {
    const Graph graph = context.graph();
    for (size_t i = 0; i < context.input_count(); ++i) {
      data_[graph.inputs()[i].index()] = context.input(i).raw()->data;
    }
    for (size_t i = 0; i < context.output_count(); ++i) {
      data_[graph.outputs()[i].index()] = context.output(i).data();
    }
  }

  /// A constant, an input, or what an earlier write() gave out.
  template <class T>
  const T* read(Value value) const {
    return value.is_constant() ? value.data<T>() : static_cast<const T*>(data_[value.index()]);
  }

  /// For a value of known shape that a node makes.
  template <class T>
  T* write(Value value) {
    void*& data = data_[value.index()];
    if (data == nullptr) data = context_.scratch(value.byte_size());
    return static_cast<T*>(data);
  }

 private:
  ExecuteContext context_;
  std::vector<void*> data_;
};

}  // namespace tenon::plugin
