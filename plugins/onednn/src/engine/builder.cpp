#include "engine/builder.hpp"

#include <string>
#include <tenon/kit/arena.hpp>
#include <utility>

#include "engine/weights.hpp"
#include "kernels/bytes.hpp"
#include "steps/copy.hpp"

namespace tenon::onednn {
namespace {

constexpr size_t kCacheLine = 64;

}  // namespace

Builder::Builder(const Region& region, plugin::Graph graph, plugin::ConstantStore store,
                 const Team& team)
    : region_(region),
      graph_(graph),
      store_(store),
      team_(team),
      journal_(std::make_shared<Journal>()),
      views_(graph.values().size()) {
  program_.memory = std::make_unique<std::pmr::monotonic_buffer_resource>();
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const Value input = graph.inputs()[i];
    hold(input,
         View::row_major(add_buffer({Buffer::Home::Input, i}, input.dtype()), dims_of(input)));
  }
}

size_t Builder::threads_for(size_t work) const {
  constexpr size_t kLeastTaskWork = size_t{1} << 17U;
  return std::clamp<size_t>(work / kLeastTaskWork, 1, settings().threads);
}

Node Builder::only_reader(Value value) const {
  const plugin::Span<int32_t> all = region_.readers(value);
  return all.size() == 1 && !is_output(value) ? node(all[0]) : Node();
}

std::shared_ptr<const Journal> Builder::lower_all(const Lower& lower) {
  const size_t nodes = graph_.nodes().size();
  std::vector<Journal::Group>& groups = journal_->groups;
  const auto begin_group = [&](int32_t index) {
    group_ = static_cast<int32_t>(groups.size());
    groups.push_back({index, static_cast<uint32_t>(next_step_),
                      static_cast<uint32_t>(program_.buffers.size()),
                      static_cast<uint32_t>(journal_->holds.size())});
  };
  journal_->group_of.assign(nodes, -1);
  program_.steps.reserve(nodes);
  program_.buffers.reserve(graph_.values().size());
  for (const Node next : graph_.nodes()) {
    if (is_absorbed(next)) continue;
    begin_group(current_node_ = next.index());
    absorb(next);
    lower(*this, next);
    groups.back().node_count = std::exchange(absorbed_count_, 0);
  }
  begin_group(-1);
  journal_->record_shapes(graph_);
  journal_->program = finish();
  journal_->program.kept_bytes += journal_->holds.size() * (sizeof(View) + sizeof(Journal::Hold));
  return journal_;
}

const float* Builder::floats(Value weights) {
  if (!weights) return nullptr;
  if (weights.is_constant() && weights.dtype() == DType::Float32) {
    return region_.graph().values()[weights.index()].data<float>();
  }
  return stored<float>({"float32"}, {weights}, weights.size(), [&](float* all) {
    std::copy_n(FloatWeights(region_, weights).data(), weights.size(), all);
  });
}

bool Builder::is_ready(Value value) const {
  return views_[value.index()] != nullptr || value.is_constant() || is_weights(value);
}

const View& Builder::hold(Value value, const View& view) {
  const View* kept = new (journal_->memory.allocate(sizeof(View), alignof(View))) View(view);
  journal_->holds.push_back({value.index(), kept});
  return *(views_[value.index()] = kept);
}

const View& Builder::held(Value value) {
  if (const View* known = views_[value.index()]) return *known;
  if (is_fixed(value)) {
    const void* data = region_.graph().values()[value.index()].data();
    return hold(value, constant(data, dims_of(value), value.dtype()));
  }
  if (is_weights(value)) return hold(value, constant(floats(value), dims_of(value)));
  if (!value.is_constant()) {
    throw plugin::Failure(plugin::fail(std::string(value.name()) + " is read before it is made"));
  }
  const Place place =
      add_buffer({Buffer::Home::Graph, static_cast<size_t>(value.index())}, value.dtype());
  return hold(value, View::row_major(place, dims_of(value)));
}

View Builder::view(Value value) {
  const View& known = held(value);
  if (known.place.dtype == DType::Float32) return known;
  if (is_fixed(value)) return constant(floats(value), known.dims);
  const View converted = emit_conversion(*this, known, DType::Float32);
  // Later readers share it, unless they may want the integers themselves.
  return kit::is_floating(known.place.dtype) ? hold(value, converted) : converted;
}

View Builder::exact(Value value) { return emit_conversion(*this, held(value), value.dtype()); }

void Builder::define(Value value, const View& view) {
  hold(value, view);
  if (!is_output(value)) return;
  const auto index = static_cast<size_t>(region_.output_index(value));
  const DType dtype = value.dtype();
  const View result =
      view.place.dtype == dtype ? view : emit_conversion(*this, row_major(view), dtype);
  Buffer& buffer = program_.buffers[result.place.buffer];
  if (buffer.home == Buffer::Home::Arena && !buffer.has_slack && result.is_row_major() &&
      byte_count(dtype, element_count(result.dims)) == buffer.bytes) {
    buffer.home = Buffer::Home::Output;
    buffer.index = index;
    journal_->alterations.emplace_back(group_, result.place.buffer);
    return;
  }
  emit_copy(*this, result,
            View::row_major(add_buffer({Buffer::Home::Output, index}, dtype), result.dims));
}

void Builder::add_step(const Step& step) {
  if (next_step_ == program_.steps.size()) program_.steps.emplace_back();
  program_.steps[next_step_++] = step;
}

Place Builder::add_buffer(const Buffer& buffer, DType dtype) {
  if (next_buffer_ < end_buffer_) {
    // Steps that are not lowered again may use it, so its lifetime can only grow.
    Buffer& slot = program_.buffers[next_buffer_];
    const Buffer before = std::exchange(slot, buffer);
    slot.first_step = before.first_step;
    slot.last_step = before.last_step;
    return {static_cast<int>(next_buffer_++), dtype};
  }
  program_.buffers.push_back(buffer);
  return {static_cast<int>(program_.buffers.size()) - 1, dtype};
}

View Builder::allocate(const Dims& dims, DType dtype) {
  const size_t bytes = byte_count(dtype, element_count(dims));
  return View::row_major(add_buffer({Buffer::Home::Arena, 0, bytes}, dtype), dims);
}

View Builder::allocate(const Dims& dims, const Dims& order, DType dtype) {
  View result = allocate(dims, dtype);
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0; stride *= dims[order[i]])
    result.strides[order[i]] = stride;
  return result;
}

View Builder::allocate_like(Place place, const Dims& dims, const Dims& order) {
  View result = allocate(dims, order, place.dtype);
  result.place.coding = place.coding;
  return result;
}

Place Builder::byte(float value) {
  return constant(new (table<uint8_t>(1)) uint8_t(static_cast<uint8_t>(value)), {}, DType::UInt8)
      .place;
}

View Builder::scalar(float value) { return constant(new (table<float>(1)) float(value), {}); }

View Builder::constant(const void* data, const Dims& dims, DType dtype) {
  return View::row_major(add_buffer({Buffer::Home::Constant, 0, 0, data}, dtype), dims);
}

View Builder::row_major(const View& view) {
  if (view.is_row_major()) return View::row_major(view.place, view.dims);
  View copy = allocate(view.dims, view.place.dtype);
  copy.place.coding = view.place.coding;
  emit_copy(*this, view, copy);
  return copy;
}

View Builder::reshaped(const View& view, const Dims& dims) {
  if (!view.is_row_major()) {
    if (const std::optional<View> same = view.reshaped(dims)) return *same;
  }
  return View::row_major(row_major(view).place, dims);
}

Matrix Builder::matrix(const View& view, size_t columns) {
  if (const std::optional<Matrix> same = as_matrix(view, columns)) return *same;
  return {row_major(view).place, element_count(view.dims) / columns, columns, columns};
}

View Builder::channels_last(Value value) {
  const Dims order = order_with_last(value.rank(), 1);
  View pixels = row_major(view(value).permuted(order));
  // Later readers share the copy, if one was made.
  if (held(value).place.dtype == DType::Float32) hold(value, pixels.permuted(inverse_order(order)));
  return pixels;
}

bool Builder::give_slack(Place place) {
  Buffer& buffer = program_.buffers[place.buffer];
  journal_->alterations.emplace_back(group_, place.buffer);
  return buffer.has_slack = buffer.home == Buffer::Home::Arena;
}

View Builder::with_slack(const View& view) {
  const View dense = row_major(view);
  if (give_slack(dense.place)) return dense;
  const View copy = allocate_like(view.place, view.dims, plain_order(view.rank()));
  emit_copy(*this, view, copy);
  give_slack(copy.place);
  return copy;
}

void Builder::use(Place place) {
  if (!place) return;
  Buffer& buffer = program_.buffers[place.buffer];
  buffer.first_step = std::min(buffer.first_step, next_step_);
  buffer.last_step = std::max(buffer.last_step, next_step_);
}

void Builder::own(std::shared_ptr<const void> object, size_t bytes) {
  program_.owned.push_back(std::move(object));
  program_.kept_bytes += bytes;
}

const void* Builder::ask_store(const Layout& layout, const Sources& sources, size_t bytes,
                               const std::function<void(void*)>& fill) const {
  std::string name = layout.name;
  for (const int64_t number : layout.numbers) name += " " + std::to_string(number);
  std::vector<Value> constants;
  for (const Value source : sources) describe_weights(region_, source, constants, name);
  const void* entry = store_.get(name, constants, bytes, fill).get();
  region_.remember_stored(layout, sources, entry);
  return entry;
}

Program Builder::finish() {
  const auto needs_room = [](const Buffer& buffer) {
    return buffer.home == Buffer::Home::Arena && buffer.first_step != SIZE_MAX;
  };
  std::vector<kit::ArenaBuffer> planned;
  planned.reserve(program_.buffers.size());
  for (const Buffer& buffer : program_.buffers) {
    if (!needs_room(buffer)) continue;
    planned.push_back(
        {buffer.bytes + (buffer.has_slack ? kByteSlack : 0), buffer.first_step, buffer.last_step});
  }
  program_.arena = kit::plan_arena(planned, kCacheLine);
  auto next = planned.begin();
  for (Buffer& buffer : program_.buffers) {
    if (needs_room(buffer)) buffer.index = (next++)->offset;
    const bool crosses = buffer.home == Buffer::Home::Input || buffer.home == Buffer::Home::Output;
    if (!crosses || buffer.first_step == SIZE_MAX) continue;
    Step& step = program_.steps[buffer.first_step];
    const std::string_view kind = step.kind;
    step.at_border = kind == "copy" || kind == "transpose" || kind == "convert";
  }
  program_.workspace = round_up(workspace_, kCacheLine);
  program_.kept_bytes +=
      (program_.steps.capacity() * sizeof(Step)) + (program_.buffers.capacity() * sizeof(Buffer));
  return std::move(program_);
}

}  // namespace tenon::onednn
