#include "runtime/container_operators.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/values.hpp"
#include "runtime/slices.hpp"

namespace tenon {
namespace {

using Operands = std::span<const Tensor>;

bool is_given(Operands inputs, size_t index) {
  return index < inputs.size() && inputs[index].dtype() != DType::Undefined;
}

const Tensor& tensor_input(Operands inputs, size_t index) {
  if (is_container(inputs[index].dtype())) {
    raise(ErrorCode::InvalidModel, "input {} is {}; expected a tensor", index,
          dtype_name(inputs[index].dtype()));
  }
  return inputs[index];
}

std::vector<int64_t> integer_input(Operands inputs, size_t index) {
  const Tensor& input = inputs[index];
  const auto widened = [](auto list) { return std::vector<int64_t>(list.begin(), list.end()); };
  if (input.dtype() == DType::Int64) return widened(input.elements<int64_t>());
  if (input.dtype() == DType::Int32) return widened(input.elements<int32_t>());
  raise(ErrorCode::InvalidModel, "input {} is {}; expected int32 or int64", index,
        dtype_name(input.dtype()));
}

// A negative position counts from the end. `highest` is the length, or one less.
size_t position_input(Operands inputs, size_t index, int64_t length, int64_t highest) {
  int64_t position = highest;
  if (is_given(inputs, index)) {
    const std::vector<int64_t> numbers = integer_input(inputs, index);
    if (numbers.size() != 1) {
      raise(ErrorCode::InvalidModel, "its position has shape {}; expected one element",
            shape_text(inputs[index].shape()));
    }
    position = numbers[0];
  }
  if (position < -length || position > highest) {
    raise(ErrorCode::InvalidArgument, "position {} is outside a sequence of {}", position,
          counted(static_cast<size_t>(length), "item"));
  }
  return static_cast<size_t>(position < 0 ? position + length : position);
}

Tensor sequence_empty(const Node& node, Operands /*inputs*/) {
  return Tensor::sequence({}, static_cast<DType>(node.get_int("dtype"))).get();
}

Tensor sequence_construct(const Node& /*node*/, Operands inputs) {
  return Tensor::sequence({inputs.begin(), inputs.end()}).get();
}

Tensor sequence_length(const Node& /*node*/, Operands inputs) {
  const int64_t length = std::ssize(items_of_input(inputs, 0));
  return Tensor::copy(DType::Int64, {}, &length, sizeof(length)).get();
}

Tensor sequence_at(const Node& /*node*/, Operands inputs) {
  const Operands items = items_of_input(inputs, 0);
  return items[position_input(inputs, 1, std::ssize(items), std::ssize(items) - 1)];
}

Tensor sequence_insert(const Node& /*node*/, Operands inputs) {
  const int64_t length = std::ssize(items_of_input(inputs, 0));
  return Sequences::inserted(inputs[0], position_input(inputs, 2, length, length), inputs[1]);
}

Tensor sequence_erase(const Node& /*node*/, Operands inputs) {
  const int64_t length = std::ssize(items_of_input(inputs, 0));
  return Sequences::erased(inputs[0], position_input(inputs, 1, length, length - 1));
}

std::vector<int64_t> even_lengths(int64_t total, int64_t each) {
  if (each < 1) raise(ErrorCode::InvalidArgument, "its split is {}; expected 1 or more", each);
  const auto count = static_cast<size_t>((total / each) + (total % each == 0 ? 0 : 1));
  if (count > kMaxSequenceLength) {
    raise(ErrorCode::InvalidArgument, "it would make {} items, and the limit is {}", count,
          kMaxSequenceLength);
  }
  std::vector<int64_t> lengths(count, each);
  if (total % each != 0) lengths.back() = total % each;
  return lengths;
}

std::vector<int64_t> split_lengths(Operands inputs, int64_t total) {
  if (!is_given(inputs, 1)) return even_lengths(total, 1);
  std::vector<int64_t> lengths = integer_input(inputs, 1);
  if (inputs[1].shape().empty()) return even_lengths(total, lengths[0]);
  int64_t left = total;
  for (const int64_t length : lengths) left = length < 0 || length > left ? -1 : left - length;
  if (left != 0 || inputs[1].shape().size() != 1) {
    raise(ErrorCode::InvalidArgument, "its split must be a list of lengths that add up to {}",
          total);
  }
  return lengths;
}

Tensor split_to_sequence(const Node& node, Operands inputs) {
  const Tensor& whole = tensor_input(inputs, 0);
  const size_t axis = checked_axis(node.get_int("axis"), whole.shape().size());
  const std::vector<int64_t> lengths = split_lengths(inputs, whole.shape()[axis]);
  // ONNX ignores keepdims beside a split, but exporters write unbind with a split of 1.
  const bool takes_slices =
      !is_given(inputs, 1) || (inputs[1].shape().empty() && integer_input(inputs, 1)[0] == 1);
  const bool keeps_axis = !takes_slices || node.get_int("keepdims") != 0;
  std::vector<Tensor> items;
  items.reserve(lengths.size());
  size_t first = 0;
  for (const int64_t length : lengths) {
    items.push_back(part_along(whole, axis, first, static_cast<size_t>(length), keeps_axis));
    first += static_cast<size_t>(length);
  }
  return Tensor::sequence(std::move(items), whole.dtype()).get();
}

Tensor concat_from_sequence(const Node& node, Operands inputs) {
  const Operands items = items_of_input(inputs, 0);
  if (items.empty()) raise(ErrorCode::InvalidArgument, "its sequence is empty");
  if (items[0].dtype() == DType::Map) raise(ErrorCode::InvalidModel, "maps cannot be joined");
  return joined_along(items, node.get_int("axis"), node.get_int("new_axis") != 0);
}

Tensor make_optional_value(const Node& /*node*/, Operands inputs) {
  return is_given(inputs, 0) ? inputs[0] : Tensor::none();
}

Tensor optional_has_element(const Node& /*node*/, Operands inputs) {
  const bool has = is_given(inputs, 0) && inputs[0].dtype() != DType::EmptyOptional;
  return Tensor::copy(DType::Bool, {}, &has, sizeof(has)).get();
}

Tensor optional_get_element(const Node& /*node*/, Operands inputs) {
  if (inputs[0].dtype() == DType::EmptyOptional) {
    raise(ErrorCode::InvalidArgument, "its optional input holds nothing");
  }
  return inputs[0];
}

struct ContainerOperator {
  std::string_view name;
  Tensor (*run)(const Node&, Operands);
};

constexpr auto kContainerOperators = std::to_array<ContainerOperator>({
    {"CastMap", cast_map},
    {"ConcatFromSequence", concat_from_sequence},
    {"DictVectorizer", vectorize_map},
    {"Optional", make_optional_value},
    {"OptionalGetElement", optional_get_element},
    {"OptionalHasElement", optional_has_element},
    {"SequenceAt", sequence_at},
    {"SequenceConstruct", sequence_construct},
    {"SequenceEmpty", sequence_empty},
    {"SequenceErase", sequence_erase},
    {"SequenceInsert", sequence_insert},
    {"SequenceLength", sequence_length},
    {"SplitToSequence", split_to_sequence},
    {"ZipMap", zip_map},
});

}  // namespace

std::span<const Tensor> items_of_input(std::span<const Tensor> inputs, size_t index) {
  if (inputs[index].dtype() != DType::Sequence) {
    raise(ErrorCode::InvalidModel, "input {} is {}; expected a sequence", index,
          dtype_name(inputs[index].dtype()));
  }
  return inputs[index].items();
}

Tensor run_container_operator(const Node& node, std::span<const Tensor> inputs) {
  const auto* found = std::ranges::find(kContainerOperators, node.op, &ContainerOperator::name);
  if (found == kContainerOperators.end()) raise(ErrorCode::Unsupported, "the host cannot run it");
  return found->run(node, inputs);
}

}  // namespace tenon
