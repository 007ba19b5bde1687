// A vendor's backend for transformer layers. It takes fused operators, so its regions depend on the
// host's rewrites, and it reads its weights from the blob alone.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <tenon/plugin.hpp>

namespace {

using namespace tenon::plugin;

enum Kind : uint8_t { kLinear, kNorm, kAttention, kGelu, kAdd };

size_t rows_of(Value value) { return value.size() / static_cast<size_t>(value.dim(-1)); }

void normalise(const float* x, const float* w, size_t width, float epsilon, float* y) {
  const float mean = std::accumulate(x, x + width, 0.0F) / static_cast<float>(width);
  float variance = 0;
  for (size_t i = 0; i < width; ++i) variance += (x[i] - mean) * (x[i] - mean);
  const float scale = 1 / std::sqrt((variance / static_cast<float>(width)) + epsilon);
  for (size_t i = 0; i < width; ++i) y[i] = ((x[i] - mean) * scale * w[i]) + w[width + i];
}

void attend(const Match& match, Buffers& buffers, float* weights) {
  const Value query = match.value("x");
  const auto length = static_cast<size_t>(query.dim(1));
  const auto width = static_cast<size_t>(query.dim(2));
  const size_t head = width / static_cast<size_t>(match.root().get_int("q_num_heads"));
  const float scale = match.root().get_float("scale");
  const auto* q = buffers.read<float>(query);
  const auto* k = buffers.read<float>(match.value("k"));
  const auto* v = buffers.read<float>(match.value("v"));
  auto* y = buffers.write<float>(match.output());
  for (size_t at = 0; at < query.size(); at += head) {
    const size_t first = (at / width / length * length * width) + (at % width);
    float total = 0;
    for (size_t j = 0; j < length; ++j) {
      const float score = std::inner_product(q + at, q + at + head, k + first + (j * width), 0.0F);
      total += weights[j] = std::exp(score * scale);
    }
    for (size_t i = 0; i < head; ++i) {
      y[at + i] = 0;
      for (size_t j = 0; j < length; ++j) y[at + i] += weights[j] * v[first + (j * width) + i];
      y[at + i] /= total;
    }
  }
}

class Layers : public Delegate {
 public:
  explicit Layers(std::string_view blob) : weights_(blob.size() / sizeof(float)) {
    std::memcpy(weights_.data(), blob.data(), blob.size());
  }

  size_t kept_bytes() const override { return weights_.size() * sizeof(float); }

  Status execute(const ExecuteContext& context) override {
    const TraceScope scope(context.tracer(), "vendor layers");
    const auto gain = static_cast<float>(context.options().get_float("gain").get());
    Buffers buffers(context);
    const float* w = weights_.data();
    for (const Match match : context.graph().matches()) {
      if (*w++ != static_cast<float>(match.pattern_index())) return fail("the blob is another's");
      const Value in = match.value("x");
      const auto* x = buffers.read<float>(in);
      auto* y = buffers.write<float>(match.output());
      const auto width = static_cast<size_t>(in.dim(-1));
      const auto columns = static_cast<size_t>(match.output().dim(-1));
      if (match.pattern_index() == kLinear) {
        const auto multiply = [=](size_t begin, size_t end, size_t /*worker*/) {
          for (size_t at = begin; at < end; ++at) {
            float sum = w[(width * columns) + (at % columns)];
            for (size_t i = 0; i < width; ++i) {
              sum += x[(at / columns * width) + i] * w[(i * columns) + (at % columns)];
            }
            y[at] = sum * gain;
          }
        };
        context.threads().parallel_for(match.output().size(), 16, multiply);
        w += (width + 1) * columns;
      } else if (match.pattern_index() == kNorm) {
        const float epsilon = match.root().get_float("epsilon");
        for (size_t row = 0; row < rows_of(in); ++row) {
          normalise(x + (row * width), w, width, epsilon, y + (row * width));
        }
        w += 2 * width;
      } else if (match.pattern_index() == kAttention) {
        attend(match, buffers, context.scratch<float>(static_cast<size_t>(in.dim(1))));
      } else if (match.pattern_index() == kGelu) {
        std::transform(x, x + in.size(), y,
                       [](float a) { return a * (1 + std::erf(a / std::sqrt(2.0F))) / 2; });
      } else {
        std::transform(x, x + in.size(), buffers.read<float>(match.value("other")), y,
                       std::plus<>());
      }
    }
    return {};
  }

 private:
  std::vector<float> weights_;
};

class Card : public Backend {
 public:
  static Verdict is_available(const OpenContext& context) {
    return context.options().get_int("card").get() > 0 ? accept() : decline("no card is fitted");
  }

  explicit Card(const OpenContext& context)
      : log_(context.logger()),
        card_(context.options().get_int("card").get()),
        has_compiler_(context.options().get_bool("compiler").get()) {
    if (card_ == 0 && !context.compile_only()) throw Failure(fail("no card is fitted"));
  }

  Description describe() const override { return {"a stand-in for a card", "1", false, true}; }

  std::vector<Pattern> patterns() const override {
    return {{"linear", "Add{MatMul(x, const w), const b}", {DType::Float32}, 1},
            {"norm", "LayerNormalization(x, const w, const b)", {DType::Float32}},
            {"attention", "Attention(x, k, v, mask?)", {DType::Float32}, 0, 1e-3},
            {"gelu", "Gelu(x)", {DType::Float32}},
            {"add", "Add(x, other)", {DType::Float32}}};
  }

  Verdict check(const Match& match, const CompileContext& /*context*/) const override {
    const Value x = match.value("x");
    if (!x.is_static()) return decline("the shape is not static");
    if (x.rank() != 3) return decline("it is not a batch of sequences");
    if (match.value("mask")) return decline("it has a mask");
    if (match.pattern() == "add" && match.value("other").shape() != x.shape()) {
      return decline("it broadcasts");
    }
    return accept();
  }

  Result<Compiled> compile(const CompileContext& context) const {
    if (!has_compiler_) return fail("the compiler is not installed");
    const int64_t target = context.options().get_int("target").get();
    Compiled compiled{"", "generation " + std::to_string(target)};
    for (const Match match : context.graph().matches()) {
      const auto kind = static_cast<float>(match.pattern_index());
      compiled.blob.append(reinterpret_cast<const char*>(&kind), sizeof(kind));
      for (const Value constant : {match.value("w"), match.value("b")}) {
        if (constant) compiled.blob.append(constant.data<char>(), constant.byte_size());
      }
    }
    return compiled;
  }

  Verdict accepts_blob(std::string_view tag) const {
    const std::string own = "generation " + std::to_string(card_);
    return tag == own ? accept() : decline("it is for " + std::string(tag) + ", not " + own);
  }

  Result<std::unique_ptr<Delegate>> init(const BackendInitContext& context) override {
    log_.notice(std::string(context.model_name()) + "." + std::string(context.method_name()) +
                " runs on " + std::string(context.get_runtime_spec_string("unit").get()));
    return std::make_unique<Layers>(context.blob());
  }

 private:
  Logger log_;
  int64_t card_;
  bool has_compiler_;
};

}  // namespace

TENON_PLUGIN(Card)
