#include "tools/check/samples.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "onnx/export.hpp"
#include "onnx/tensor_file.hpp"
#include "runtime/inspection.hpp"
#include "tools/check/sketch.hpp"
#include "tools/reference.hpp"

namespace tenon::check {
namespace {

class SampleMaker {
 public:
  SampleMaker(const Host& host, const BackendMatcher& matcher, const Motif& motif, uint32_t seed)
      : host_(host),
        matcher_{matcher.instance, matcher.patterns.only(motif.pattern), matcher.options},
        pattern_(matcher.patterns.patterns()[motif.pattern]) {
    if (motif.only) pattern_.terms[0].operators = {*motif.only};
    const std::string& name = motif.only ? motif.only->op : pattern_.spec.name;
    random_.seed(static_cast<uint32_t>(Hasher().add(seed).add(name).digest().low));
  }

  // How often the backend itself has said no.
  size_t refusals() const { return refusals_; }

  const std::string& obstacle() const { return declined_.empty() ? obstacle_ : declined_; }

  // With no declared type, half of the cases aim for float32 and the rest for any other.
  std::optional<Sample> attempt(std::optional<DType> declared) {
    const auto any = static_cast<DType>(1 + (random_() % static_cast<unsigned>(DType::Int2)));
    const bool is_plain = random_() % 2 == 0 || dtype_bits(any) == 0;
    Result<Drawing> drawing =
        draw(pattern_, declared.value_or(is_plain ? DType::Float32 : any), random_);
    if (!drawing) return give_up(drawing.error().message);
    const Graph& graph = drawing->graph;
    const auto is_empty = [&](ValueId id) {
      return graph.value(id).is_static() && *element_count(*graph.value(id).shape) == 0;
    };
    if (std::ranges::all_of(graph.outputs, is_empty)) return std::nullopt;  // it would never be run
    std::optional<Match> match = accepted_match(graph);
    if (!match) return std::nullopt;
    Sample sample = {graph, {std::move(*match)}};
    // At an accuracy_level above 1, MatMulNBits itself lets its input be rounded.
    const auto may_round = [](const Node& node) { return node.get_int("accuracy_level") > 1; };
    const double allowed = std::ranges::any_of(graph.nodes, may_round) ? 2e-2 : 0;
    sample.tolerance = Tolerance::same_answer(std::max(allowed, pattern_.spec.tolerance));
    const Status answered = guarded([&]() -> Status {
      add_data_sets(sample, drawing->ranges);
      return {};
    });
    if (!answered) return give_up("portable cannot run it: " + answered.error().message);
    return sample;
  }

 private:
  std::nullopt_t give_up(std::string why) {
    obstacle_ = std::move(why);
    return std::nullopt;
  }

  std::optional<Match> accepted_match(const Graph& graph) {
    Links links;
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) links.order.push_back(id);
    links.index(graph);
    std::vector<uint8_t> offered(graph.nodes.size(), 1);
    Reasons reasons;
    GraphView view;
    std::vector<Match> taken = take_matches(graph, links, matcher_, offered, view, &reasons);
    if (taken.size() == 1 && taken[0].nodes.size() == graph.nodes.size())
      return std::move(taken[0]);
    const NodeId root = links.order.back();
    std::string why = reasons.why_left(graph, root, matcher_.patterns);
    refusals_ += reasons.rank(root) == Reasons::Rank::Check ? 1 : 0;
    (reasons.rank(root) == Reasons::Rank::Check ? declined_ : obstacle_) = std::move(why);
    return std::nullopt;
  }

  // Two, so that a delegate that keeps something of its first run is caught.
  void add_data_sets(Sample& sample, std::span<const Range> ranges) {
    const Method reference = load_reference(host_, sample.graph).get();
    sample.sets.resize(2);
    for (DataSet& set : sample.sets) {
      for (size_t i = 0; i < ranges.size(); ++i) {
        const Value& input = sample.graph.value(sample.graph.inputs[i]);
        set.inputs.push_back(
            random_elements(input.dtype, *input.shape, ranges[i].low, ranges[i].high, random_));
      }
      set.expected = reference.run(set.inputs).get();
    }
  }

  const Host& host_;
  BackendMatcher matcher_;
  Pattern pattern_;
  std::mt19937 random_;
  size_t refusals_ = 0;
  std::string obstacle_;
  std::string declined_;
};

Tensor nudged(const Tensor& tensor, std::mt19937& random) {
  if (!is_floating(tensor.dtype()) || dtype_bits(tensor.dtype()) < 16) return tensor;
  const double step = std::max(epsilon_of(tensor.dtype()), 4 * epsilon_of(DType::Float32));
  Tensor moved = Tensor::allocate(tensor.dtype(), tensor.shape()).get();
  for (size_t i = 0, count = tensor.size(); i < count; ++i) {
    set_element(moved, i, element_at(tensor, i) * (random() % 2 == 0 ? 1 + step : 1 - step));
  }
  return moved;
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
  return formatted("{} on {}", join(names), type_and_shape(sets[0].inputs[0]));
}

std::map<std::string, std::string> Sample::files() const {
  if (!is_generated) return {};
  std::map<std::string, std::string> all = {
      {"model.onnx", export_onnx(graph)},
      {"data.json", formatted("{{\"same_answer\": {}}}\n", *tolerance.share)}};
  for (size_t set = 0; set < sets.size(); ++set) {
    const auto add = [&](std::string_view kind, const auto& tensors, const auto& ids) {
      for (size_t i = 0; i < ids.size(); ++i) {
        all[formatted("test_data_set_{}/{}_{}.pb", set, kind, i)] =
            to_tensor_proto(tensors[i], graph.value(ids[i]).name);
      }
    };
    add("input", sets[set].inputs, graph.inputs);
    add("output", sets[set].expected, graph.outputs);
  }
  return all;
}

Generation generate_samples(const Host& host, const BackendMatcher& matcher, const Motif& motif,
                            size_t wanted, uint32_t seed, const std::function<void(Sample)>& use) {
  constexpr size_t kPatience = 2000;  // draws in a row that come to nothing
  const std::vector<DType>& declared = matcher.patterns.patterns()[motif.pattern].spec.dtypes;
  std::vector<std::optional<DType>> types(declared.begin(), declared.end());
  if (types.empty()) types.emplace_back();
  SampleMaker maker(host, matcher, motif, seed);
  // A wildcard stands for hundreds of operators, and a whole runtime is asked about each draw.
  const size_t most_refusals = motif.only ? 8 + (4 * wanted) : SIZE_MAX;
  Generation result;
  for (const std::optional<DType> type : types) {
    size_t accepted = 0;
    for (size_t misses = 0; misses < kPatience && accepted * types.size() < wanted; ++misses) {
      if (maker.refusals() > most_refusals) break;
      std::optional<Sample> sample = maker.attempt(type);
      if (!sample) continue;
      use(std::move(*sample));
      ++accepted;
      misses = 0;
    }
    result.accepted += accepted;
    if (accepted == 0 && type) result.untried.push_back(*type);
  }
  result.obstacle = maker.obstacle();
  return result;
}

bool is_ill_conditioned(const Host& host, const Sample& sample, const DataSet& set) {
  if (!sample.is_generated) return false;
  const Method reference = load_reference(host, sample.graph).get();
  std::mt19937 random(1);
  for (int attempt = 0; attempt < 8; ++attempt) {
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
