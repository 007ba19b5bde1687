#include "tools/check/sketch.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "graph/operators.hpp"
#include "tools/reference.hpp"

namespace tenon::check {
namespace {

constexpr size_t kMaxDrawnElements = 100000;

const ops::Operator* table_entry(const OperatorName& name) {
  if (name.domain.empty() && name.version > kOpset) return nullptr;
  return ops::find_operator({.op = name.op, .domain = name.domain});
}

// For an operator that is not of ONNX's own domain.
int64_t opset_of_recipe(const OperatorName& name) {
  if (name.version > 0 || name.domain != "ai.onnx.ml") return 1;
  return name.op == "TreeEnsemble" ? 5 : name.op == "LabelEncoder" ? 4 : 1;
}

Recipe recipe_for(const ops::Operator& op) {
  static const std::vector<RecipeRow> rows = [] {
    std::vector<RecipeRow> all;
    for (const auto family : {arithmetic_recipes, classical_recipes, layout_recipes,
                              microsoft_recipes, network_recipes, sequence_recipes}) {
      std::ranges::copy(family(), std::back_inserter(all));
    }
    return all;
  }();
  const std::string word = formatted(" {}{}{} ", op.domain, op.domain.empty() ? "" : "::", op.name);
  for (const RecipeRow& row : rows) {
    if (formatted(" {} ", row.names).find(word) != std::string::npos) return row.recipe;
  }
  return nullptr;
}

bool needs_strings(const ops::Operator& op) {
  return op.name == "CategoryMapper" || (!op.inputs.empty() && op.inputs[0].type_names == "string");
}

bool has_no_reference(const ops::Operator& op) {
  const bool is_random = (op.traits & ops::kRandom) != 0 && recipe_for(op) == nullptr;
  return is_random || needs_strings(op) || op.domain == ops::kPartsDomain;
}

void limit_size(const Shape& shape) {
  if (element_count(shape).get() > kMaxDrawnElements)
    raise(ErrorCode::Failed, "a case grew too large");
}

}  // namespace

// The state of one draw.
class Artist {
 public:
  Artist(const Pattern& drawn, const Origin& origin, std::mt19937* random)
      : pattern(drawn), dtype(origin.dtype), chooser(origin.choices, random) {
    drawing.origin = {origin.dtype, origin.data_seed};
    // A backend that takes only the usual attributes must meet those often.
    constexpr double kLevels[] = {0, 0.15, 0.4};
    wildness = kLevels[between(0, 2)];
  }

  int64_t between(int64_t low, int64_t high, int line = __builtin_LINE()) {
    if (high < low) raise(ErrorCode::Failed, "an input has too few axes or elements");
    return low + chooser.below(place_of(line), high - low + 1);
  }
  bool chance(double probability, int line = __builtin_LINE()) {
    return chooser.chance(place_of(line), probability);
  }

  // Mostly small, with last axes that sometimes pass a vector's or a tile's width by an odd amount.
  Shape random_shape(int64_t least_rank, int64_t most_rank) {
    Shape shape(between(least_rank, most_rank));
    for (int64_t& dim : shape) dim = between(1, 5);
    if (shape.empty()) return shape;
    if (chance(0.4)) shape.back() = chance(0.1) ? between(71, 300) : between(6, 70);
    if (shape.size() < 4 && chance(0.02)) shape.back() = between(1025, 1100);
    if (shape.size() > 1 && shape.size() < 4 && chance(0.03)) {
      for (const size_t back : {1, 2}) shape[shape.size() - back] = between(33, 70);
    }
    if (chance(wildness / 8)) shape[between(0, std::ssize(shape) - 1)] = 0;
    return shape;
  }

  struct Wish {
    Shape shape;
    DType dtype;
    Range range = {};
    bool constant = false;
    /// Which input of the node it is.
    size_t index = 0;
  };

  // `term` is null for an input that the pattern does not list.
  ValueId value_for(const Term* term, Wish wish) {
    if (term == nullptr || term->name == kNone) return unnamed_value_for(term, std::move(wish));
    const auto [entry, is_new] = named_.emplace(term->name, kNone);
    if (!is_new && entry->second == kNone) raise(ErrorCode::Failed, "a node reads its own output");
    if (!is_new) return entry->second;
    for (const Term& other : pattern.terms) {
      if (other.name == term->name && (other.is_node() || other.constant)) term = &other;
    }
    return entry->second = unnamed_value_for(term, std::move(wish));
  }

  ValueId add_constant(const Tensor& tensor) {
    // The id comes from the contents, so that another process draws the same one.
    const uint64_t id = Hasher()
                            .add(tensor.dtype())
                            .add_all(tensor.shape())
                            .add_bytes(tensor.data(), tensor.byte_size())
                            .digest()
                            .low;
    return drawing.graph.add_constant(
        make_constant(tensor.dtype(), tensor.shape(), copy_bytes(tensor.data(), tensor.byte_size()),
                      id),
        formatted("constant_{}", drawing.graph.values.size()));
  }

  const Pattern& pattern;
  DType dtype;
  Chooser chooser;
  double wildness;
  /// Set while quantised weights are drawn, whose DequantizeLinear the host never folds.
  bool constants_only = false;
  Drawing drawing;

 private:
  uint32_t place_of(int line) const { return (term_ << 16U) | static_cast<uint32_t>(line); }

  ValueId unnamed_value_for(const Term* term, Wish wish) {
    if (term != nullptr && term->is_node()) {
      if (term->optional && chance(0.45)) return value_for(&pattern.terms[term->inputs[0]], wish);
      return add_node(*term, wish);
    }
    limit_size(wish.shape);
    if (wish.constant || constants_only || (term != nullptr && term->constant)) {
      // A neighbour of this case gets the same weights.
      std::mt19937 random(drawing.origin.data_seed ^ place_of(static_cast<int>(wish.index)));
      return add_constant(elements_in(wish.range, wish.dtype, wish.shape, random));
    }
    Graph& graph = drawing.graph;
    const std::string name = formatted("input_{}", graph.inputs.size());
    graph.inputs.push_back(graph.add_value({name, wish.dtype, std::move(wish.shape)}));
    drawing.ranges.push_back(wish.range);
    return graph.inputs.back();
  }

  ValueId add_node(const Term& term, const Wish& wish) {
    const uint32_t reader = std::exchange(term_, 1 + (&term - pattern.terms.data()));
    const OperatorName& name = term.operators[between(0, std::ssize(term.operators) - 1)];
    const ops::Operator* op = table_entry(name);
    if (op == nullptr) raise(ErrorCode::Failed, "the host does not know {}", printable(name.op));
    if (has_no_reference(*op)) raise(ErrorCode::Failed, "{} cannot be drawn", printable(name.op));
    const bool outer = std::exchange(
        constants_only, constants_only || (wish.constant && name.op == "DequantizeLinear"));
    Sketch sketch(*this, term, *op, wish.shape, wish.dtype);
    if (const Recipe recipe = recipe_for(*op)) {
      recipe(sketch);
    } else {
      const auto required = std::ranges::count(op->inputs, false, &ops::Port::optional);
      elementwise_recipe(sketch, required);
    }
    const ValueId output = std::move(sketch).finish();
    constants_only = outer;
    term_ = reader;
    if (!name.domain.empty()) {
      drawing.graph.nodes.back().version = std::max(name.version, opset_of_recipe(name));
    }
    return output;
  }

  std::map<int, ValueId> named_;
  /// The node that is being drawn, from 1.
  uint32_t term_ = 0;
};

Sketch::Sketch(Artist& artist, const Term& term, const ops::Operator& op, Shape hint, DType dtype)
    : artist_(artist),
      term_(term),
      op_(op),
      hint_(std::move(hint)),
      wanted_dtype_(dtype),
      swapped_(term.commutative && artist.chance(0.5)),
      node_{.op = std::string(op.name), .domain = std::string(op.domain)} {}

int64_t Sketch::between(int64_t low, int64_t high, int line) {
  return artist_.between(low, high, line);
}

bool Sketch::chance(double probability, int line) { return artist_.chance(probability, line); }

bool Sketch::has_signed_type() const {
  using enum DType;
  constexpr DType kSigned[] = {Float16, BFloat16, Float32, Float64, Int8, Int16, Int32, Int64};
  return std::ranges::count(kSigned, wanted_dtype_) > 0;
}

Range Sketch::zero_points() { return one_of<Range>({{0, 0}, {-9, 9}, {-9, 9}, {-128, 255}}); }

Shape Sketch::shape(int64_t least_rank, int64_t most_rank) {
  const bool fits = std::ssize(hint_) >= least_rank && std::ssize(hint_) <= most_rank;
  return fits ? hint_ : artist_.random_shape(least_rank, most_rank);
}

Shape Sketch::broadcast_to(Shape full) {
  if (chance(0.4)) return full;
  if (chance(0.25)) return {};
  full.erase(full.begin(), full.begin() + between(0, std::ssize(full)));
  for (int64_t& dim : full) dim = chance(0.4) ? 1 : dim;
  return full;
}

std::vector<int64_t> Sketch::some_axes(size_t rank) {
  std::vector<int64_t> axes(rank);
  if (rank == 0) return axes;
  std::iota(axes.begin(), axes.end(), 0);
  for (int64_t i = 1; i < std::ssize(axes); ++i) std::swap(axes[i], axes[between(0, i)]);
  axes.resize(between(1, std::ssize(axes)));
  return axes;
}

const Term* Sketch::term_at(size_t index) const {
  if (index >= term_.inputs.size()) return nullptr;
  return &artist_.pattern.terms[term_.inputs[swapped_ ? 1 - index : index]];
}

bool Sketch::wants(size_t index) {
  const Term* term = term_at(index);
  while (term != nullptr && term->is_node() && term->optional) {
    term = &artist_.pattern.terms[term->inputs[0]];
  }
  return (term != nullptr && !term->optional) || chance(0.5);
}

bool Sketch::is_computed(size_t index) const {
  const Term* term = term_at(index);
  return term != nullptr && term->is_node();
}

DType Sketch::dtype(size_t index) const {
  return artist_.drawing.graph.value(node_.inputs.at(index)).dtype;
}

DType Sketch::choose_dtype(size_t index) {
  // Ports that share a type all point at the first of them.
  const auto leader_of = [&](size_t input) {
    const size_t port = std::min(input, op_.inputs.size() - 1);
    const int32_t other = op_.inputs[port].same_type_as;
    return other == kNone ? port : static_cast<size_t>(other);
  };
  for (size_t other = 0; other < node_.inputs.size(); ++other) {
    if (node_.inputs[other] != kNone && leader_of(other) == leader_of(index)) return dtype(other);
  }
  const uint32_t allowed = op_.inputs[leader_of(index)].types;
  const auto is_allowed = [&](DType type) {
    return ((allowed >> static_cast<int>(type)) & 1U) != 0;
  };
  if (index == 0 || !chance(artist_.wildness)) {
    const DType first = node_.input(0) == kNone ? wanted_dtype_ : dtype(0);
    const bool is_index = index > 0 && !is_allowed(DType::Float32) && !is_allowed(DType::Int8);
    for (const DType type :
         {is_index ? DType::Int64 : first, first, artist_.dtype, DType::Float32, DType::Int8}) {
      if (is_allowed(type)) return type;
    }
  }
  std::vector<DType> choices;
  for (int number = 1; number < 32; ++number) {
    if (is_allowed(static_cast<DType>(number))) choices.push_back(static_cast<DType>(number));
  }
  return choices[between(0, std::ssize(choices) - 1)];
}

void Sketch::connect(size_t index, ValueId value) {
  node_.inputs.resize(std::max(node_.inputs.size(), index + 1), kNone);
  node_.inputs[index] = value;
}

Shape Sketch::input(size_t index, const Shape& proposed, Range range, DType type) {
  const bool is_first = node_.inputs.empty();
  const bool constant = op_.input(index).decides_shape || (!is_first && chance(0.5));
  if (type == DType::Undefined) type = choose_dtype(index);
  connect(index, artist_.value_for(term_at(index), {proposed, type, range, constant, index}));
  const Value& value = artist_.drawing.graph.value(node_.inputs[index]);
  if (!value.is_static()) raise(ErrorCode::Failed, "an inner value's shape depends on data");
  return *value.shape;
}

bool Sketch::repeat(size_t index, size_t earlier) {
  const Term* term = term_at(index);
  const bool is_free = term == nullptr || (!term->is_node() && !term->constant);
  const bool fits = is_free && !is_computed(earlier) && choose_dtype(index) == dtype(earlier);
  if (fits) connect(index, node_.inputs[earlier]);
  return fits;
}

void Sketch::literal(size_t index, const Shape& shape, const std::vector<double>& elements) {
  const DType type = choose_dtype(index);
  const size_t size = byte_size(type, shape).get();
  Tensor tensor = Tensor::copy(type, shape, std::string(size, 0).data(), size).get();
  for (size_t i = 0; i < tensor.size(); ++i) set_element(tensor, i, elements.at(i));
  connect(index, artist_.add_constant(tensor));
}

void Sketch::list(size_t index, const std::vector<int64_t>& elements) {
  literal(index, {std::ssize(elements)}, {elements.begin(), elements.end()});
}

size_t Sketch::axis(const Shape& of) {
  const int64_t last = std::ssize(of) - 1;
  const int64_t chosen = between(chance(0.4) ? std::max<int64_t>(last, 0) : 0, last);
  set("axis", chosen);
  return static_cast<size_t>(chosen);
}

void Sketch::vary_attributes() {
  for (const ops::AttributeForm& form : op_.attributes) {
    const Attribute& usual = form.attribute;
    if (node_.find(usual.name) != nullptr || !(form.required || chance(artist_.wildness))) continue;
    if (form.is_flag) {
      set(usual.name, between(0, 1));
    } else if (!form.choices.empty()) {
      set(string_attribute(usual.name, form.choices[between(0, std::ssize(form.choices) - 1)]));
    } else if (usual.type == AttributeType::Float && form.has_default) {
      // An epsilon shows in the answer only if it is large, and a slope can pass 1.
      const float base = std::abs(usual.floats[0]) < 0.05F ? 1 : usual.floats[0];
      set(float_attribute(usual.name, base * one_of({0.25F, 0.5F, 1.5F})));
    } else if (usual.type == AttributeType::Float &&
               (usual.name == "scale" || usual.name == "clip")) {
      set(float_attribute(usual.name, one_of({0.25F, 0.5F, 1.5F})));
    } else if (usual.name == "p") {
      set("p", between(1, is("LpNormalization") ? 2 : 3));
    }
  }
}

ValueId Sketch::finish() && {
  vary_attributes();
  if (output_count_ == 0) {
    const auto required = std::ranges::count(op_.outputs, false, &ops::Port::optional);
    const bool has_more = chance(artist_.wildness);
    output_count_ = between(std::max<int64_t>(required, 1),
                            has_more ? std::ssize(op_.outputs) : std::max<int64_t>(required, 1));
  }
  Graph& graph = artist_.drawing.graph;
  node_.name = formatted("{}_{}", node_.op, graph.nodes.size());
  for (size_t i = 0; i < output_count_; ++i) {
    node_.outputs.push_back(graph.add_value({formatted("{}_output_{}", node_.name, i)}));
  }
  normalise(node_);
  infer(graph, node_);
  for (const ValueId id : outputs_of(node_)) {
    const Value& output = graph.value(id);
    if (output.constant) raise(ErrorCode::Failed, "the host always folds {} away", node_.op);
    if (output.is_static()) limit_size(*output.shape);
  }
  return graph.nodes.emplace_back(std::move(node_)).output(0);
}

void elementwise_recipe(Sketch& sketch, size_t inputs, Range first, Range others) {
  // An operator's shape is harder to steer than an operand's, so it goes first.
  size_t leader = inputs > 1 && sketch.chance(0.15) ? 1 : 0;
  for (size_t i = inputs; i-- > 0;) leader = sketch.is_computed(i) ? i : leader;
  if (inputs == 0) return;
  Shape proposed = sketch.shape();
  if (!proposed.empty() && !sketch.is_computed(leader) && sketch.chance(0.01)) {
    // Enough for a backend to share out among threads, and to overflow an index of 16 bits.
    const auto rows =
        static_cast<int64_t>(*element_count(Shape(proposed.begin(), proposed.end() - 1)));
    proposed.back() = (70000 / std::max<int64_t>(rows, 1)) | 1;
  }
  // A column against a row: each is stretched to the other.
  const bool crosses = inputs == 2 && !sketch.is_computed(leader) && proposed.size() > 1 &&
                       proposed.back() < 70 && sketch.chance(0.1);
  if (crosses) {
    if (sketch.chance(0.5)) proposed[proposed.size() - 2] = proposed.back();
    Shape column = proposed;
    column.back() = proposed[proposed.size() - 2] = 1;
    sketch.input(leader, column, leader == 0 ? first : others);
    sketch.input(1 - leader, proposed, leader == 0 ? others : first);
    return;
  }
  const Shape full = sketch.input(leader, proposed, leader == 0 ? first : others);
  // An operand with a range of its own, such as a divisor, cannot be the first again.
  const bool may_repeat = first.low == others.low && first.high == others.high;
  for (size_t i = 0; i < inputs; ++i) {
    if (i == leader || (may_repeat && sketch.chance(0.03) && sketch.repeat(i, leader))) continue;
    sketch.input(i, sketch.broadcast_to(full), i == 0 ? first : others);
  }
}

std::vector<std::string> foreign_operators(const Pattern& pattern) {
  std::vector<std::string> names;
  for (const Term& term : pattern.terms) {
    for (const OperatorName& name : term.operators) {
      const ops::Operator* op = table_entry(name);
      if (op != nullptr ? !has_no_reference(*op) : name.domain.empty() && name.version <= kOpset)
        continue;
      names.push_back(printable(name.domain.empty() ? name.op : name.domain + "::" + name.op));
    }
  }
  return names;
}

std::vector<OperatorName> operators_fitting(const OperatorName& wildcard) {
  std::vector<OperatorName> names;
  for (const ops::Operator& op : ops::operator_table()) {
    const Node node = {.op = std::string(op.name), .domain = std::string(op.domain)};
    if (!wildcard.matches(node) || has_no_reference(op)) continue;
    if (runs_on_host(node) || is_replaced_by_inference(node)) continue;
    names.push_back({node.domain, node.op});
  }
  return names;
}

Tensor elements_in(const Range& range, DType dtype, const Shape& shape, std::mt19937& random) {
  Tensor tensor = random_elements(dtype, shape, range.low, range.high, random);
  if (range.step == 0 || !is_floating(dtype)) return tensor;
  for (size_t i = 0, count = tensor.size(); i < count; ++i) {
    set_element(tensor, i, range.step * std::floor((element_at(tensor, i) / range.step) + 0.5));
  }
  return tensor;
}

Result<Drawing> draw(const Pattern& pattern, DType dtype, std::mt19937& random) {
  return draw(pattern, {dtype, static_cast<uint32_t>(random())}, &random);
}

Result<Drawing> draw(const Pattern& pattern, const Origin& origin, std::mt19937* random) {
  return guarded([&]() -> Result<Drawing> {
    Artist artist(pattern, origin, random);
    const int64_t least_rank = artist.chance(0.1) ? 0 : 1;
    const int64_t most_rank = artist.chance(0.1) ? 6 : 4;
    artist.value_for(pattern.terms.data(),
                     {artist.random_shape(least_rank, most_rank), origin.dtype});
    Graph& graph = artist.drawing.graph;
    if (graph.nodes.empty()) return make_error(ErrorCode::Failed, "every node was left out");
    graph.outputs = outputs_of(graph.nodes.back());
    artist.drawing.origin.choices = std::move(artist.chooser).made();
    return std::move(artist.drawing);
  });
}

}  // namespace tenon::check
