// Classifies handwritten digits through Tenon's public API, and draws them as text.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <tenon/tenon.hpp>

namespace {

constexpr int kSide = 8;
constexpr int kClasses = 10;

struct Digits {
  std::vector<int> labels;
  std::vector<float> pixels;  // from 0 to 1
};

// Each line is a label, then 64 pixels from 0 to 16.
Digits read_digits(const std::string& path) {
  std::ifstream file(path);
  Digits digits;
  for (int label = 0; file >> label;) {
    digits.labels.push_back(label);
    float pixel = 0;
    for (int i = 0; i < kSide * kSide && file >> pixel; ++i) digits.pixels.push_back(pixel / 16);
  }
  if (digits.labels.empty() || digits.pixels.size() != digits.labels.size() * kSide * kSide) {
    throw std::runtime_error(path + ": expected lines of a label and 64 pixels");
  }
  return digits;
}

void draw(const Digits& digits) {
  constexpr std::string_view kShades = " .:+#@";
  for (size_t row = 0; row < kSide; ++row) {
    std::string line(8, ' ');
    for (size_t digit = 0; digit < digits.labels.size(); ++digit) {
      for (size_t column = 0; column < kSide; ++column) {
        const float ink = digits.pixels[(digit * kSide + row) * kSide + column];
        line += kShades[static_cast<size_t>(std::clamp(ink, 0.0F, 0.99F) * kShades.size())];
      }
      line += ' ';
    }
    std::puts(line.c_str());
  }
}

// Returns how many were read rightly.
size_t report(const Digits& digits, std::span<const float> probabilities) {
  if (probabilities.size() != digits.labels.size() * kClasses) {
    throw std::runtime_error("expected ten probabilities for each digit");
  }
  std::printf("\nwritten ");
  for (const int label : digits.labels) std::printf("   %d     ", label);
  std::printf("\nread as ");
  size_t right = 0;
  for (size_t digit = 0; digit < digits.labels.size(); ++digit) {
    const auto scores = probabilities.subspan(digit * kClasses, kClasses);
    const auto best = std::ranges::max_element(scores);
    std::printf("   %td%4.0f%%", best - scores.begin(), *best * 100);
    if (best - scores.begin() == digits.labels[digit]) ++right;
  }
  std::printf("\n\n%zu of %zu are right\n", right, digits.labels.size());
  return right;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: tenon-demo CONFIG MODEL DIGITS\n", stderr);
    return 2;
  }
  try {
    // Each call returns a Result; get() gives its value, or throws its error.
    const tenon::Host host = tenon::Host::open({.config_file = argv[1]}).get();
    const tenon::Module module = tenon::Module::load(host, argv[2]).get();

    const Digits digits = read_digits(argv[3]);
    const tenon::Shape shape = {std::ssize(digits.labels), 1, kSide, kSide};
    const std::vector inputs = {tenon::Tensor::copy(shape, digits.pixels).get()};
    const std::vector<tenon::Tensor> outputs = module.run(inputs).get();

    draw(digits);
    return report(digits, outputs.at(0).elements<float>()) == digits.labels.size() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tenon-demo: %s\n", error.what());
    return 1;
  }
}
