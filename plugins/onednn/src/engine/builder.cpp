#include "engine/builder.hpp"

#include <algorithm>
#include <numeric>

#include "steps/elementwise.hpp"

namespace tenon::onednn {

Builder::Builder(const plugin::BackendInitContext& context, const Kernels& kernels)
    : context_(context),
      graph_(context.graph()),
      kernels_(kernels),
      team_(team_for(context.threads(), context.options())),
      bfloat16_(context.get_runtime_spec_string("fpmath").value_or("strict") == "bf16"),
      winograd_(context.get_runtime_spec_bool("winograd").value_or(true)),
      first_reader_(graph_.values().size() + 1),
      output_index_(graph_.values().size(), -1),
      views_(graph_.values().size()),
      absorbed_(graph_.nodes().size()) {
  const auto nodes = graph_.nodes();
  for (const Node node : nodes) {
    for (const Value input : node.inputs()) {
      if (input) ++first_reader_[input.index()];
    }
  }
  std::partial_sum(first_reader_.begin(), first_reader_.end(), first_reader_.begin());
  readers_.resize(first_reader_.back());
  for (size_t i = nodes.size(); i-- > 0;) {
    for (const Value input : nodes[i].inputs()) {
      if (input) readers_[--first_reader_[input.index()]] = static_cast<int32_t>(i);
    }
  }

  for (size_t i = 0; i < graph_.inputs().size(); ++i) {
    const Value input = graph_.inputs()[i];
    views_[input.index()] = View::row_major(add_buffer({Buffer::Home::Input, i}), dims_of(input));
  }
  for (size_t i = 0; i < graph_.outputs().size(); ++i) {
    output_index_[graph_.outputs()[i].index()] = static_cast<int>(i);
  }
}

plugin::Span<int32_t> Builder::readers(Value value) const {
  const size_t first = first_reader_[value.index()];
  return {readers_.data() + first, first_reader_[value.index() + 1] - first};
}

Node Builder::only_reader(Value value) const {
  const plugin::Span<int32_t> all = readers(value);
  return all.size() == 1 && !is_output(value) ? node(all[0]) : Node();
}

bool Builder::begin(Node node) {
  if (is_absorbed(node)) return false;
  absorb(node);
  current_node_ = node.name();
  return true;
}

bool Builder::is_ready(Value value) const {
  return value.is_constant() || views_[value.index()].place.buffer >= 0;
}

const View& Builder::view(Value value) {
  View& known = views_[value.index()];
  if (known.place.buffer >= 0) return known;
  if (!value.is_constant()) {
    throw plugin::Failure(plugin::fail(std::string(value.name()) + " is read before it is made"));
  }
  known = constant(value.data(), dims_of(value));
  return known;
}

void Builder::define(Value value, View view) {
  if (is_output(value)) {
    const auto index = static_cast<size_t>(output_index_[value.index()]);
    Buffer& buffer = buffers_[view.place.buffer];
    if (buffer.home == Buffer::Home::Arena && view.is_row_major() && view.size() == buffer.size) {
      buffer.home = Buffer::Home::Output;
      buffer.index = index;
    } else {
      emit_copy(*this, view, View::row_major(add_buffer({Buffer::Home::Output, index}), view.dims));
    }
  }
  views_[value.index()] = std::move(view);
}

Place Builder::add_buffer(const Buffer& buffer) {
  buffers_.push_back(buffer);
  return {static_cast<int>(buffers_.size()) - 1, 0};
}

View Builder::allocate(Dims dims) {
  const Place place = add_buffer({Buffer::Home::Arena, 0, element_count(dims)});
  return View::row_major(place, std::move(dims));
}

View Builder::allocate(const Dims& dims, const Dims& order) {
  return allocate(permute(dims, order)).permuted(inverse_order(order));
}

View Builder::scalar(float value) {
  View result = allocate({});
  emit("scalar", {result.place}, 0,
       [place = result.place, value](const Run& run) { *run.at(place) = value; });
  return result;
}

View Builder::constant(const void* data, Dims dims) {
  return View::row_major(add_buffer({Buffer::Home::Constant, 0, 0, data}), std::move(dims));
}

View Builder::row_major(const View& view) {
  if (view.is_row_major()) return View::row_major(view.place, view.dims);
  View copy = allocate(view.dims);
  emit_copy(*this, view, copy);
  return copy;
}

View Builder::reshaped(const View& view, const Dims& dims) {
  if (std::optional<View> same = view.reshaped(dims)) return std::move(*same);
  return View::row_major(row_major(view).place, dims);
}

Matrix Builder::matrix(const View& view, size_t columns) {
  if (const std::optional<Matrix> same = view.as_matrix(columns)) return *same;
  return {row_major(view).place, view.size() / columns, columns, columns};
}

View Builder::channels_last(Value value) {
  const Dims order = order_with_last(value.rank(), 1);
  View pixels = row_major(view(value).permuted(order));
  // Later readers share the copy, if one was made.
  views_[value.index()] = pixels.permuted(inverse_order(order));
  return pixels;
}

void Builder::emit(const char* kind, std::initializer_list<Place> places, size_t workspace,
                   std::function<void(const Run&)> run) {
  for (const Place place : places) {
    if (place.buffer < 0) continue;
    Buffer& buffer = buffers_[place.buffer];
    buffer.first_step = std::min(buffer.first_step, steps_.size());
    buffer.last_step = steps_.size();
  }
  workspace_ = std::max(workspace_, workspace);
  steps_.push_back({kind, current_node_, std::move(run)});
}

const float* Builder::stored(const std::string& layout, const std::vector<Value>& sources,
                             size_t floats, const std::function<void(float*)>& fill) const {
  const auto fill_bytes = [&](void* bytes) { fill(static_cast<float*>(bytes)); };
  return static_cast<const float*>(
      context_.constants().get(layout, sources, floats * sizeof(float), fill_bytes).get());
}

std::unique_ptr<plugin::Delegate> Builder::finish() {
  return std::make_unique<Program>(kernels_, std::move(steps_), std::move(buffers_), workspace_,
                                   other_bytes_);
}

}  // namespace tenon::onednn
