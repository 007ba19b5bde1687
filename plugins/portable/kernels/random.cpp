// Random numbers. Each node has one stream, which its runs draw from in turn.
#include <unistd.h>

#include <cmath>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/operators.hpp"

namespace tenon::portable {
namespace {

/// The numbers of NumPy's RandomState, which ONNX's reference draws too. The standard library's
/// distributions differ from one library to the next.
class RandomNumbers {
 public:
  explicit RandomNumbers(uint32_t seed) : bits_(seed) {}
  explicit RandomNumbers(std::seed_seq&& seeds) : bits_(seeds) {}

  /// In [0, 1).
  double uniform() {
    const auto high = static_cast<double>(bits_() >> 5);
    return (high * 0x1p26 + static_cast<double>(bits_() >> 6)) * 0x1p-53;
  }

  /// By Marsaglia's polar method, which gives two at a time.
  double normal() {
    if (std::exchange(has_spare_, false)) return spare_;
    for (;;) {
      const double a = 2 * uniform() - 1;
      const double b = 2 * uniform() - 1;
      const double square = a * a + b * b;
      if (square >= 1 || square == 0) continue;
      const double factor = std::sqrt(-2 * std::log(square) / square);
      spare_ = factor * a;
      has_spare_ = true;
      return factor * b;
    }
  }

 private:
  std::mt19937 bits_;
  double spare_ = 0;
  bool has_spare_ = false;
};

class RandomStream {
 public:
  explicit RandomStream(const Node& node) {
    // Dropout's seed is an integer, and the others' a float.
    const double given = node.get_float("seed");
    if (!std::isfinite(given)) reject("its seed is not a finite number");
    if (node.has("seed")) {
      const auto whole = static_cast<int64_t>(std::fmod(given, 0x1p32));
      own_seed_ = static_cast<uint32_t>(node.get_int("seed", whole));
    }
    identity_ = std::string(node.name()) + '\n' + std::string(node.output().name());
  }

  /// Runs `body` with the stream to itself.
  void draw(const Options& options, FunctionRef<void(RandomNumbers&)> body) const {
    const std::lock_guard<std::mutex> lock(mutex_);
    // Forked workers must not all draw their parent's next numbers.
    if (!numbers_ || (unseeded_in_ != 0 && unseeded_in_ != getpid())) start(options);
    body(*numbers_);
  }

 private:
  void start(const Options& options) const {
    if (own_seed_) {
      numbers_.emplace(*own_seed_);
      return;
    }
    std::vector<uint32_t> words;
    if (const int64_t seed = options.get_int("seed").value_or(-1); seed >= 0) {
      words = {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)};
      for (const char letter : identity_) words.push_back(static_cast<unsigned char>(letter));
    } else {
      std::random_device entropy;
      words = {entropy(), entropy(), entropy(), entropy()};
      unseeded_in_ = getpid();
    }
    numbers_.emplace(std::seed_seq(words.begin(), words.end()));
  }

  std::optional<uint32_t> own_seed_;
  /// Tells the model's nodes apart under one seed.
  std::string identity_;
  mutable std::mutex mutex_;
  mutable std::optional<RandomNumbers> numbers_;
  mutable pid_t unseeded_in_ = 0;
};

void with_numbers(const Call& call, FunctionRef<void(RandomNumbers&)> body) {
  call.prepared<RandomStream>().draw(call.options(), body);
}

void random_normal(Call& call) {
  const double mean = call.real("mean");
  const double scale = call.real("scale");
  const int64_t count = size_of(call.out());
  auto* y = call.write<double>();
  with_numbers(call, [&](RandomNumbers& numbers) {
    for (int64_t i = 0; i < count; ++i) y[i] = mean + scale * numbers.normal();
  });
}

/// The largest number of the output's type that is below `limit`.
double largest_below(DType dtype, double limit) {
  if (dtype == DType::Float64) return std::nextafter(limit, -HUGE_VAL);
  if (dtype == DType::Float32) return std::nextafter(static_cast<float>(limit), -INFINITY);
  const uint32_t code = kit::encode_small_float(dtype, limit);
  const float nearest = kit::decode_small_float(dtype, code);
  if (nearest < limit) return nearest;
  return kit::decode_small_float(dtype, nearest > 0 ? code - 1 : (code | 0x8000) + 1);
}

void random_uniform(Call& call) {
  const double low = call.real("low");
  const double high = call.real("high");
  // Rounding must not reach `high`: models take the logarithm of one less the result.
  const double most = low < high ? largest_below(call.out().dtype(), high) : low;
  const int64_t count = size_of(call.out());
  auto* y = call.write<double>();
  with_numbers(call, [&](RandomNumbers& numbers) {
    for (int64_t i = 0; i < count; ++i)
      y[i] = std::min(low + (high - low) * numbers.uniform(), most);
  });
}

void bernoulli(Call& call) {
  const auto* chances = call.read<double>(0);
  const int64_t count = size_of(call.out());
  auto* y = call.write<bool>();
  with_numbers(call, [&](RandomNumbers& numbers) {
    for (int64_t i = 0; i < count; ++i) y[i] = numbers.uniform() < chances[i];
  });
}

void multinomial(Call& call) {
  const int64_t rows = call.in(0).dim(0);
  const int64_t classes = call.in(0).dim(1);
  const int64_t samples = call.out().dim(1);
  const auto* all_logits = call.read<double>(0);
  auto* sums = call.temporary<double>({classes});
  auto* y = call.write<int64_t>();
  with_numbers(call, [&](RandomNumbers& numbers) {
    for (int64_t row = 0; row < rows; ++row) {
      const double* logits = all_logits + row * classes;
      // A class whose logit is not finite is never drawn, as in ONNX Runtime.
      double peak = -HUGE_VAL;
      for (int64_t i = 0; i < classes; ++i) {
        if (std::isfinite(logits[i])) peak = std::max(peak, logits[i]);
      }
      if (peak == -HUGE_VAL) reject("row " + std::to_string(row) + " has no finite logit");
      double total = 0;
      for (int64_t i = 0; i < classes; ++i) {
        sums[i] = total += std::isfinite(logits[i]) ? std::exp(logits[i] - peak) : 0;
      }
      for (int64_t i = 0; i < samples; ++i) {
        *y++ = std::upper_bound(sums, sums + classes - 1, numbers.uniform() * total) - sums;
      }
    }
  });
}

void dropout(Call& call) {
  const int64_t count = size_of(call.in(0));
  const double ratio = call.scalar<bool>(2) ? call.scalar(1, 0.5) : 0;
  if (!(ratio >= 0 && ratio < 1)) reject("its ratio is not from 0 to below 1");
  const auto* x = call.read<double>(0);
  auto* y = call.write<double>();
  bool* kept = call.out(1) ? call.write<bool>(1) : call.temporary<bool>({count});
  with_numbers(call, [&](RandomNumbers& numbers) {
    for (int64_t i = 0; i < count; ++i) kept[i] = ratio == 0 || numbers.uniform() >= ratio;
  });
  for (int64_t i = 0; i < count; ++i) y[i] = x[i] * (kept[i] ? 1 / (1 - ratio) : 0);
}

Verdict check_dropout(const Node& node, const Options& /*options*/) {
  return node.input(2) ? accept() : decline("outside training its parts cost nothing");
}

Operator drawing(const char* name, Kernel kernel,
                 Verdict (*check)(const Node&, const Options&) = nullptr) {
  return {name, kernel, check, true, [](const Node& node) -> std::shared_ptr<const void> {
            return std::make_shared<RandomStream>(node);
          }};
}

}  // namespace

Operators random_operators() {
  return {
      drawing("Bernoulli", bernoulli),
      drawing("Dropout", dropout, check_dropout),
      drawing("Multinomial", multinomial),
      drawing("RandomNormal", random_normal),
      drawing("RandomNormalLike", random_normal),
      drawing("RandomUniform", random_uniform),
      drawing("RandomUniformLike", random_uniform),
  };
}

}  // namespace tenon::portable
