#include "steps/elementwise.hpp"

#include <algorithm>
#include <array>

#include "kernels/bytes.hpp"
#include "steps/copy.hpp"
#include "steps/loop_nest.hpp"

namespace tenon::onednn {
namespace {

using ChainNest = LoopNest<1 + Chain::kMostOperands>;

/// Makes the operand broadcast to the output, and contiguous or constant along its rows.
void align_with(Builder& builder, View& operand, const View& output, const Dims& order) {
  const View spread = operand.broadcast_to(output.dims);
  size_t inner = order.size();
  while (inner > 0 && output.dims[order[inner - 1]] == 1) --inner;
  if (inner == 0 || spread.strides[order[inner - 1]] <= 1) {
    operand = spread;
    return;
  }
  const Dims dims = operand.dims.padded_to(output.rank(), 1);
  const View copy = builder.allocate_like(operand.place, dims, order);
  emit_copy(builder, operand.broadcast_to(dims), copy);
  operand = copy.broadcast_to(output.dims);
}

struct ChainStep {
  /// Rows of a block, or one number for each row.
  struct Operand {
    const float* row(size_t index) const { return data + (index * stride); }

    const float* data;
    size_t stride;
    bool varies;
  };

  void operator()(const Run& run) const {
    nest.for_each_block(run.team, [&](const ChainNest::Offsets& at, size_t rows, size_t columns) {
      // For what is bytes: the result, the first operand, and each other one in turn.
      alignas(64) float blocks[3][ChainNest::kBlock];
      float* output = target.coding ? blocks[0] : run.at(target) + at[0];
      const auto operand = [&](size_t i, float* spare = nullptr) {
        const auto stride = static_cast<size_t>(nest.rows().strides[i + 1]);
        const bool varies = nest.columns().strides[i + 1] != 0;
        if (!places[i].coding) return Operand{run.at(places[i]) + at[i + 1], stride, varies};
        const Rows<const uint8_t> bytes = {run.at<uint8_t>(places[i]) + at[i + 1], stride};
        return decoded(run, places[i].coding, bytes, rows, varies ? columns : 0, spare);
      };
      Operand running = operand(0, blocks[2]);
      if (link_count == 0) running = spread(running, output, rows, columns);
      for (size_t i = 0; i < link_count; ++i) {
        const Chain::Link& link = links[i];
        const Operand other =
            link.other == Chain::kItself ? running : operand(link.other, blocks[1]);
        const Operand left = link.reversed ? other : running;
        const Operand right = link.reversed ? running : other;
        if (link.kind == Chain::Link::Kind::Apply) {
          run.kernels.activate(link.activation, spread(running, output, rows, columns).data, output,
                               rows * columns);
        } else if (link.kind == Chain::Link::Kind::Combine) {
          combine_block(run, link.operation, left, right, output, rows, columns);
        } else {
          const Operand condition = operand(link.condition);
          for (size_t r = 0; r < rows; ++r) {
            run.kernels.select(condition.row(r), condition.varies, left.row(r), left.varies,
                               right.row(r), right.varies, output + (r * columns), columns);
          }
        }
        running = {output, columns, true};
      }
      if (!target.coding) return;
      run.kernels.bytes->quantize(running.data, target.coding.scale, target.coding.zero, if_nan,
                                  run.at<uint8_t>(target) + at[0], rows * columns);
    });
  }

  /// `columns` is 0 for one number in each row.
  static Operand decoded(const Run& run, const Coding& coding, Rows<const uint8_t> bytes,
                         size_t rows, size_t columns, float* floats) {
    size_t width = std::max<size_t>(columns, 1);
    const Operand result = {floats, bytes.stride == 0 ? 0 : width, columns > 0};
    if (bytes.stride == width) width *= rows;
    if (bytes.stride == 0 || bytes.stride == result.stride) rows = 1;
    for (size_t r = 0; r < rows; ++r) {
      run.kernels.bytes->dequantize(bytes.row(r), coding.scale, coding.zero, floats + (r * width),
                                    width);
    }
    return result;
  }

  static bool is_dense(const Operand& operand, size_t rows, size_t columns) {
    return operand.varies && (rows == 1 || operand.stride == columns);
  }

  /// The operand as a whole block: itself, or a copy in `output`.
  static Operand spread(const Operand& input, float* output, size_t rows, size_t columns) {
    if (is_dense(input, rows, columns)) return input;
    for (size_t r = 0; r < rows; ++r) {
      if (input.varies) std::copy_n(input.row(r), columns, output + (r * columns));
      if (!input.varies) std::fill_n(output + (r * columns), columns, *input.row(r));
    }
    return {output, columns, true};
  }

  static bool is_one_row(const Operand& operand, size_t columns) {
    return operand.stride == (operand.varies ? columns : 0);
  }

  static void combine_block(const Run& run, Arithmetic operation, const Operand& left,
                            const Operand& right, float* output, size_t rows, size_t columns) {
    if (is_one_row(left, columns) && is_one_row(right, columns)) {
      columns *= rows;
      rows = 1;
    }
    for (size_t r = 0; r < rows; ++r) {
      run.kernels.combine(operation, left.row(r), left.varies, right.row(r), right.varies,
                          output + (r * columns), columns);
    }
  }

  ChainNest nest;
  Place target;
  std::array<Place, Chain::kMostOperands> places;
  const Chain::Link* links;
  size_t link_count;
  float if_nan;
};

}  // namespace

void Chain::make_room(size_t operands) {
  if (links_.room() > 0 && operands_.room() >= operands) return;
  operands_ = {finish()};
  links_ = {};
}

uint8_t Chain::add_operand(const View& view) {
  operands_.push_back(view);
  return static_cast<uint8_t>(operands_.size() - 1);
}

Chain& Chain::apply(const Activation& activation) {
  make_room(0);
  links_.push_back({Link::Kind::Apply, {}, false, kItself, 0, activation});
  return *this;
}

Chain& Chain::combine(Arithmetic operation, const View& other, bool reversed) {
  make_room(1);
  links_.push_back({Link::Kind::Combine, operation, reversed, add_operand(other)});
  return *this;
}

Chain& Chain::combine_with_itself(Arithmetic operation) {
  make_room(0);
  links_.push_back({Link::Kind::Combine, operation, false, kItself});
  return *this;
}

Chain& Chain::select(const View& condition, const View& other, bool reversed) {
  make_room(2);
  links_.push_back({Link::Kind::Select, {}, reversed, add_operand(other), add_operand(condition)});
  return *this;
}

View Chain::finish() { return links_.empty() ? operands_[0].broadcast_to(dims_) : emit({}, 0); }

View Chain::finish_as_bytes(const Coding& coding, float if_nan) { return emit(coding, if_nan); }

View Chain::emit(const Coding& coding, float if_nan) {
  // A full-size operand that is not row-major is in the layout that the region works in.
  const View* leader = std::find_if(operands_.begin(), operands_.end(), [&](const View& operand) {
    return operand.dims == dims_ && !operand.is_row_major() && !operand.is_broadcast();
  });
  const Dims order = leader == operands_.end() ? plain_order(dims_.size()) : leader->memory_order();
  const View output =
      builder_.allocate_like({0, coding ? DType::UInt8 : DType::Float32, 0, coding}, dims_, order);
  for (View& operand : operands_) align_with(builder_, operand, output, order);

  Link* links = builder_.table<Link>(links_.size());
  std::uninitialized_copy(links_.begin(), links_.end(), links);
  ChainStep step = {{builder_, output, order, operands_.begin(), operands_.size()},
                    output.place,
                    {},
                    links,
                    links_.size(),
                    if_nan};
  for (size_t i = 0; i < operands_.size(); ++i) builder_.use(step.places[i] = operands_[i].place);
  const bool applies_only = std::all_of(links_.begin(), links_.end(), [](const Link& link) {
    return link.kind == Link::Kind::Apply;
  });
  const char* kind = applies_only ? "activation" : "arithmetic";
  builder_.emit(links_.empty() ? "quantize" : kind, {output.place}, 0, step);
  return output;
}

}  // namespace tenon::onednn
