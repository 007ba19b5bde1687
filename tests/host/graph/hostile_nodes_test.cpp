// Valid nodes, damaged at random. --gtest_random_seed=N draws other ones.
#include <algorithm>
#include <random>

#include "examples.hpp"
#include "graph/literals.hpp"
#include "graph/operators.hpp"
#include "graph/ops/table.hpp"
#include "notation.hpp"
#include "support/results.hpp"

namespace tenon::test {
namespace {

class Saboteur {
 public:
  OneNode damaged(const std::string& text) {
    OneNode example = read_node(text);
    for (size_t faults = 1 + below(2); faults > 0; --faults) damage(example);
    return example;
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  int64_t awkward_integer() {
    return one_of<int64_t>(
        {0, 0, 1, 1, -1, -1, 2, -2, 3, 7, -7, INT32_MAX, int64_t{1} << 32U, INT64_MAX, INT64_MIN});
  }

  void damage(OneNode& example) {
    if (example.node.inputs.empty()) return change_attribute(example.node);
    ValueId& input = example.node.inputs[below(example.node.inputs.size())];
    const size_t kind = below(10);
    if (kind < 3) {
      change_attribute(example.node);
    } else if (kind < 5) {
      resize_everywhere(example.graph);
    } else if (kind == 5) {
      retype_floats(example.graph);
    } else if (kind == 6 || input == kNone) {
      input = kNone;
    } else if (Value& value = example.graph.value(input); value.constant) {
      change_element(value);
    } else {
      change_shape(*value.shape);
    }
  }

  void change_attribute(Node& node) {
    const std::vector<ops::AttributeForm>& forms = ops::find_operator(node)->attributes;
    if (forms.empty()) return;
    const ops::AttributeForm& form = forms[below(forms.size())];
    const Attribute* held = node.find(form.attribute.name);
    Attribute attribute = held != nullptr ? *held : form.attribute;
    if (attribute.type == AttributeType::Int || attribute.type == AttributeType::Ints) {
      if (attribute.ints.empty()) {
        attribute.ints.resize(attribute.type == AttributeType::Int ? 1 : 1 + below(4), 1);
      }
      attribute.ints[below(attribute.ints.size())] = awkward_integer();
    } else if (attribute.type == AttributeType::Float) {
      attribute.floats = {one_of({0.0F, -1.0F, 1e30F, NAN, INFINITY})};
    } else if (!form.choices.empty()) {
      attribute.strings = {form.choices[below(form.choices.size())]};
    }
    node.set(std::move(attribute));
  }

  // Often leaves the node valid, with empty tensors or axes of 1.
  void resize_everywhere(Graph& graph) {
    const auto from = static_cast<int64_t>(1 + below(5));
    const auto to = one_of<int64_t>({0, 0, 1, 6, int64_t{1} << 27U});
    for (const ValueId id : graph.inputs) std::ranges::replace(*graph.value(id).shape, from, to);
  }

  void retype_floats(Graph& graph) {
    const DType to = one_of({DType::Float16, DType::BFloat16, DType::Float64, DType::Int64,
                             DType::Int32, DType::UInt8, DType::Bool});
    for (const ValueId id : graph.inputs) {
      if (graph.value(id).dtype == DType::Float32) graph.value(id).dtype = to;
    }
  }

  void change_element(Value& value) {
    std::vector<double> numbers = numbers_of(*value.constant);
    Shape shape = *value.shape;
    if (numbers.empty() || (shape.size() == 1 && below(4) == 0)) {
      numbers.resize(below(numbers.size() + 2), 1);
      shape = {std::ssize(numbers)};
    } else {
      numbers[below(numbers.size())] = static_cast<double>(awkward_integer());
    }
    value.set_constant(constant_from(value.dtype, shape, numbers));
  }

  void change_shape(Shape& shape) {
    const size_t kind = below(4);
    if (shape.empty() || kind == 0) {
      shape.insert(shape.begin(), 1);
    } else if (kind == 1) {
      shape.erase(shape.begin() + static_cast<int64_t>(below(shape.size())));
    } else {
      shape[below(shape.size())] = one_of<int64_t>({0, 1, 2, 7});
    }
  }

  std::mt19937 random_{static_cast<unsigned>(GTEST_FLAG_GET(random_seed))};
};

// Whether each tensor that has a known shape holds at most `limit` elements, zeros aside.
bool tensors_are_within(const Graph& graph, double limit) {
  return std::ranges::all_of(graph.values, [&](const Value& value) {
    double count = 1;
    for (const int64_t dim : value.shape.value_or(Shape())) {
      count *= static_cast<double>(std::max<int64_t>(dim, 1));
    }
    return count <= limit;
  });
}

// Calls `check` on each damaged node that infer() accepts, before and after it.
void for_accepted_nodes(int rounds, void (*check)(const OneNode& given, OneNode& accepted)) {
  Saboteur saboteur;
  int accepted_count = 0;
  for (const Example& example : operator_examples()) {
    for (int round = 0; round < rounds; ++round) {
      const OneNode given = saboteur.damaged(example.node);
      if (!tensors_are_within(given.graph, 0x1p56)) continue;
      SCOPED_TRACE(node_text(given));
      OneNode accepted = given;
      if (const Status status = normalise_and_infer(accepted); !status) {
        EXPECT_THAT(status.error().code,
                    testing::AnyOf(ErrorCode::InvalidModel, ErrorCode::Unsupported))
            << status.error().message;
        continue;
      }
      ++accepted_count;
      check(given, accepted);
    }
  }
  EXPECT_GT(accepted_count, 50 * rounds);
}

TEST(HostileNodes, InferringAgainChangesNothing) {
  for_accepted_nodes(30, [](const OneNode& /*given*/, OneNode& accepted) {
    OneNode again = accepted;
    ASSERT_OK(attempt([&] { infer(again.graph, again.node); }));
    EXPECT_EQ(node_text(again), node_text(accepted));
    EXPECT_EQ(outputs_text(again), outputs_text(accepted));
  });
}

TEST(HostileNodes, PartsGiveTheOutputsOfTheWhole) {
  for_accepted_nodes(30, [](const OneNode& /*given*/, OneNode& accepted) {
    if (!has_decomposition(accepted.node) || !tensors_are_within(accepted.graph, 1e5)) return;
    const std::string expected = outputs_text(accepted);
    NoEvaluator evaluator;
    GraphBuilder builder(accepted.graph, evaluator);
    ASSERT_OK(attempt([&] { decompose(builder, accepted.node); }));
    for (Node& part : accepted.graph.nodes)
      ASSERT_OK(attempt([&] { infer(accepted.graph, part); }));
    EXPECT_EQ(outputs_text(accepted), expected);
  });
}

// Kernels trust infer(), so under a sanitiser this shows that it lets nothing unsafe through.
TEST(HostileNodes, WhatIsAcceptedRunsOrFailsCleanly) {
  for_accepted_nodes(10, [](const OneNode& given, OneNode& accepted) {
    if (!tensors_are_within(accepted.graph, 1e5)) return;
    Graph graph = given.graph;
    graph.nodes = {given.node};
    const auto outputs = run_on_portable(graph, random_inputs(graph));
    if (!outputs) {
      EXPECT_THAT(outputs.error().message, HasSubstr("node \"n")) << "the error must name the node";
      return;
    }
    for (size_t i = 0; i < outputs->size(); ++i) {
      const Value& expected = accepted.graph.value(graph.outputs[i]);
      EXPECT_EQ((*outputs)[i].dtype(), expected.dtype);
      EXPECT_TRUE(!expected.is_static() || (*outputs)[i].shape() == *expected.shape);
    }
  });
}

}  // namespace
}  // namespace tenon::test
