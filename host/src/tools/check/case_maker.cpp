#include "tools/check/case_maker.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "tools/reference.hpp"

namespace tenon::check {
namespace {

size_t input_elements(const Graph& graph) {
  size_t total = 0;
  for (const ValueId id : graph.inputs) total += *element_count(*graph.value(id).shape);
  return total;
}

bool share_a_constant(const Graph& a, const Graph& b) {
  return std::ranges::any_of(a.values, [&](const Value& one) {
    if (!one.constant || one.constant->bytes.size() <= sizeof(int64_t)) return false;
    return std::ranges::any_of(b.values, [&](const Value& other) {
      return other.constant && other.constant->id == one.constant->id;
    });
  });
}

// Each choice changed, and each two in a row swapped, as a height and a width are.
std::vector<Origin> neighbours_of(const Origin& origin) {
  std::mt19937 random(origin.data_seed);
  std::vector<Origin> all;
  for (size_t i = 0; i < origin.choices.size(); ++i) {
    Choice& changed = all.emplace_back(origin).choices[i];
    changed.value =
        (changed.value + 1 + static_cast<int64_t>(random() % (changed.count - 1))) % changed.count;
    if (i == 0 || origin.choices[i].key != origin.choices[i - 1].key + 1) continue;
    std::vector<Choice>& swapped = all.emplace_back(origin).choices;
    std::swap(swapped[i].value, swapped[i - 1].value);
  }
  for (size_t i = 1; i < all.size(); ++i) std::swap(all[i], all[random() % (i + 1)]);
  return all;
}

}  // namespace

CaseMaker::CaseMaker(const Host& host, const BackendMatcher& matcher, const Motif& motif,
                     uint32_t seed)
    : host_(host),
      matcher_{matcher.instance, matcher.patterns.only(motif.pattern), matcher.options},
      pattern_(matcher.patterns.patterns()[motif.pattern]),
      is_wildcard_(motif.only.has_value()) {
  if (motif.only) pattern_.terms[0].operators = {*motif.only};
  const std::string& name = motif.only ? motif.only->op : pattern_.spec.name;
  random_.seed(static_cast<uint32_t>(Hasher().add(seed).add(name).digest().low));
}

std::optional<DType> CaseMaker::some_type() {
  const std::vector<DType>& declared = pattern_.spec.dtypes;
  return declared.empty() ? std::nullopt : std::optional(declared[random_() % declared.size()]);
}

// With no declared type, half of the cases aim for float32 and the rest for any other.
DType CaseMaker::aim_for(std::optional<DType> declared) {
  const auto any = static_cast<DType>(1 + (random_() % static_cast<unsigned>(DType::Int2)));
  const bool is_plain = random_() % 2 == 0 || dtype_bits(any) == 0;
  return declared.value_or(is_plain ? DType::Float32 : any);
}

std::optional<Candidate> CaseMaker::fresh(std::optional<DType> declared) {
  const DType dtype = aim_for(declared);
  return offer(draw(pattern_, dtype, random_));
}

std::optional<Candidate> CaseMaker::near(Origin origin) {
  origin.data_seed = random_();
  if (random_() % 8 == 0) origin.dtype = aim_for(some_type());
  for (size_t left = 1 + (random_() % 4); left > 0 && !origin.choices.empty(); --left) {
    Choice& choice = origin.choices[random_() % origin.choices.size()];
    choice.value =
        choice.count == 2 ? 1 - choice.value : static_cast<int64_t>(random_() % choice.count);
  }
  return offer(draw(pattern_, origin, &random_));
}

std::optional<Candidate> CaseMaker::exactly(const Origin& origin) {
  return offer(draw(pattern_, origin, nullptr));
}

std::optional<Candidate> CaseMaker::offer(Result<Drawing> drawing) {
  if (!drawing) {
    obstacle_ = drawing.error().message;
    return std::nullopt;
  }
  const Graph& graph = drawing->graph;
  const auto is_empty = [&](ValueId id) {
    return graph.value(id).is_static() && *element_count(*graph.value(id).shape) == 0;
  };
  if (std::ranges::all_of(graph.outputs, is_empty)) return std::nullopt;  // it would never be run
  blind_spots_.add(graph);
  Links links;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) links.order.push_back(id);
  links.index(graph);
  std::vector<uint8_t> offered(graph.nodes.size(), 1);
  Reasons reasons;
  GraphView view;
  std::vector<Match> taken = take_matches(graph, links, matcher_, offered, view, &reasons);
  if (taken.size() == 1 && taken[0].nodes.size() == graph.nodes.size()) {
    return Candidate{std::move(*drawing), std::move(taken[0])};
  }
  const NodeId root = links.order.back();
  const bool is_refused = reasons.rank(root) == Reasons::Rank::Check;
  refusals_ += is_refused ? 1 : 0;
  (is_refused ? declined_ : obstacle_) = reasons.why_left(graph, root, matcher_.patterns);
  return std::nullopt;
}

std::optional<Sample> CaseMaker::answered(Candidate candidate) {
  Drawing& drawing = candidate.drawing;
  Sample sample = {std::move(drawing.graph), {std::move(candidate.match)}};
  // At an accuracy_level above 1, MatMulNBits itself lets its input be rounded.
  const auto may_round = [](const Node& node) { return node.get_int("accuracy_level") > 1; };
  const double allowed = std::ranges::any_of(sample.graph.nodes, may_round) ? 2e-2 : 0;
  sample.tolerance = Tolerance::same_answer(std::max(allowed, pattern_.spec.tolerance));
  sample.is_exact =
      sample.graph.nodes.size() == 1 && !drawing.ranges.empty() && drawing.ranges[0].step != 0;
  std::mt19937 random(~drawing.origin.data_seed);
  sample.origin = std::move(drawing.origin);
  const Status status = attempt([&] {
    const Method reference = load_reference(host_, sample.graph).get();
    // Two, so that a delegate that keeps something of its first run is caught.
    sample.sets.resize(2);
    for (DataSet& set : sample.sets) {
      for (size_t i = 0; i < drawing.ranges.size(); ++i) {
        const Value& input = sample.graph.value(sample.graph.inputs[i]);
        set.inputs.push_back(elements_in(drawing.ranges[i], input.dtype, *input.shape, random));
      }
      set.expected = reference.run(set.inputs).get();
    }
  });
  if (status) return sample;
  obstacle_ = "portable cannot run it: " + status.error().message;
  return std::nullopt;
}

void CaseMaker::add_siblings(Sample& sample) {
  enum Kind : uint8_t { Larger, Smaller, AsLarge, Sharing, KindCount };
  const Digest exact = key_of(sample.graph, false);
  const Digest any_shape = key_of(sample.graph, true);
  const size_t elements = input_elements(sample.graph);
  std::array<std::optional<Sample>, KindCount> found;
  for (const Origin& origin : neighbours_of(sample.origin)) {
    Result<Drawing> drawing = draw(pattern_, origin, nullptr);
    if (!drawing || drawing->graph.nodes.size() != sample.graph.nodes.size()) continue;
    const Digest key = key_of(drawing->graph, true);
    const size_t other = input_elements(drawing->graph);
    Kind kind = other == elements ? AsLarge : (other > elements ? Larger : Smaller);
    if (key != any_shape) kind = Sharing;
    if (found[kind] || (kind == Sharing && !share_a_constant(sample.graph, drawing->graph)))
      continue;
    if (key_of(drawing->graph, false) == exact) continue;
    if (auto candidate = offer(std::move(drawing))) found[kind] = answered(std::move(*candidate));
  }
  for (std::optional<Sample>& sibling : found) {
    if (sibling) sample.siblings.push_back(std::move(*sibling));
  }
}

std::vector<DType> CaseMaker::draw_some(size_t wanted, const std::function<void(Sample)>& use) {
  constexpr size_t kPatience = 2000;  // draws in a row that come to nothing
  std::vector<std::optional<DType>> types(pattern_.spec.dtypes.begin(), pattern_.spec.dtypes.end());
  if (types.empty()) types.emplace_back();
  // A wildcard stands for hundreds of operators, and a whole runtime is asked about each draw.
  const size_t most_refusals = is_wildcard_ ? 8 + (4 * wanted) : SIZE_MAX;
  std::vector<DType> untried;
  for (const std::optional<DType> type : types) {
    size_t accepted = 0;
    for (size_t misses = 0; misses < kPatience && accepted * types.size() < wanted; ++misses) {
      if (refusals_ > most_refusals) break;
      std::optional<Candidate> candidate = fresh(type);
      std::optional<Sample> sample = candidate ? answered(std::move(*candidate)) : std::nullopt;
      if (!sample) continue;
      use(std::move(*sample));
      ++accepted;
      misses = 0;
    }
    if (accepted == 0 && type) untried.push_back(*type);
  }
  return untried;
}

}  // namespace tenon::check
