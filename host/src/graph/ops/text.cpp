// Operators on strings.
#include <algorithm>

#include "graph/ops/inference.hpp"

namespace tenon::ops {
namespace {

bool has_strings(const Node& node, std::string_view attribute) {
  const Attribute* found = node.find(attribute);
  return found != nullptr && !found->strings.empty();
}

void infer_string_concat(Inference& op) { op.output(0, broadcast(op.shape(0), op.shape(1))); }

void infer_full_match(Inference& op) { op.output(0, op.shape(0), DType::Bool); }

void output_tokens(Inference& op) {
  if (op.rank(0) >= kMaxRank) fail("its output would have more than {} dimensions", kMaxRank);
  op.data_dependent_output(0, joined(op.shape(0), Ints{kUnknownDim}), DType::String);
}

void infer_string_split(Inference& op) {
  output_tokens(op);
  op.output(1, op.shape(0), DType::Int64);
}

void infer_tokenizer(Inference& op) {
  op.positive("mincharnum");
  if (!has_strings(op.node(), "separators") && op.node().get_string("tokenexp").empty()) {
    fail("it needs separators or a tokenexp");
  }
  output_tokens(op);
}

void infer_string_normalizer(Inference& op) {
  Shape shape = op.shape(0);
  if (!has_strings(op.node(), "stopwords")) return op.output(0, shape);
  if (shape.size() != 1 && (shape.size() != 2 || shape[0] != 1)) {
    fail("{} has shape {}; expected [C] or [1, C]", op.name(0), shape_text(shape));
  }
  shape.back() = kUnknownDim;
  op.data_dependent_output(0, std::move(shape), DType::String);
}

void infer_ngram_counts(Inference& op) {
  const Node& node = op.node();
  if (op.rank(0) > 2) op.expect_rank(0, 2);
  if (op.positive("min_gram_length") > op.positive("max_gram_length")) {
    fail("min_gram_length is above max_gram_length");
  }
  if (node.get_int("max_skip_count") < 0) fail("max_skip_count is negative");
  const bool is_text = op.dtype(0) == DType::String;
  if (is_text ? !has_strings(node, "pool_strings") : node.get_ints("pool_int64s").empty()) {
    fail("{} is {}, so it needs {}", op.name(0), dtype_name(op.dtype(0)),
         is_text ? "pool_strings" : "pool_int64s");
  }
  const Dims columns = node.get_ints("ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0) {
    fail("ngram_indexes must have one or more columns, and none negative");
  }
  const int64_t width = checked_add(std::ranges::max(columns), 1);
  op.output(0, op.rank(0) == 2 ? Shape{op.shape(0)[0], width} : Shape{width}, DType::Float32);
}

}  // namespace

Rows text_rows() {
  return {
      {"StringConcat", "X:string Y:X -> Z", "", infer_string_concat},
      {"StringSplit", "X:string -> Y Z", "delimiter:string maxsplit:int", infer_string_split},
      {"StringNormalizer", "X:string -> Y",
       "case_change_action:string=NONE|LOWER|UPPER is_case_sensitive:flag=0 locale:string "
       "stopwords:strings",
       infer_string_normalizer},
      {"RegexFullMatch", "X:string -> Y", "pattern:string", infer_full_match},
      {"TfIdfVectorizer", "X:string|index -> Y",
       "max_gram_length:int! max_skip_count:int! min_gram_length:int! mode:string!=TF|IDF|TFIDF "
       "ngram_counts:ints! ngram_indexes:ints! pool_int64s:ints pool_strings:strings "
       "weights:floats",
       infer_ngram_counts},
      {"com.microsoft::Tokenizer", "X:string -> Y",
       "mark:flag! mincharnum:int! pad_value:string! separators:strings tokenexp:string",
       infer_tokenizer},
  };
}

}  // namespace tenon::ops
