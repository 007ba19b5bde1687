#include "partition/wide_borders.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "graph/shape_recorder.hpp"

namespace tenon {
namespace {

class Widener {
 public:
  Widener(Partition& partition, const PartitionSetup& setup, ShapeRecorder* recorder)
      : partition_(partition), graph_(partition.graph), setup_(setup), recorder_(recorder) {}

  void run() {
    const size_t given = graph_.nodes.size();
    for (Region& region : partition_.regions) {
      for (const ValueId id : std::vector(region.outputs)) {
        const Value& value = graph_.value(id);
        if (value.dtype == DType::Float16 && value.is_static() && keeps_wide(region))
          widen(region, id);
      }
    }
    if (graph_.nodes.size() > given) put_in_order(given);
  }

 private:
  /// A node, and the region that it is in.
  struct Site {
    Region* region;
    NodeId node;
  };

  bool keeps_wide(const Region& region) const {
    return region.backend != kHostRuns &&
           setup_.matchers[region.backend]->instance->traits().wide_float16;
  }

  void index() {
    makers_.assign(graph_.values.size(), kNone);
    readers_.resize(graph_.values.size());
    for (Region& region : partition_.regions) {
      for (const Match& match : region.matches) {
        for (const NodeId id : match.nodes) {
          for (const ValueId input : graph_.node(id).inputs) {
            if (input != kNone) readers_[input].push_back({&region, id});
          }
          for (const ValueId output : graph_.node(id).outputs) {
            if (output != kNone) makers_[output] = id;
          }
        }
      }
    }
  }

  void widen(Region& from, ValueId narrow) {
    if (makers_.empty()) index();
    const NodeId maker = makers_[narrow];
    if (graph_.node(maker).is("Cast")) return;  // it has rounded already
    std::vector<Site>& readers = readers_[narrow];
    std::erase_if(readers, [&](const Site& reader) { return reader.region == &from; });
    if (readers.empty() || std::ranges::count(graph_.outputs, narrow) > 0 ||
        !std::ranges::all_of(readers, [&](const Site& site) { return keeps_wide(*site.region); })) {
      return;
    }

    // Every backend is asked first, since any may decline.
    std::optional<Match> leaving = match_of_cast(from, narrow, DType::Float32);
    std::vector<std::pair<Site, Match>> arrivals;
    for (const Site& reader : readers) {
      if (!arrivals.empty() && arrivals.back().first.region == reader.region) continue;
      std::optional<Match> match = match_of_cast(*reader.region, narrow, DType::Float16);
      if (!leaving || !match) return;
      arrivals.emplace_back(reader, std::move(*match));
    }

    const ValueId wide = add_cast(*leaving, narrow, DType::Float32, maker, maker);
    from.matches.push_back(std::move(*leaving));
    std::ranges::replace(from.outputs, narrow, wide);
    for (auto& [first, match] : arrivals) {
      const ValueId arrived = add_cast(match, wide, DType::Float16, maker, first.node);
      for (Match& reading : first.region->matches) {
        for (const NodeId id : reading.nodes)
          std::ranges::replace(graph_.node(id).inputs, narrow, arrived);
        for (Capture& capture : reading.captures)
          capture.value = capture.value == narrow ? arrived : capture.value;
      }
      first.region->matches.insert(first.region->matches.begin(), std::move(match));
    }
  }

  static Node cast_node(ValueId input, ValueId output, DType to) {
    Node node = {.op = "Cast", .inputs = {input}, .outputs = {output}};
    node.set(int_attribute("to", static_cast<int64_t>(to)));
    if (to == DType::Float16) node.set(int_attribute("unrounded", 1));
    return node;
  }

  // In a graph of the cast alone, whose input is value 0.
  std::optional<Match> match_of_cast(const Region& region, ValueId like, DType to) const {
    Graph alone;
    const DType from = to == DType::Float32 ? DType::Float16 : DType::Float32;
    alone.inputs = {alone.add_value({.dtype = from, .shape = graph_.value(like).shape})};
    alone.outputs = {alone.add_value({.dtype = to, .shape = graph_.value(like).shape})};
    alone.nodes = {cast_node(alone.inputs[0], alone.outputs[0], to)};
    return match_only_node(alone, *setup_.matchers[region.backend]);
  }

  // It will stand after `maker`, and counts as a part of `owner`.
  ValueId add_cast(Match& match, ValueId input, DType to, NodeId maker, NodeId owner) {
    const Value& source = graph_.value(input);
    const ValueId output =
        graph_.add_value({.name = formatted("{}/{}", source.name, dtype_name(to)),
                          .dtype = to,
                          .shape = source.shape});
    if (recorder_ != nullptr) recorder_->share_shape(input, output);
    match.nodes = {static_cast<NodeId>(graph_.nodes.size())};
    for (Capture& capture : match.captures) {
      if (capture.node != kNone) capture.node = match.nodes[0];
      if (capture.value != kNone) capture.value = capture.value == 0 ? input : output;
    }
    graph_.nodes.push_back(cast_node(input, output, to));
    graph_.nodes.back().name = graph_.value(output).name;
    partition_.given_node.push_back(partition_.given_node[owner]);
    follows_.push_back(maker);
    return output;
  }

  void put_in_order(size_t given) {
    std::vector<NodeId> order(graph_.nodes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](NodeId id) {
      return static_cast<size_t>(id) < given ? id : follows_[id - given];
    });
    std::vector<NodeId> position(order.size());
    std::vector<Node> nodes;
    std::vector<NodeId> given_node;
    for (const NodeId id : order) {
      position[id] = static_cast<NodeId>(nodes.size());
      nodes.push_back(std::move(graph_.node(id)));
      given_node.push_back(partition_.given_node[id]);
    }
    graph_.nodes = std::move(nodes);
    partition_.given_node = std::move(given_node);
    for (Region& region : partition_.regions) {
      for (Match& match : region.matches) match.renumber(position);
    }
  }

  Partition& partition_;
  Graph& graph_;
  const PartitionSetup& setup_;
  ShapeRecorder* recorder_;
  /// By value, and only once a value could be widened.
  std::vector<NodeId> makers_;
  std::vector<std::vector<Site>> readers_;
  /// For each added node, the given one that it follows.
  std::vector<NodeId> follows_;
};

}  // namespace

void widen_borders(Partition& partition, const PartitionSetup& setup, ShapeRecorder* recorder) {
  Widener(partition, setup, recorder).run();
}

}  // namespace tenon
