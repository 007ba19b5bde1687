#include "runtime/rehearsal.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/values.hpp"
#include "graph/operators.hpp"
#include "plan/region_call.hpp"
#include "runtime/control_flow.hpp"
#include "runtime/host_slice.hpp"

namespace tenon {
namespace {

/// The most elements of a tensor that a shape could be made from.
constexpr size_t kMostComputed = 64;
constexpr size_t kMostForks = 5;
constexpr int64_t kMostTrips = 4096;
constexpr size_t kMostShapesOfABody = 64;
constexpr size_t kMostExploredBytes = size_t{64} << 20U;
constexpr int64_t kFirstGuess = 2;

bool is_small(DType dtype, const Shape& shape) {
  return !is_container(dtype) && dtype != DType::String && dtype_bits(dtype) >= 8 &&
         element_count(shape).get() <= kMostComputed;
}

bool holds_indices(const Tensor& tensor) {
  return is_small(tensor.dtype(), tensor.shape()) && !is_floating(tensor.dtype());
}

// With one guess for all that depends on data.
class Rehearsal {
 public:
  using Tensors = std::vector<Tensor>;

  Rehearsal(Planner& planner, int64_t guess, std::set<std::string>& gaps)
      : planner_(planner), guess_(guess), gaps_(gaps) {}

  /// In the order that they were met.
  const std::vector<PlanPtr>& plans() const { return plans_; }

  // Once for each way through the branches whose results differ in shape.
  void run(std::span<const PlanInput> inputs) {
    forks_.clear();
    guess_bounds(*planner_.method().graph);
    for (ways_ = 0; ways_ >> std::min(forks_.size(), kMostForks) == 0; ++ways_) {
      body_plans_.clear();
      certain_.clear();
      const Status status = attempt([&] {
        Tensors given;
        for (size_t i = 0; i < inputs.size(); ++i) {
          const Graph& graph = *planner_.method().graph;
          if (is_container(inputs[i].dtype)) {
            given.push_back(container_for(graph.value(graph.inputs[i])));
            continue;
          }
          given.push_back(
              stand_in({.name = graph.value(graph.inputs[i]).name,
                        .dtype = inputs[i].dtype,
                        .shape = Shape(inputs[i].shape.begin(), inputs[i].shape.end())}));
          use_declared_shape(graph, graph.inputs[i], given.back());
        }
        walk(planner_.method(), std::move(given));
      });
      if (!status) gaps_.insert("what cannot be planned without data: " + status.error().message);
    }
    if (forks_.size() > kMostForks) {
      gaps_.insert(formatted("some ways through its {} If nodes whose branches differ in shape",
                             forks_.size()));
    }
  }

 private:
  Tensor stand_in(const Value& value) const {
    if (!value.shape || value.dtype == DType::Undefined || is_container(value.dtype)) {
      raise(ErrorCode::Unsupported, "{} is no tensor of a known type and rank",
            value.name.empty() ? "an input" : in_quotes(value.name));
    }
    Shape shape = *value.shape;
    std::ranges::replace(shape, kUnknownDim, guess_);
    const std::shared_ptr<std::byte> zeros = allocate_zeroed(byte_size(value.dtype, shape).get());
    Tensor tensor = Tensor::view(value.dtype, shape, zeros.get(), zeros).get();
    const auto bound = bounds_.find(value.name);
    const int64_t guess = bound == bounds_.end() ? guess_ : bound->second;
    for (size_t i = 0; is_small(value.dtype, shape) && i < tensor.size(); ++i) {
      set_element(tensor, i, value.dtype == DType::Bool ? 1 : static_cast<double>(guess));
    }
    return tensor;
  }

  // Starts are 0 and then 1, so that a window fits a short axis. Ends that do not follow from them
  // move the other way, so that a size which is data differs between the guesses.
  void guess_bounds(const Graph& graph) {
    for (const size_t port : {1, 2}) {
      std::set<ValueId> sources;
      for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
        const auto is_source = [&](ValueId id) { return sources.contains(id); };
        const bool leads_there = std::ranges::any_of(node->outputs, is_source);
        if (leads_there && (is_elementwise(*node) || only_moves_data(*node)))
          sources.insert(node->inputs.begin(), node->inputs.end());
        if (node->is("Slice")) sources.insert(node->input(port));
        sources.erase(kNone);
      }
      const int64_t guess = port == 1 ? guess_ - kFirstGuess : (2 * kFirstGuess) + 1 - guess_;
      for (const ValueId id : sources) bounds_.emplace(graph.value(id).name, guess);
    }
    bounds_.erase("");
    for (const Node& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph) guess_bounds(*attribute.graph);
      }
    }
  }

  // The shapes of its items are not known, but other parts of the method need not read them.
  Tensor container_for(const Value& input) {
    gaps_.insert(formatted("whatever reads the items of input {}", in_quotes(input.name)));
    if (input.dtype == DType::Sequence && input.content.key == DType::Undefined) {
      const Tensor item = stand_in({.dtype = input.content.element, .shape = Shape{kUnknownDim}});
      return Tensor::sequence(Tensors(guess_, item)).get();
    }
    std::mt19937 random(static_cast<uint32_t>(guess_));
    return random_input(input.dtype, input.content, {}, random);
  }

  // A model may declare what a shape that comes from data will be.
  static void use_declared_shape(const Graph& graph, ValueId id, Tensor& guessed) {
    for (const Node& node : graph.nodes) {
      const bool is_target = ((node.is("Reshape") || node.is("Expand")) && node.input(1) == id) ||
                             (node.is("Resize") && node.input(3) == id) ||
                             (node.is("ConstantOfShape") && node.input(0) == id);
      if (!is_target || !graph.value(node.output(0)).is_static()) continue;
      const Shape& declared = *graph.value(node.output(0)).shape;
      if (guessed.elements<int64_t>().size() != declared.size()) continue;
      guessed = Tensor::copy(guessed.shape(), declared).get();
    }
  }

  bool is_first() const { return guess_ == kFirstGuess; }
  bool is_certain(const Tensor& tensor) const { return certain_.contains(tensor.data()); }
  Tensor certain(Tensor tensor) {
    if (is_small(tensor.dtype(), tensor.shape())) certain_.emplace(tensor.data(), tensor);
    return tensor;
  }

  PlanPtr plan_for(const Routine& routine, const Tensors& inputs) {
    std::vector<PlanInput> described;
    for (const Tensor& input : inputs) {
      described.push_back({input.dtype(),
                           input.shape(),
                           {static_cast<const std::byte*>(input.data()), input.byte_size()}});
    }
    const PlanRequest request{routine, described};
    PlanPtr& plan = by_key_[Planner::key_of(request, scratch_)];
    if (!plan) {
      plan = planner_.plan_for(request, scratch_);
      plans_.push_back(plan);
      placements_.insert(plan->placement.get());
    }
    return plan;
  }

  Tensors walk(const Routine& routine, Tensors values) {
    for (const Routine* next = &routine; next != nullptr;) {
      const Placement& placement = *plan_for(*next, values)->placement;
      values = walk_stage(placement.partition->graph, values);
      next = placement.rest ? &*placement.rest : nullptr;
      for (size_t i = 0; next != nullptr && i < values.size(); ++i) {
        if (!is_certain(values[i]))
          use_declared_shape(*next->graph, next->graph->inputs[i], values[i]);
      }
    }
    return values;
  }

  Tensors walk_stage(const Graph& graph, const Tensors& inputs) {
    Tensors values(graph.values.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]] = inputs[i];
    const auto read = [&](const std::vector<ValueId>& ids) {
      Tensors found(ids.size());
      for (size_t i = 0; i < ids.size(); ++i) {
        if (ids[i] == kNone) continue;
        const Value& value = graph.value(ids[i]);
        Tensor& held = values[ids[i]];
        if (held.dtype() == DType::Undefined) {
          held = value.constant ? certain(value.constant->tensor()) : stand_in(value);
        }
        found[i] = held;
      }
      return found;
    };
    for (const Node& node : graph.nodes) {
      Tensors made;
      if (is_host_step(node)) {
        made = host_step(graph, node, read(node.inputs));
      } else if (is_worth_computing(graph, node)) {
        made = compute(graph, node, read(node.inputs));
      }
      for (size_t i = 0; i < std::min(made.size(), node.outputs.size()); ++i) {
        if (node.outputs[i] != kNone) values[node.outputs[i]] = std::move(made[i]);
      }
    }
    return read(graph.outputs);
  }

  static bool is_worth_computing(const Graph& graph, const Node& node) {
    const auto fits = [&](ValueId id) {
      if (id == kNone) return true;
      const Value& value = graph.value(id);
      return value.is_static() && is_small(value.dtype, *value.shape);
    };
    return is_foldable(node) && std::ranges::all_of(node.inputs, fits) &&
           std::ranges::all_of(node.outputs, fits);
  }

  // Nothing if the outputs are better guessed: a function of guessed floats may hide the guess.
  Tensors compute(const Graph& graph, Node node, const Tensors& inputs) {
    Graph alone;
    bool is_sure = true;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (node.inputs[i] == kNone) continue;
      const Tensor& input = inputs[i];
      if (!is_certain(input) && !holds_indices(input)) return {};
      is_sure = is_sure && is_certain(input);
      const bool varies = !graph.value(node.inputs[i]).constant;
      node.inputs[i] = alone.add_constant(
          make_constant(input.dtype(), input.shape(), copy_bytes(input.data(), input.byte_size())));
      alone.value(node.inputs[i]).per_shape = varies;
    }
    for (ValueId& id : node.outputs) id = id == kNone ? kNone : alone.add_value(graph.value(id));
    Tensors outputs;
    // A guess may be out of an index's range.
    const Status status = attempt([&] {
      for (const ConstantPtr& made : planner_.folder().fold(alone, node)) {
        // A copy, since memory is what tells the certain from the guessed.
        outputs.push_back(made ? copy_of(made->tensor()) : Tensor());
        if (made && is_sure) certain(outputs.back());
      }
    });
    return status ? outputs : Tensors();
  }

  Tensors host_step(const Graph& graph, const Node& node, const Tensors& inputs) try {
    if (node.is("Slice")) return {slice_on_host(inputs)};
    if (node.is("SequenceAt") && !is_certain(inputs[1]) && !inputs[0].items().empty())
      return {guessed_item(inputs[0].items())};
    if (node.is("If"))
      return take_branches(node, inputs, graph.value(node.inputs[0]).constant != nullptr);
    if (node.is("Loop")) return take_loop(graph, node, inputs);
    return run_bodies(node, inputs, [&](const Graph& body, std::span<const Tensor> arguments) {
      return walk(planner_.body(body), {arguments.begin(), arguments.end()});
    });
  } catch (const Exception& exception) {
    throw Exception(at_place(node.label(), exception.error()));
  }

  template <class Run>
  static Tensors run_bodies(const Node& node, const Tensors& inputs, const Run& run) {
    const auto describe = [](const Graph&, std::span<const Tensor>) {
      return std::vector<Value>();
    };
    return run_control_flow(node, inputs, {run, describe});
  }

  // If the items differ in shape, so do the two guesses.
  Tensor guessed_item(std::span<const Tensor> items) const {
    const auto other = std::ranges::find_if(
        items, [&](const Tensor& item) { return item.shape() != items[0].shape(); });
    return copy_of(is_first() || other == items.end() ? items[0] : *other);
  }

  /// How far a loop has got.
  struct Trips {
    int64_t count = 0;
    /// Where data decides, it takes this many, and then goes on only if `explores`.
    int64_t guessed = 0;
    bool explores = false;
    bool was_placed_anew = false;
  };

  Tensors take_loop(const Graph& graph, const Node& loop, Tensors inputs) {
    // A loop that might run is planned.
    if (loop.input(1) != kNone && !graph.value(loop.inputs[1]).constant)
      inputs[1] = stand_in({.dtype = DType::Bool, .shape = inputs[1].shape()});
    Trips trips = {.guessed = guess_};
    const auto run_body = [&](const Graph& body, std::span<const Tensor> arguments) {
      return take_trip(loop, body, arguments, trips);
    };
    Tensors outputs = run_bodies(loop, inputs, run_body);
    const bool is_count_guessed = loop.input(0) != kNone && !is_certain(inputs[0]);
    if (!trips.was_placed_anew || (trips.count > guess_ && !is_count_guessed)) return outputs;

    // Its shapes were still growing, and data may ask for more trips than were guessed.
    if (is_count_guessed) inputs[0] = Tensor();
    trips = {.guessed = trips.count + 1, .explores = true};
    // A trip that no run takes may well fail.
    static_cast<void>(attempt([&] { run_bodies(loop, inputs, run_body); }));
    return outputs;
  }

  Tensors take_trip(const Node& loop, const Graph& body, std::span<const Tensor> inputs,
                    Trips& trips) {
    certain(inputs[0]);
    certain(inputs[1]);
    const size_t plans_before = plans_.size();
    const size_t placements_before = placements_.size();
    Tensors outputs = walk(planner_.body(body), {inputs.begin(), inputs.end()});
    ++trips.count;
    trips.was_placed_anew = placements_.size() > placements_before;
    size_t& shapes = body_plans_[&body];
    shapes += plans_.size() > plans_before ? 1 : 0;
    const bool is_huge = std::ranges::any_of(
        outputs, [](const Tensor& output) { return output.byte_size() > kMostExploredBytes; });
    const bool is_cut = shapes >= kMostShapesOfABody || (trips.explores && is_huge);
    const bool is_decided = is_certain(outputs[0]);
    if (is_cut) {
      gaps_.insert(formatted("the body of {} after its first {} shapes", loop.label(), shapes));
    } else if (is_decided &&
               (trips.explores ? element_at(outputs[0], 0) == 0 : trips.count < kMostTrips)) {
      return outputs;
    }
    const bool goes_on =
        !is_cut && (trips.count < trips.guessed || (trips.explores && trips.was_placed_anew));
    outputs[0] = Tensor::copy(DType::Bool, outputs[0].shape(), &goes_on, sizeof(goes_on)).get();
    return outputs;
  }

  bool agree(const Tensor& a, const Tensor& b) const {
    if (a.dtype() != b.dtype() || a.shape() != b.shape() || a.items().size() != b.items().size()) {
      return false;
    }
    return !holds_indices(a) || !is_certain(a) || !is_certain(b) || a.byte_size() == 0 ||
           std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
  }

  Tensors take_branches(const Node& node, const Tensors& inputs, bool is_fixed) {
    const Tensors captured(inputs.end() - node.get_int(kCaptured), inputs.end());
    const Graph* bodies[] = {node.find("then_branch")->graph.get(),
                             node.find("else_branch")->graph.get()};
    const size_t said = inputs[0].size() == 1 && element_at(inputs[0], 0) != 0 ? 0 : 1;
    const auto through = [&](size_t branch) {
      return guarded(
          [&]() -> Result<Tensors> { return walk(planner_.body(*bodies[branch]), captured); });
    };
    Result<Tensors> results[] = {said == 0 || !is_fixed ? through(0) : Tensors(),
                                 said == 1 || !is_fixed ? through(1) : Tensors()};
    if (is_fixed) return std::move(results[said]).get();
    for (const Result<Tensors>& result : results) {
      // A branch need not suit the shapes at which the other is taken.
      if (result || result.error().code == ErrorCode::InvalidModel) continue;
      gaps_.insert(formatted("a branch of {}: {}", node.label(), result.error().message));
    }
    if (!results[0] || !results[1]) return std::move(results[results[0] ? 0 : 1]).get();
    if (is_certain(inputs[0])) return std::move(*results[said]);
    Tensors& first = *results[0];
    if (std::ranges::equal(first, *results[1], [&](auto& a, auto& b) { return agree(a, b); })) {
      for (size_t i = 0; i < first.size(); ++i) {
        if (!is_certain(first[i])) continue;
        first[i] = holds_indices(first[i]) ? (*results[1])[i] : copy_of(first[i]);
      }
      return first;
    }
    const size_t fork = std::ranges::find(forks_, bodies[0]) - forks_.begin();
    if (fork == forks_.size()) forks_.push_back(bodies[0]);
    return std::move(*results[fork < kMostForks ? (ways_ >> fork) & 1U : 0]);
  }

  Planner& planner_;
  int64_t guess_;
  std::set<std::string>& gaps_;
  Hasher scratch_;
  std::map<Digest, PlanPtr> by_key_;
  std::vector<PlanPtr> plans_;
  std::set<const Placement*> placements_;
  /// By name: the guesses for the values that a Slice's bounds are made from.
  std::map<std::string, int64_t> bounds_;

  /// The tensors whose contents follow from the shapes alone, by their memory.
  std::unordered_map<const void*, Tensor> certain_;
  std::map<const Graph*, size_t> body_plans_;
  /// Bit i of `ways_` says which branch of fork i leads on.
  std::vector<const Graph*> forks_;
  uint32_t ways_ = 0;
};

Digest identity_of(const Plan& plan) {
  const Graph& graph = plan.placement->partition->graph;
  Hasher hasher;
  for (const ValueId id : graph.inputs) hasher.add_all(*graph.value(id).shape);
  return hasher.add(plan.placement->nodes_digest).digest();
}

}  // namespace

Rehearsed rehearse(Planner& planner, std::span<const std::vector<PlanInput>> inputs) {
  Rehearsed result;
  Rehearsal both[] = {{planner, kFirstGuess, result.gaps}, {planner, kFirstGuess + 1, result.gaps}};
  std::set<Digest> met[2];
  std::map<Digest, const Step*> blobs[2];
  for (size_t i = 0; i < 2; ++i) {
    for (const std::vector<PlanInput>& each : inputs) both[i].run(each);
    for (const PlanPtr& plan : both[i].plans()) {
      met[i].insert(identity_of(*plan));
      for (const Step& step : plan->placement->steps) {
        if (const auto key = blob_key(step, planner.backends())) blobs[i].emplace(*key, &step);
      }
    }
  }
  for (const PlanPtr& plan : both[0].plans()) {
    (met[1].contains(identity_of(*plan)) ? result.plans.known : result.plans.guessed)
        .push_back(plan);
  }
  for (size_t i = 0; i < 2; ++i) {
    for (const auto& [key, step] : blobs[i]) {
      if (blobs[1 - i].contains(key)) continue;
      result.plans.unfit_blobs.insert(key);
      result.gaps.insert(formatted("{}, {}, whose shapes depend on data",
                                   planner.backends().list[step->backend].id(), step->label));
    }
  }
  return result;
}

}  // namespace tenon
