// Runs nodes on the portable backend, through the public API.
#pragma once

#include <tenon/tenon.hpp>

#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

using Floats = std::vector<float>;
using Longs = std::vector<int64_t>;
using ::testing::ElementsAre;

inline Host portable_host(int threads = 1) {
  return Host::open({.use = {"portable"}, .threads = threads}).get();
}

inline Tensor floats(Shape shape, const Floats& elements) {
  return Tensor::copy(std::move(shape), elements).get();
}

inline Tensor longs(Shape shape, const Longs& elements) {
  return Tensor::copy(std::move(shape), elements).get();
}

/// A tensor of any type from the words that encode it.
template <class Word>
Tensor encoded(DType dtype, Shape shape, const std::vector<Word>& words) {
  return Tensor::copy(dtype, std::move(shape), words.data(), words.size() * sizeof(Word)).get();
}

template <class Word>
std::vector<Word> words_of(const Tensor& tensor) {
  const auto* words = static_cast<const Word*>(tensor.data());
  return {words, words + (tensor.byte_size() / sizeof(Word))};
}

inline Attribute cast_to(DType dtype) { return int_attribute("to", static_cast<int64_t>(dtype)); }

/// Runs one node, named "subject". A default-constructed tensor is an omitted input.
inline Result<std::vector<Tensor>> try_node(const std::string& op,
                                            const std::vector<Tensor>& inputs,
                                            std::vector<Attribute> attributes = {},
                                            size_t outputs = 1,
                                            const LoadBackendOptionsMap& options = {}) {
  static const Host host = portable_host();
  ModelBuilder model;
  std::vector<ValueId> ids;
  std::vector<Tensor> feeds;
  for (const Tensor& input : inputs) {
    ValueId& id = ids.emplace_back(kNone);
    if (input.dtype() == DType::Undefined) continue;
    id = model.input("x" + std::to_string(feeds.size()), input.shape(), input.dtype());
    feeds.push_back(input);
  }
  for (const ValueId id :
       model.node_with_outputs(outputs, op, ids, std::move(attributes), "subject")) {
    model.output(id);
  }
  const Result<Module> module = Module::load(host, model.program(), options);
  if (!module) return module.error();
  return module->run(feeds);
}

inline Tensor run_node(const std::string& op, const std::vector<Tensor>& inputs,
                       std::vector<Attribute> attributes = {}) {
  return try_node(op, inputs, std::move(attributes)).get()[0];
}

}  // namespace tenon::test
