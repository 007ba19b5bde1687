// Chains of elementwise functions, done together on blocks that stay in the cache.
#pragma once

#include "engine/builder.hpp"

namespace tenon::onednn {

/// A running value, and what is done to it in turn. Operands broadcast, and are float32 or coded
/// bytes.
class Chain {
 public:
  static constexpr size_t kMostOperands = 5;
  /// In place of an operand's index: the running value itself.
  static constexpr size_t kItself = kMostOperands;

  struct Link {
    enum class Kind { Apply, Combine, Select };

    Kind kind = Kind::Apply;
    Arithmetic operation = Arithmetic::Add;
    /// Whether the running value is the second of the two.
    bool reversed = false;
    uint8_t other = 0;
    uint8_t condition = 0;
    Activation activation = {};
  };
  using Links = InlineList<Link, 8>;

  /// The result has these dimensions.
  Chain(Builder& builder, const View& first, const Dims& dims)
      : builder_(builder), dims_(dims), operands_{first} {}
  Chain(Builder& builder, const View& first) : Chain(builder, first, first.dims) {}

  Chain& apply(const Activation& activation);
  Chain& combine(Arithmetic operation, const View& other, bool reversed = false);
  Chain& combine_with_itself(Arithmetic operation);
  /// Keeps the running value where the condition is not 0, or, reversed, where it is.
  Chain& select(const View& condition, const View& other, bool reversed);

  /// Emits the step, and allocates its result in the layout of its operands.
  View finish();
  /// The same with the result quantised. A NaN becomes the byte `if_nan`.
  View finish_as_bytes(const Coding& coding, float if_nan);

 private:
  /// A chain that is full ends as a step, and goes on from its result.
  void make_room(size_t operands);
  uint8_t add_operand(const View& view);
  View emit(const Coding& coding, float if_nan);

  Builder& builder_;
  Dims dims_;
  InlineList<View, kMostOperands> operands_;
  Links links_;
};

}  // namespace tenon::onednn
