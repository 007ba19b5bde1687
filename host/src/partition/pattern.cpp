#include "partition/pattern.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "graph/ops/table.hpp"

namespace tenon {
namespace {

// These bound the matcher's recursion, and its work at one node.
constexpr size_t kMaxTerms = 256;
constexpr size_t kMaxForms = 4096;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

class PatternParser {
 public:
  explicit PatternParser(Pattern& pattern) : pattern_(pattern), text_(pattern.spec.expression) {}

  void parse() {
    const size_t start = here();
    if (text_.find(kAnyName) == std::string_view::npos) {
      term();
    } else {
      wildcard();
    }
    if (here() < text_.size()) expected("the end of the pattern");
    if (!pattern_.terms[0].is_node()) {
      fail(start, "a pattern starts with an operator: a capitalised name, or one with a domain");
    }
    if (count_forms(0) > kMaxForms) {
      fail(start,
           formatted("its optional and commutative parts give more than {} forms", kMaxForms));
    }
  }

 private:
  [[noreturn]] static void fail(size_t at, std::string_view what) {
    raise(ErrorCode::InvalidArgument, "column {}: {}", at + 1, what);
  }

  [[noreturn]] void expected(std::string_view what) {
    const size_t at = here();
    fail(at, formatted("expected {}, found {}", what,
                       at < text_.size() ? in_quotes(text_.substr(at, 1)) : "the end"));
  }

  size_t here() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_;
  }

  bool sees(std::string_view token) { return text_.substr(here()).starts_with(token); }

  bool eat(std::string_view token) {
    if (!sees(token)) return false;
    at_ += token.size();
    return true;
  }

  bool sees_word() { return here() < text_.size() && is_letter(text_[at_]); }

  std::string word() {
    if (!sees_word()) expected("a name");
    const size_t start = at_;
    const auto continues = [](char c) {
      return is_letter(c) || is_digit(c) || c == '.' || c == '-';
    };
    while (at_ < text_.size() && continues(text_[at_])) ++at_;
    return std::string(text_.substr(start, at_ - start));
  }

  int name_index(const std::string& name) {
    auto& names = pattern_.names;
    const auto index = std::ranges::find(names, name) - names.begin();
    if (static_cast<size_t>(index) == names.size()) names.push_back(name);
    return static_cast<int>(index);
  }

  int term() {
    const size_t start = here();
    if (pattern_.terms.size() == kMaxTerms) {
      fail(start, formatted("a pattern has at most {} terms", kMaxTerms));
    }
    const int index = static_cast<int>(pattern_.terms.size());
    pattern_.terms.emplace_back();
    const std::string first = word();
    Term parsed;
    if (eat("=")) {
      const int name = name_index(first);
      if (std::ranges::count(node_names_, name) > 0) {
        fail(start, in_quotes(first) + " names two nodes; write it alone to use the value again");
      }
      node_names_.push_back(name);
      parsed = node();
      parsed.name = name;
    } else if ((first[0] >= 'A' && first[0] <= 'Z') || sees("::")) {
      at_ = start;
      parsed = node();
    } else {
      parsed = operand(first);
      if (sees("(") || sees("{")) {
        fail(start,
             in_quotes(first) + " is an operand: an operator is capitalised or has a domain");
      }
    }
    pattern_.terms[index] = std::move(parsed);
    return index;
  }

  void wildcard() {
    const size_t start = here();
    OperatorName name = {.domain = "", .op = eat(kAnyName) ? std::string(kAnyName) : word()};
    if (eat("::")) name.domain = std::exchange(name.op, eat(kAnyName) ? kAnyName : "");
    if (name.domain == "ai.onnx") name.domain.clear();
    if (name.op != kAnyName || here() < text_.size()) {
      fail(start, "a wildcard is a whole pattern: *, domain::* or *::*");
    }
    pattern_.terms.push_back({.operators = {std::move(name)}});
  }

  Term operand(std::string name) {
    Term parsed;
    parsed.constant = name == "const";
    if (parsed.constant) name = word();
    if (name != "_") parsed.name = name_index(name);
    parsed.optional = eat("?") || (name == "_" && !parsed.constant);
    return parsed;
  }

  Term node() {
    const size_t start = here();
    Term parsed;
    do {
      parsed.operators.push_back(operator_name());
    } while (eat("|"));
    parsed.optional = eat("?");
    parsed.commutative = eat("{");
    if (parsed.commutative || eat("(")) {
      do {
        parsed.inputs.push_back(term());
      } while (eat(","));
      if (!eat(parsed.commutative ? "}" : ")")) {
        expected(parsed.commutative ? R"("," or "}")" : R"-("," or ")")-");
      }
    }
    if (parsed.commutative && parsed.inputs.size() != 2) fail(start, "braces hold two terms");
    if (parsed.optional && parsed.inputs.empty()) {
      fail(start, "an optional node needs a first term, to stand for when it is absent");
    }
    return parsed;
  }

  OperatorName operator_name() {
    OperatorName name = {.domain = "", .op = word()};
    if (eat("::")) name.domain = std::exchange(name.op, word());
    if (name.domain == "ai.onnx") name.domain.clear();
    if (!eat("@")) return name;
    const size_t start = here();
    const char* end = text_.data() + text_.size();
    const auto read = std::from_chars(text_.data() + start, end, name.version);
    if (read.ec != std::errc() || name.version < 1) expected("a version");
    at_ = static_cast<size_t>(read.ptr - text_.data());
    if (name.domain.empty() && name.version < kOpset) {
      fail(start, formatted("ONNX's operators always arrive in the form of opset {}", kOpset));
    }
    return name;
  }

  size_t count_forms(int index) const {
    const Term& counted_term = pattern_.terms[index];
    size_t present = counted_term.commutative ? 2 : 1;
    size_t absent = 0;
    for (const int input : counted_term.inputs) {
      const size_t forms = count_forms(input);
      if (counted_term.optional && absent == 0) absent = forms;
      present = std::min(present * forms, kMaxForms + 1);
    }
    return std::min(present + absent, kMaxForms + 1);
  }

  Pattern& pattern_;
  std::string_view text_;
  size_t at_ = 0;
  std::vector<int> node_names_;
};

}  // namespace

bool OperatorName::matches(const Node& node) const {
  if (op == kAnyName) {
    if (node.domain == ops::kPartsDomain) return false;
    return domain == kAnyName ? !node.domain.empty() : node.domain == domain;
  }
  if (node.op != op || node.domain != domain) return false;
  return version != 0 ? node.version == version : !domain.empty() || node.version <= kOpset;
}

bool Term::fits(const Node& node) const {
  return std::ranges::any_of(operators, [&](const auto& each) { return each.matches(node); });
}

Result<Pattern> parse_pattern(PatternSpec spec) {
  return guarded([&]() -> Result<Pattern> {
    Pattern pattern = {std::move(spec)};
    PatternParser(pattern).parse();
    return pattern;
  });
}

Result<PatternSet> PatternSet::parse(std::string_view backend_id,
                                     std::span<const PatternSpec> specs) {
  PatternSet set;
  set.backend_id_ = backend_id;
  std::vector<std::string> faults;
  for (const PatternSpec& spec : specs) {
    Result<Pattern> pattern = parse_pattern(spec);
    if (pattern) {
      set.add(std::move(*pattern));
      continue;
    }
    faults.push_back(formatted("backend {}, pattern {}, {} (in {})", in_quotes(backend_id),
                               in_quotes(spec.name), pattern.error().message,
                               in_quotes(spec.expression)));
  }
  if (!faults.empty()) return Error{ErrorCode::BackendUnavailable, join(faults, "\n")};
  return set;
}

void PatternSet::add(Pattern pattern) {
  const size_t index = patterns_.size();
  const auto enter = [&](Index& entries, const Term& term) {
    for (const OperatorName& name : term.operators) {
      // Every operator's list holds the wildcards too.
      const auto wildcards = look_up(entries, std::string(kAnyName));
      entries.try_emplace(name.op, wildcards.begin(), wildcards.end());
      const auto append = [&](std::vector<size_t>& list) {
        if (list.empty() || list.back() != index) list.push_back(index);
      };
      append(entries[name.op]);
      if (name.op != kAnyName) continue;
      for (auto& [op, list] : entries) append(list);
    }
  };
  for (const Term& term : pattern.terms) enter(by_any_, term);
  for (const Term* root = pattern.terms.data();; root = &pattern.terms[root->inputs[0]]) {
    enter(by_root_, *root);
    if (!root->is_node() || !root->optional) break;
  }
  patterns_.push_back(std::move(pattern));
}

PatternSet PatternSet::only(size_t index) const {
  PatternSet set;
  set.backend_id_ = backend_id_;
  set.patterns_.resize(index);
  set.add(patterns_[index]);
  return set;
}

std::string PatternSet::full_name(size_t index) const {
  return backend_id_ + '.' + printable(patterns_[index].spec.name);
}

std::span<const size_t> PatternSet::look_up(const Index& index, const std::string& op) {
  auto found = index.find(op);
  if (found == index.end()) found = index.find(std::string(kAnyName));
  return found == index.end() ? std::span<const size_t>() : found->second;
}

std::span<const size_t> PatternSet::rooted_at(const std::string& op) const {
  return look_up(by_root_, op);
}

std::vector<size_t> PatternSet::mentioning(const Node& node) const {
  const auto found = look_up(by_any_, node.op);
  const auto fits = [&](const Term& term) { return term.fits(node); };
  std::vector<size_t> indices(found.begin(), found.end());
  std::erase_if(indices, [&](size_t i) { return std::ranges::none_of(patterns_[i].terms, fits); });
  return indices;
}

}  // namespace tenon
