// Symbolic shape rules for the operators that lie between a model's inputs and its reshapes. An
// operator without one only means that less is shared.
#include <algorithm>
#include <array>
#include <unordered_map>

#include "graph/rewrites/shape_facts.hpp"

namespace tenon::rewrites {
namespace {

using Query = const FactQuery&;
using Outputs = std::vector<Facts>;

Outputs one(std::optional<Dims> shape, std::optional<Dims> contents = {}) {
  return {Facts{std::move(shape), std::move(contents)}};
}

Outputs list_of(Dims contents) {
  const Dim length{std::ssize(contents)};
  return one(Dims{length}, std::move(contents));
}

std::optional<size_t> index_in(int64_t index, size_t count) {
  const auto size = static_cast<int64_t>(count);
  if (index < -size || index >= size) return std::nullopt;
  return index < 0 ? index + size : index;
}

std::optional<std::vector<bool>> marked_axes(std::span<const int64_t> axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    const auto index = index_in(axis, rank);
    if (!index || marked[*index]) return std::nullopt;
    marked[*index] = true;
  }
  return marked;
}

Dims clamped_part(const Dims& dims, int64_t start, int64_t end) {
  const int64_t size = std::ssize(dims);
  const auto place = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
  };
  return {dims.begin() + place(start), dims.begin() + std::max(place(start), place(end))};
}

// The sizes that an input lists; new symbols if only their count is known.
std::optional<Dims> listed_sizes(Query q, size_t index) {
  const Facts& list = q.input(index);
  if (list.contents) return list.contents;
  constexpr int64_t kPlausibleRank = 32;
  if (!list.shape || list.shape->size() != 1) return std::nullopt;
  const Dim& length = list.shape->front();
  if (!length.is_number() || length.factor > kPlausibleRank) return std::nullopt;
  return q.symbols.fresh(length.factor);
}

Outputs same_shape_facts(Query q) { return one(q.input(0).shape); }

Outputs cast_facts(Query q) {
  const bool keeps_contents = q.node.get_int("to") == static_cast<int64_t>(DType::Int64);
  return keeps_contents ? Outputs{q.input(0)} : same_shape_facts(q);
}

Outputs broadcast_facts(Query q) {
  Dims shape;
  for (size_t i = 0; i < q.node.inputs.size(); ++i) {
    if (!q.input(i).shape) return {};
    shape = q.symbols.broadcast(std::move(shape), *q.input(i).shape);
  }
  return one(std::move(shape));
}

Outputs scaling_facts(Query q) {
  Outputs outputs = broadcast_facts(q);
  const auto& a = q.input(0).contents;
  const auto& b = q.input(1).contents;
  if (outputs.empty() || !a || !b || a->size() != 1 || b->size() != 1) return outputs;
  std::optional<Dim> result;
  if (q.node.is("Mul")) {
    result = product_of(std::array{a->front(), b->front()});
  } else if (b->front().is_number()) {
    result = exact_quotient(a->front(), b->front());
  }
  if (result) outputs[0].contents = Dims{*result};
  return outputs;
}

Outputs shape_of_facts(Query q) {
  const auto& shape = q.input(0).shape;
  if (!shape) return {};
  return list_of(
      clamped_part(*shape, q.node.get_int("start"), q.node.get_int("end", std::ssize(*shape))));
}

Outputs gather_facts(Query q) {
  const Facts& data = q.input(0);
  const auto& indices = q.input(1).shape;
  const auto axis =
      data.shape ? index_in(q.node.get_int("axis"), data.shape->size()) : std::nullopt;
  if (!axis || !indices) return {};
  Dims shape = *data.shape;
  shape.insert(shape.erase(shape.begin() + *axis), indices->begin(), indices->end());
  const auto positions = q.numbers(1);
  if (!data.contents || !positions) return one(std::move(shape));
  Dims contents;
  for (const int64_t position : *positions) {
    const auto index = index_in(position, data.contents->size());
    if (!index) return {};
    contents.push_back((*data.contents)[*index]);
  }
  return one(std::move(shape), std::move(contents));
}

Outputs gather_nd_facts(Query q) {
  const auto& data = q.input(0).shape;
  std::optional<Dims> shape = q.input(1).shape;
  if (!data || !shape || shape->empty() || !shape->back().is_number() ||
      q.node.get_int("batch_dims") != 0) {
    return {};
  }
  const Dims rest = clamped_part(*data, shape->back().factor, std::ssize(*data));
  shape->pop_back();
  shape->insert(shape->end(), rest.begin(), rest.end());
  return one(std::move(shape));
}

Outputs unsqueeze_facts(Query q) {
  const Facts& data = q.input(0);
  const auto axes = q.numbers(1);
  const auto added =
      data.shape && axes ? marked_axes(*axes, data.shape->size() + axes->size()) : std::nullopt;
  if (!added) return {};
  Dims shape;
  auto next = data.shape->begin();
  for (const bool is_added : *added) shape.push_back(is_added ? Dim{1} : *next++);
  return one(std::move(shape), data.contents);
}

// Squeeze, and reductions.
Outputs fewer_axes_facts(Query q) {
  const Facts& data = q.input(0);
  if (!data.shape) return {};
  const bool is_squeeze = q.node.is("Squeeze");
  if (is_squeeze && q.node.input(1) == kNone && data.shape == Dims{Dim{1}})
    return one(Dims{}, data.contents);
  const auto axes = q.numbers(1);
  const auto removed =
      axes && !axes->empty() ? marked_axes(*axes, data.shape->size()) : std::nullopt;
  if (!removed) return {};
  Dims shape;
  for (size_t axis = 0; axis < removed->size(); ++axis) {
    if (!(*removed)[axis])
      shape.push_back((*data.shape)[axis]);
    else if (q.node.get_int("keepdims") != 0)
      shape.push_back({1});
  }
  return one(std::move(shape), is_squeeze ? data.contents : std::nullopt);
}

Outputs slice_facts(Query q) {
  const Facts& data = q.input(0);
  if (!data.shape) return {};
  const auto starts = q.numbers(1);
  const auto ends = q.numbers(2);
  const auto is_absent_or = [&](size_t input, int64_t number) {
    return q.node.input(input) == kNone || q.numbers(input) == std::vector{number};
  };
  if (data.contents && data.shape->size() == 1 && starts && starts->size() == 1 && ends &&
      ends->size() == 1 && is_absent_or(3, 0) && is_absent_or(4, 1)) {
    return list_of(clamped_part(*data.contents, starts->front(), ends->front()));
  }
  const auto axes = q.numbers(3);
  const auto cut = axes ? marked_axes(*axes, data.shape->size()) : std::nullopt;
  Dims shape = *data.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!cut || (*cut)[axis]) shape[axis] = q.symbols.fresh();
  }
  return one(std::move(shape));
}

Outputs concat_facts(Query q) {
  std::optional<Dims> shape = q.input(0).shape;
  std::optional<Dims> contents = q.input(0).contents;
  const auto axis = shape ? index_in(q.node.get_int("axis"), shape->size()) : std::nullopt;
  if (!axis) return {};
  for (size_t i = 1; i < q.node.inputs.size(); ++i) {
    const Facts& part = q.input(i);
    if (!part.shape || part.shape->size() != shape->size()) return {};
    for (size_t at = 0; at < shape->size(); ++at) {
      Dim& dim = (*shape)[at];
      const Dim& other = (*part.shape)[at];
      if (at != *axis) {
        // They are equal. The later one is the model's own, where the first is a cache's.
        if (!dim.is_number()) dim = other;
      } else if (!dim.is_number() || !other.is_number() ||
                 __builtin_add_overflow(dim.factor, other.factor, &dim.factor)) {
        dim = q.symbols.fresh();
      }
    }
    if (contents && part.contents)
      contents->insert(contents->end(), part.contents->begin(), part.contents->end());
    else
      contents.reset();
  }
  return one(std::move(shape), std::move(contents));
}

Outputs split_facts(Query q) {
  const auto& shape = q.input(0).shape;
  const auto axis = shape ? index_in(q.node.get_int("axis"), shape->size()) : std::nullopt;
  if (!axis) return {};
  const auto sizes = q.numbers(1);
  Outputs outputs(q.node.outputs.size(), Facts{shape});
  const auto even = q.node.input(1) == kNone
                        ? exact_quotient((*shape)[*axis], {std::ssize(outputs)})
                        : std::nullopt;
  for (size_t i = 0; i < outputs.size(); ++i) {
    (*outputs[i].shape)[*axis] =
        sizes && i < sizes->size() ? Dim{(*sizes)[i]} : q.symbols.or_fresh(even);
  }
  return outputs;
}

// Without allowzero, a size that turns out to be 0 copies the input's dimension instead. Whether
// that is harmless: the copy is 0 too, or else the reshape fails.
bool survives_being_zero(const Dims& input, const Dims& target, size_t axis) {
  const Dim size{1, target[axis].symbols};
  if (axis < input.size() && exact_quotient(input[axis], size)) return true;
  const auto total = product_of(input);
  if (!total || !exact_quotient(*total, size)) return false;
  // The input is then empty, and the target is not, unless another of its dimensions is 0 as well.
  // Then the file's own shape is an accident, and the one that it spelled out is as good.
  return std::ranges::all_of(target, [](const Dim& dim) { return dim.factor > 0; });
}

Outputs reshape_facts(Query q) {
  const Facts& data = q.input(0);
  const std::optional<Dims> target = listed_sizes(q, 1);
  if (!target || !q.input(1).contents) return one(target);
  const bool zero_copies = q.node.get_int("allowzero") == 0;
  Dims shape = *target;
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& dim = shape[axis];
    if (dim.is(-1) && !inferred) {
      inferred = axis;
      dim = {1};
    } else if (dim.is(0) && zero_copies) {
      dim = data.shape && axis < data.shape->size() ? (*data.shape)[axis] : q.symbols.fresh();
    } else if (!dim.is_number() && zero_copies &&
               !(data.shape && survives_being_zero(*data.shape, *target, axis))) {
      dim = q.symbols.fresh();
    }
  }
  if (inferred) {
    const auto total = data.shape ? product_of(*data.shape) : std::nullopt;
    const auto rest = product_of(shape);
    shape[*inferred] =
        q.symbols.or_fresh(total && rest ? exact_quotient(*total, *rest) : std::nullopt);
  }
  return one(std::move(shape), data.contents);
}

Outputs flatten_facts(Query q) {
  const auto& shape = q.input(0).shape;
  if (!shape) return one(q.symbols.fresh(2));
  const int64_t axis = q.node.get_int("axis");
  return one(Dims{q.symbols.or_fresh(product_of(clamped_part(*shape, 0, axis))),
                  q.symbols.or_fresh(product_of(clamped_part(*shape, axis, std::ssize(*shape))))});
}

Outputs expand_facts(Query q) {
  const auto target = listed_sizes(q, 1);
  if (!target || !q.input(0).shape) return {};
  return one(q.symbols.broadcast(*q.input(0).shape, *target));
}

Outputs transpose_facts(Query q) {
  const auto& input = q.input(0).shape;
  if (!input) return {};
  if (q.node.find("perm") == nullptr) return one(Dims(input->rbegin(), input->rend()));
  const auto order = q.node.get_ints("perm");
  if (order.size() != input->size() || !marked_axes(order, order.size())) return {};
  Dims shape;
  for (const int64_t axis : order) shape.push_back((*input)[*index_in(axis, order.size())]);
  return one(std::move(shape));
}

Outputs matmul_facts(Query q) {
  const auto& a = q.input(0).shape;
  const auto& b = q.input(1).shape;
  if (!a || !b || a->size() < 2 || b->size() < 2) return {};
  Dims shape = q.symbols.broadcast(clamped_part(*a, 0, -2), clamped_part(*b, 0, -2));
  shape.insert(shape.end(), {(*a)[a->size() - 2], b->back()});
  return one(std::move(shape));
}

Outputs gemm_facts(Query q) {
  const auto size_of = [&](size_t input, size_t axis) {
    const auto& shape = q.input(input).shape;
    return shape && shape->size() == 2 ? (*shape)[axis] : q.symbols.fresh();
  };
  return one(Dims{size_of(0, q.node.get_int("transA")), size_of(1, 1 - q.node.get_int("transB"))});
}

// Convolutions and pools.
Outputs window_facts(Query q) {
  const auto& input = q.input(0).shape;
  if (!input || input->size() < 3) return {};
  Dims shape = q.symbols.fresh(input->size());
  shape[0] = (*input)[0];
  const auto& weights = q.input(1).shape;
  if (q.node.op.ends_with("Pool"))
    shape[1] = (*input)[1];
  else if (weights && !weights->empty())
    shape[1] = weights->front();
  return one(std::move(shape));
}

struct FactRule {
  std::string_view operators;
  Outputs (*derive)(Query);
};

constexpr auto kFactRules = std::to_array<FactRule>({
    {"Abs BatchNormalization CastLike Ceil Clip Cos CumSum DequantizeLinear Dropout Elu Erf Exp "
     "Floor Gelu GroupNormalization HardSigmoid HardSwish InstanceNormalization IsInf IsNaN "
     "LayerNormalization LeakyRelu Log LogSoftmax Mish Neg Not PRelu QuantizeLinear "
     "RMSNormalization Reciprocal Relu RotaryEmbedding Round ScatterElements ScatterND Sigmoid "
     "Sign "
     "Sin Softmax Softplus Sqrt Tanh Trilu",
     same_shape_facts},
    {"Add And Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Or Pow Sub Sum Where Xor",
     broadcast_facts},
    {"Div Mul", scaling_facts},
    {"ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Squeeze", fewer_axes_facts},
    {"AveragePool Conv ConvInteger GlobalAveragePool MaxPool", window_facts},
    {"MatMul MatMulInteger", matmul_facts},
    {"Cast", cast_facts},
    {"Concat", concat_facts},
    {"ConstantOfShape", [](Query q) { return one(listed_sizes(q, 0)); }},
    {"DynamicQuantizeLinear",
     [](Query q) { return Outputs{{q.input(0).shape}, {Dims{}}, {Dims{}}}; }},
    {"Expand", expand_facts},
    {"Flatten", flatten_facts},
    {"Gather", gather_facts},
    {"GatherElements", [](Query q) { return one(q.input(1).shape); }},
    {"GatherND", gather_nd_facts},
    {"Gemm", gemm_facts},
    {"Range", [](Query q) { return one(q.symbols.fresh(1)); }},
    {"Reshape", reshape_facts},
    {"Shape", shape_of_facts},
    {"Slice", slice_facts},
    {"Split", split_facts},
    {"Transpose", transpose_facts},
    {"Unsqueeze", unsqueeze_facts},
});

}  // namespace

std::vector<Facts> derive_facts(const FactQuery& query) {
  static const auto by_operator = [] {
    std::unordered_map<std::string_view, const FactRule*> rules;
    for (const FactRule& rule : kFactRules) {
      for (size_t start = 0; start < rule.operators.size();) {
        const size_t end = std::min(rule.operators.find(' ', start), rule.operators.size());
        rules[rule.operators.substr(start, end - start)] = &rule;
        start = end + 1;
      }
    }
    return rules;
  }();
  const auto rule = by_operator.find(query.node.op);
  return rule == by_operator.end() ? Outputs() : rule->second->derive(query);
}

}  // namespace tenon::rewrites
