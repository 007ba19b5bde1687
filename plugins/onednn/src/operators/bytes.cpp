#include "operators/bytes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "engine/weights.hpp"
#include "steps/byte_elements.hpp"
#include "steps/elementwise.hpp"

namespace tenon::onednn {
namespace {

constexpr size_t kByteCount = 256;
using AllBytes = std::array<uint8_t, kByteCount>;

AllBytes all_bytes() {
  AllBytes bytes;
  std::iota(bytes.begin(), bytes.end(), 0);
  return bytes;
}

const uint8_t* kept_unless_plain(Builder& builder, const AllBytes& table) {
  if (table == all_bytes()) return nullptr;
  return std::copy(table.begin(), table.end(), builder.table<uint8_t>(kByteCount)) - kByteCount;
}

bool gains_from_bytes(const Builder& builder, Node reader, Value value) {
  const std::string_view op = reader.op();
  if (op == "Conv" || op == "MatMul" || op == "Gemm") {
    return reader.input(0) == value && builder.region().dequantizer(reader.input(1));
  }
  constexpr std::string_view kMovers[] = {"MaxPool", "Concat",  "Resize",    "Reshape",
                                          "Split",   "Flatten", "Transpose", "Slice"};
  return std::count(std::begin(kMovers), std::end(kMovers), op) > 0;
}

/// Runs elementwise nodes on each of the 256 bytes, with the kernels that a run would use.
class TableMaker {
 public:
  TableMaker(const Builder& builder, Value integers) : builder_(builder) {
    known_[0].value = integers;
    known_[0].bytes = all_bytes();
  }

  /// Does the first node that reads a known value and is not done. False if it cannot.
  bool advance() {
    const Node node = next_reader();
    if (!node || nodes_.room() == 0 || !node.output() ||
        node.output().shape() != last().value.shape() || builder_.is_output(last().value)) {
      return false;
    }
    Known& result = known_[nodes_.size() + 1];
    if (!evaluate(node, result)) return false;
    result.value = node.output();
    nodes_.push_back(node);
    return true;
  }

  /// Whether the last node gives bytes, and nothing else reads the values before it.
  bool is_whole() const { return is_byte(last().value.dtype()) && !next_reader(nodes_.size()); }

  struct Known {
    Value value;
    /// The one that suits its type is set.
    AllBytes bytes;
    std::array<float, kByteCount> floats;
  };
  const Known& last() const { return known_[nodes_.size()]; }
  const auto& nodes() const { return nodes_; }

 private:
  static constexpr size_t kMostNodes = 12;

  /// Of the first `count` known values.
  Node next_reader(size_t count = SIZE_MAX) const {
    int32_t first = -1;
    for (size_t i = 0; i < std::min(count, nodes_.size() + 1); ++i) {
      for (const int32_t reader : builder_.region().readers(known_[i].value)) {
        const bool is_done = !nodes_.empty() && reader <= nodes_.back().index();
        if (!is_done && (first < 0 || reader < first)) first = reader;
      }
    }
    return builder_.node(first);
  }

  const Known* find(Value value) const {
    for (size_t i = 0; i <= nodes_.size(); ++i) {
      if (known_[i].value == value) return &known_[i];
    }
    return nullptr;
  }

  bool evaluate(Node node, Known& result) const {
    const Kernels& kernels = builder_.kernels();
    const Known* first = find(node.input(0));
    if (const Coding coding = coding_of(node); coding && first != nullptr) {
      if (node.op() == "DequantizeLinear") {
        kernels.bytes->dequantize(first->bytes.data(), coding.scale, coding.zero,
                                  result.floats.data(), kByteCount);
      } else {
        kernels.bytes->quantize(first->floats.data(), coding.scale, coding.zero,
                                integer_coding(node.output().dtype()).zero, result.bytes.data(),
                                kByteCount);
      }
      return true;
    }
    if (const auto& activation = builder_.region().activation(node); activation && first) {
      kernels.activate(*activation, first->floats.data(), result.floats.data(), kByteCount);
      return true;
    }
    return combine(node, result);
  }

  bool combine(Node node, Known& result) const {
    // In the order of Arithmetic.
    constexpr std::string_view kOps[] = {"Add", "Sub", "Mul", "Div"};
    const auto index =
        static_cast<size_t>(std::find(std::begin(kOps), std::end(kOps), node.op()) - kOps);
    if (index == std::size(kOps)) return false;
    const Known* known[2] = {find(node.input(0)), find(node.input(1))};
    float numbers[2] = {};
    const float* operands[2] = {};
    for (size_t i = 0; i < 2; ++i) {
      const Value input = node.input(i);
      if (known[i] == nullptr) {
        if (!builder_.is_weights(input) || input.size() != 1) return false;
        numbers[i] = *FloatWeights(builder_.region(), input).data();
      }
      operands[i] = known[i] == nullptr ? &numbers[i] : known[i]->floats.data();
    }
    builder_.kernels().combine(static_cast<Arithmetic>(index), operands[0], known[0] != nullptr,
                               operands[1], known[1] != nullptr, result.floats.data(), kByteCount);
    return true;
  }

  const Builder& builder_;
  InlineList<Node, kMostNodes> nodes_;
  /// The first value, and then each node's.
  std::array<Known, kMostNodes + 1> known_;
};

}  // namespace

Coding coding_of(Value scale, Value zero_point, DType dtype) {
  if (!is_byte(dtype) || !is_fixed(scale) || scale.size() != 1) return {};
  if (zero_point && (!is_fixed(zero_point) || zero_point.size() != 1)) return {};
  const float step = element_as_float(scale, 0);
  if (step <= 0 || !std::isnormal(step) || !std::isnormal(1 / step)) return {};
  return {step, integer_coding(dtype).zero + (zero_point ? element_as_float(zero_point, 0) : 0)};
}

Coding coding_of(Node node) {
  if (!node) return {};
  const bool quantizes = node.op() == "QuantizeLinear";
  if (!quantizes && node.op() != "DequantizeLinear") return {};
  return coding_of(node.input(1), node.input(2),
                   (quantizes ? node.output() : node.input(0)).dtype());
}

View as_bytes(Builder& builder, Value integers) {
  const View held = builder.held(integers);
  const Coding coding = integer_coding(integers.dtype());
  if (held.place.dtype == DType::UInt8) return held;
  if (held.place.dtype != DType::Int8) {
    return with_coding(Chain(builder, held).finish_as_bytes({1, coding.zero}, 0), coding);
  }
  AllBytes flipped = all_bytes();
  std::rotate(flipped.begin(), flipped.begin() + 128, flipped.end());
  const View bytes = builder.allocate(held.dims, held.memory_order(), DType::UInt8);
  emit_look_up(builder, kept_unless_plain(builder, flipped), held, bytes);
  return with_coding(bytes, coding);
}

Place zero_as_byte(Builder& builder, Value zero_point, DType dtype) {
  if (zero_point && !is_fixed(zero_point)) return as_bytes(builder, zero_point).place;
  const float given = zero_point ? element_as_float(zero_point, 0) : 0;
  return builder.byte(integer_coding(dtype).zero + given);
}

View coded_view(Builder& builder, Value value) {
  if (builder.is_weights(value)) return {};
  if (builder.is_ready(value)) {
    const View& held = builder.held(value);
    return held.place.coding ? held : View();
  }
  const Node source = builder.node(builder.region().producer(value));
  const Coding coding = coding_of(source);
  if (!coding || !builder.is_ready(source.input(0))) return {};
  const View& held = builder.held(source.input(0));
  return held.place.dtype == DType::UInt8 ? with_coding(held, coding) : View();
}

bool gives_bytes(const Builder& builder, Node node) {
  if (!coding_of(node) || node.op() != "QuantizeLinear") return false;
  const Node next = builder.only_reader(node.output());
  if (!next || next.op() != "DequantizeLinear") return true;
  if (!builder.settings().integers) return false;
  const plugin::Span<int32_t> readers = builder.region().readers(next.output());
  return std::any_of(readers.begin(), readers.end(), [&](int32_t reader) {
    return gains_from_bytes(builder, builder.node(reader), next.output());
  });
}

ByteTable take_table(Builder& builder, Value integers) {
  TableMaker maker(builder, integers);
  TableMaker::Known const* best = nullptr;
  size_t count = 0;
  while (maker.advance()) {
    if (!maker.is_whole()) continue;
    best = &maker.last();
    count = maker.nodes().size();
  }
  if (best == nullptr) return {integers, nullptr};
  for (size_t i = 0; i < count; ++i) builder.absorb(maker.nodes()[i]);
  return {best->value, kept_unless_plain(builder, best->bytes)};
}

const uint8_t* recoding_table(Builder& builder, const Coding& from, const Coding& to) {
  if (from == to) return nullptr;
  AllBytes bytes = all_bytes();
  std::array<float, kByteCount> real;
  builder.kernels().bytes->dequantize(bytes.data(), from.scale, from.zero, real.data(), kByteCount);
  builder.kernels().bytes->quantize(real.data(), to.scale, to.zero, 0, bytes.data(), kByteCount);
  return kept_unless_plain(builder, bytes);
}

}  // namespace tenon::onednn
