// Runs a model on onednn alone and on portable alone, and tells which steps onednn took.
#pragma once

#include <random>
#include <tenon/tenon.hpp>

#include "support/model_builder.hpp"
#include "support/results.hpp"

namespace tenon::test {

/// On Arm it has only reference code for them.
#if defined(__aarch64__)
inline constexpr bool kUsesOnednnsConvolutions = false;
#else
inline constexpr bool kUsesOnednnsConvolutions = true;
#endif

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Ints = std::vector<int64_t>;
using Steps = std::vector<std::string>;

inline Attribute ints(std::string name, Ints values) {
  return {.name = std::move(name), .type = AttributeType::Ints, .ints = std::move(values)};
}
inline Attribute integer(std::string name, int64_t value) {
  return {.name = std::move(name), .type = AttributeType::Int, .ints = {value}};
}
inline Attribute real(std::string name, float value) {
  return {.name = std::move(name), .type = AttributeType::Float, .floats = {value}};
}

inline Attribute text(std::string name, std::string value) {
  return {.name = std::move(name), .type = AttributeType::String, .strings = {std::move(value)}};
}

inline Tensor random_bytes(const Shape& shape, DType dtype, unsigned seed = 1) {
  Tensor bytes = Tensor::allocate(dtype, shape).get();
  std::mt19937 random(seed);
  for (size_t i = 0; i < bytes.size(); ++i) static_cast<uint8_t*>(bytes.data())[i] = random();
  return bytes;
}

/// A model, and inputs for it.
class Network : public ModelBuilder {
 public:
  ValueId given(const Tensor& tensor) {
    inputs.push_back(tensor);
    return input("input_" + std::to_string(inputs.size()), tensor.shape(), tensor.dtype());
  }
  ValueId random(const Shape& shape) { return given(random_tensor(shape, inputs.size() + 1)); }
  ValueId list(const Ints& values) { return constant({std::ssize(values)}, values); }

  /// With a bias, and the same stride and pad on each axis.
  ValueId conv(ValueId x, const Shape& filter, int64_t stride = 1, int64_t pad = 0,
               int64_t groups = 1, int64_t dilation = 1) {
    const size_t axes = filter.size() - 2;
    return node("Conv", {x, weights(filter), weights({filter[0]})},
                {ints("strides", Ints(axes, stride)), ints("pads", Ints(2 * axes, pad)),
                 ints("dilations", Ints(axes, dilation)), integer("group", groups)});
  }
  ValueId linear(ValueId x, int64_t depth, int64_t columns) {
    return node("Add", {node("MatMul", {x, weights({depth, columns})}), weights({columns})});
  }

  std::vector<Tensor> inputs;
};

/// `settings` are as "winograd=false".
inline Host host_with(const std::string& backend, const std::vector<std::string>& settings = {},
                      int threads = 2) {
  HostOptions options = {.use = {backend}, .fallback = false, .threads = threads};
  const std::string prefix = backend + ".";
  for (const std::string& setting : settings) options.set.push_back(prefix + setting);
  return Host::open(options).get();
}

struct Outcome {
  std::vector<Tensor> outputs;
  /// Their kinds, less the copies that change the layout.
  Steps steps;
  size_t copies = 0;
};

inline Outcome run_on(const Host& host, const Network& network) {
  const Module module = Module::load(host, network.program()).get();
  host.start_trace();
  Outcome outcome = {module.run(network.inputs).get(), {}};
  const std::string trace = host.stop_trace();

  // A step's event is "<kind> <node>": the kinds are in lower case, and the nodes are not.
  const std::string key = "\"name\":\"";
  for (size_t at = trace.find(key); at != std::string::npos; at = trace.find(key, at + 1)) {
    const size_t begin = at + key.size();
    const size_t end = trace.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", begin);
    if (end == begin || trace[end] != ' ' || std::isupper(trace[end + 1]) == 0) continue;
    const std::string kind = trace.substr(begin, end - begin);
    if (kind == "copy" || kind == "transpose") {
      ++outcome.copies;
    } else {
      outcome.steps.push_back(kind);
    }
  }
  return outcome;
}

inline std::vector<Tensor> reference_for(const Network& network) {
  static const Host portable = host_with("portable", {}, 1);
  return Module::load(portable, network.program()).get().run(network.inputs).get();
}

/// Expects portable's answers.
inline Outcome checked_on(const Host& host, const Network& network) {
  const std::vector<Tensor> expected = reference_for(network);
  Outcome outcome = run_on(host, network);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_TRUE(same_answer(outcome.outputs[i], expected[i])) << "output " << i;
  }
  return outcome;
}

/// Checks every set of kernels, each with its own thread count, and tells of the default one.
inline Outcome checked(const Network& network) {
  static const Host hosts[] = {host_with("onednn", {"isa=baseline"}, 1),
                               host_with("onednn", {"isa=sse4"}, 3),
                               host_with("onednn", {"isa=avx2"}, 1),
                               host_with("onednn", {"isa=avx2_vnni"}, 2),
                               host_with("onednn", {"isa=avx512", "convolutions=onednn"}, 3),
                               host_with("onednn")};
  Outcome outcome;
  for (const Host& host : hosts) {
    SCOPED_TRACE("host " + std::to_string(&host - hosts));
    outcome = checked_on(host, network);
  }
  return outcome;
}

}  // namespace tenon::test
