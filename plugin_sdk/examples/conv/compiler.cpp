// Turns a region into a list of layers, and plans the memory between them.
#include <cmath>
#include <map>
#include <tenon/kit/activation.hpp>
#include <tenon/kit/arena.hpp>
#include <tenon/kit/window.hpp>

#include "program.hpp"

namespace conv {
namespace {

using namespace tenon::plugin;
namespace kit = tenon::kit;

Layer layer_of(const Match& match) {
  const Value x = match.value("x");
  const Value y = match.output();
  const int64_t groups = match.node("conv").get_int("group");
  // The host has resolved auto_pad, and filled in every default.
  const auto window = kit::read_window(match.node("conv"));
  const auto axis = [&](int i) {
    return Axis{x.dim(2 + i),      y.dim(2 + i),        window.kernel[i],
                window.strides[i], window.dilations[i], window.before[i]};
  };
  kit::Activation clamp = {kit::Function::Clamp, -INFINITY, INFINITY};
  if (match.node("act")) clamp = *kit::activation_of(match.node("act"));
  return {{},      {},      x.dim(0),    groups,    x.dim(1) / groups, y.dim(1) / groups,
          axis(0), axis(1), clamp.alpha, clamp.beta};
}

}  // namespace

std::string compile_region(Graph graph, int64_t lanes) {
  // A region may have any number of inputs and outputs, and its matches need not form a chain.
  std::map<int32_t, Place> places;  // by the value's index
  int64_t count = 0;
  for (const Value input : graph.inputs()) places[input.index()] = {Place::Input, count++};
  count = 0;
  for (const Value output : graph.outputs()) places[output.index()] = {Place::Output, count++};

  // Every other value needs memory from the layer that writes it to the last that reads it.
  std::vector<kit::ArenaBuffer> buffers;
  std::map<int32_t, size_t> buffer_of;
  for (size_t step = 0; step < graph.matches().size(); ++step) {
    const Match match = graph.matches()[step];
    const auto read = buffer_of.find(match.value("x").index());
    if (read != buffer_of.end()) buffers[read->second].last_step = step;
    if (places.count(match.output().index()) > 0) continue;
    buffer_of[match.output().index()] = buffers.size();
    buffers.push_back({match.output().byte_size(), step, step});
  }
  const Header header = {lanes, static_cast<int64_t>(kit::plan_arena(buffers))};
  for (const auto& [value, buffer] : buffer_of) {
    places[value] = {Place::Arena, static_cast<int64_t>(buffers[buffer].offset)};
  }

  std::string blob(reinterpret_cast<const char*>(&header), sizeof(header));
  for (const Match match : graph.matches()) {
    Layer layer = layer_of(match);
    layer.from = places.at(match.value("x").index());
    layer.to = places.at(match.output().index());
    blob.append(reinterpret_cast<const char*>(&layer), sizeof(layer));
  }
  return blob;
}

}  // namespace conv
