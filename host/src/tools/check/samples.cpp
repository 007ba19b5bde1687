#include "tools/check/samples.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "graph/ops/table.hpp"
#include "onnx/export.hpp"
#include "onnx/tensor_file.hpp"
#include "plan/region_key.hpp"
#include "runtime/inspection.hpp"
#include "tools/reference.hpp"

namespace tenon::check {
namespace {

// ", strides [1, 2], group 2": the numbers and words that are not at their defaults.
std::string settings_of(const Node& node) {
  constexpr size_t kLongestShown = 8;
  std::string text;
  for (const ops::AttributeForm& form : ops::find_operator(node)->attributes) {
    const Attribute& usual = form.attribute;
    const Attribute* given = node.find(usual.name);
    if (given == nullptr || given->ints.size() > kLongestShown) continue;
    const int64_t plain = usual.name == "strides" || usual.name == "dilations" ? 1 : 0;
    if (given->type == AttributeType::Ints) {
      if (std::ranges::count(given->ints, plain) == std::ssize(given->ints)) continue;
      text += formatted(", {} {}", usual.name, shape_text(given->ints));
    } else if (given->type == AttributeType::Int && given->ints != usual.ints) {
      text += formatted(", {} {}", usual.name, given->ints[0]);
    } else if (given->type == AttributeType::Float && given->floats != usual.floats) {
      text += formatted(", {} {}", usual.name, given->floats[0]);
    } else if (given->type == AttributeType::String && given->strings != usual.strings) {
      text += formatted(", {} {}", usual.name, printable(given->strings[0]));
    }
  }
  return text;
}

Tensor nudged(const Tensor& tensor, std::mt19937& random) {
  if (!is_floating(tensor.dtype()) || dtype_bits(tensor.dtype()) < 16) return tensor;
  const double step = std::max(epsilon_of(tensor.dtype()), 4 * epsilon_of(DType::Float32));
  Tensor moved = Tensor::allocate(tensor.dtype(), tensor.shape()).get();
  for (size_t i = 0, count = tensor.size(); i < count; ++i) {
    set_element(moved, i, element_at(tensor, i) * (random() % 2 == 0 ? 1 + step : 1 - step));
  }
  return moved;
}

// Such numbers have lost too many digits to be compared.
bool has_underflowed(const Tensor& tensor) {
  if (tensor.dtype() != DType::Float32) return false;
  double largest = 0;
  for (size_t i = 0, count = tensor.size(); i < count; ++i) {
    largest = std::max(largest, std::abs(element_at(tensor, i)));
  }
  return largest > 0 && largest < std::numeric_limits<float>::min();
}

// A QLinearConv with constant scales has ties too, and no input that could be moved.
Graph with_nudged_scales(Graph graph, std::mt19937& random) {
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNone || !node.op.starts_with('Q')) continue;
      ConstantPtr& scale = graph.value(node.inputs[i]).constant;
      if (!scale || !ops::find_operator(node)->input(i).name.ends_with("scale")) continue;
      const Tensor moved = nudged(scale->tensor(), random);
      scale =
          make_constant(moved.dtype(), moved.shape(), copy_bytes(moved.data(), moved.byte_size()));
    }
  }
  return graph;
}

Sample sample_of_region(const Method& method, const Graph& graph, const Region& region,
                        std::vector<Tensor>& values) {
  GraphView view;
  view.assign(graph, region.matches, region.outputs);
  Sample sample = {graph, region.matches, std::vector<DataSet>(1), Tolerance::same_answer(), false};
  sample.graph.inputs = view.input_ids();
  sample.graph.outputs = region.outputs;
  // The run's own tensors last only as long as it does.
  const auto kept = [&](ValueId id) {
    const Tensor& held = values[id];
    return Tensor::copy(held.dtype(), held.shape(), held.data(), held.byte_size()).get();
  };
  for (const ValueId id : sample.graph.inputs) sample.sets[0].inputs.push_back(kept(id));
  run_matches(method, region.backend, graph, region.matches, region.outputs, values).get();
  for (const ValueId id : region.outputs) sample.sets[0].expected.push_back(kept(id));
  return sample;
}

}  // namespace

std::string Sample::summary() const {
  std::vector<std::string> names;
  for (const Match& match : matches) {
    for (const NodeId id : match.nodes) names.push_back(printable(graph.node(id).op));
  }
  if (sets[0].inputs.empty()) return join(names);
  std::string text = formatted("{} on {}", join(names), type_and_shape(sets[0].inputs[0]));
  for (size_t i = 0; is_generated && i < graph.nodes.size(); ++i)
    text += settings_of(graph.nodes[i]);
  return text;
}

Digest key_of(const Graph& graph, bool any_shape) {
  Match whole;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) whole.nodes.push_back(id);
  GraphView view;
  view.assign(graph, whole);
  return region_key(view.raw(), any_shape);
}

bool Sample::is_reshaped(const Sample& sibling) const {
  return key_of(graph, true) == key_of(sibling.graph, true);
}

std::map<std::string, std::string> Sample::files() const {
  if (!is_generated) return {};
  // The data sets of the same region at other shapes follow its own, and leave those sizes open.
  Graph model = graph;
  std::vector<DataSet> all_sets = sets;
  for (const Sample& sibling : siblings) {
    if (!is_reshaped(sibling)) continue;
    all_sets.push_back(sibling.sets[0]);
    for (size_t id = 0; id < model.values.size(); ++id) {
      std::optional<Shape>& shape = model.values[id].shape;
      for (size_t axis = 0; shape && axis < shape->size(); ++axis) {
        if ((*shape)[axis] != sibling.graph.values.at(id).shape->at(axis))
          (*shape)[axis] = kUnknownDim;
      }
    }
  }
  std::map<std::string, std::string> all = {
      {"model.onnx", export_onnx(model)},
      {"data.json", formatted("{{\"same_answer\": {}}}\n", *tolerance.share)}};
  for (size_t set = 0; set < all_sets.size(); ++set) {
    const auto add = [&](std::string_view kind, const auto& tensors, const auto& ids) {
      for (size_t i = 0; i < ids.size(); ++i) {
        all[formatted("test_data_set_{}/{}_{}.pb", set, kind, i)] =
            to_tensor_proto(tensors[i], graph.value(ids[i]).name);
      }
    };
    add("input", all_sets[set].inputs, graph.inputs);
    add("output", all_sets[set].expected, graph.outputs);
  }
  return all;
}

bool is_ill_conditioned(const Host& host, const Sample& sample, const DataSet& set) {
  if (!sample.is_generated || sample.is_exact) return false;
  if (std::ranges::any_of(set.expected, has_underflowed)) return true;
  std::mt19937 random(1);
  for (int attempt = 0; attempt < 8; ++attempt) {
    const Method reference = load_reference(host, with_nudged_scales(sample.graph, random)).get();
    std::vector<Tensor> inputs;
    inputs.reserve(set.inputs.size());
    for (const Tensor& input : set.inputs) inputs.push_back(nudged(input, random));
    const auto outputs = reference.run(inputs);
    for (size_t i = 0; outputs && i < outputs->size(); ++i) {
      if (departure((*outputs)[i], set.expected[i], sample.tolerance)) return true;
    }
  }
  return false;
}

std::vector<Sample> samples_of_case(const Host& host, const std::filesystem::path& folder) {
  const Method method = Program::load(folder / "model.onnx")->load_method(host).get();
  std::vector<Tensor> inputs(method.meta().inputs().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = read_tensor_file(folder / formatted("test_data_set_0/input_{}.pb", i)).get();
  }
  std::vector<Sample> samples;
  RunObserver observer;
  observer.on_stage = [](const Graph&, const Partition&) {};
  observer.on_inputs = [&](const Partition& partition, std::span<const Tensor> given) {
    std::vector<Tensor> values(given.begin(), given.end());
    for (const Region& region : partition.regions) {
      if (region.backend == kHostRuns) return;  // what follows needs its results
      Sample sample = sample_of_region(method, partition.graph, region, values);
      if (region.backend == 0) samples.push_back(std::move(sample));
    }
  };
  observe(method, inputs, observer, false).get();
  return samples;
}

}  // namespace tenon::check
