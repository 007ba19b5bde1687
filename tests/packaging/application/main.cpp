// Runs the demo model on a blank image, with no setting, and prints who may serve it.
#include <cmath>
#include <iostream>
#include <numeric>
#include <tenon/tenon.hpp>

int main(int /*argc*/, char** argv) try {
  const tenon::Host host = tenon::Host::open().get();
  const tenon::Module module = tenon::Module::load(host, argv[1]).get();
  const auto outputs =
      module.run(std::vector{tenon::Tensor::copy({1, 1, 8, 8}, std::vector<float>(64)).get()})
          .get();
  const auto chances = outputs[0].elements<float>();
  std::cout << chances.size() << " chances that sum to "
            << std::round(std::accumulate(chances.begin(), chances.end(), 0.0) * 1000) / 1000
            << '\n';
  for (const std::string& id : host.available_backends()) std::cout << id << '\n';
} catch (const std::exception& exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
