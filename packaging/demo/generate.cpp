// Greedy decoding with a session: tenon-generate MODEL.onnx COUNT ID...
// The model is the model.onnx that onnxruntime-genai's builder writes for a CPU.
#include <algorithm>
#include <iostream>
#include <tenon/tenon.hpp>

int main(int argc, char** argv) try {
  if (argc < 4) {
    std::cerr << "usage: tenon-generate MODEL.onnx COUNT ID...\n";
    return 2;
  }
  std::vector<int64_t> ids;
  for (int i = 3; i < argc; ++i) ids.push_back(std::stoll(argv[i]));

  const tenon::Host host = tenon::Host::open().get();
  const tenon::Module module = tenon::Module::load(host, argv[1]).get();
  tenon::SessionSettings settings{.carry = {}, .last_position = {"logits"}};
  for (const tenon::TensorInfo& output : module.meta().outputs()) {
    if (!output.name.starts_with("present.")) continue;
    settings.carry[output.name] = "past_key_values" + output.name.substr(output.name.find('.'));
  }
  const tenon::Session session = module.session(settings).get();

  for (int left = std::stoi(argv[2]); left > 0; --left) {
    // Zeros after the mask's ones keep its shape, and so the plan, the same for many tokens.
    const int64_t total = session.length() + std::ssize(ids);
    std::vector<int64_t> mask((total + 255) / 256 * 256);
    std::fill_n(mask.begin(), total, 1);
    const tenon::NamedTensors inputs = {
        {"input_ids", tenon::Tensor::copy({1, std::ssize(ids)}, ids).get()},
        {"attention_mask", tenon::Tensor::copy({1, std::ssize(mask)}, mask).get()}};
    const std::vector<tenon::Tensor> outputs = session.run(inputs).get();
    const std::span<const float> logits = outputs[0].elements<float>();
    ids = {std::ranges::max_element(logits) - logits.begin()};
    std::cout << ids[0] << ' ' << std::flush;
  }
  std::cout << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
