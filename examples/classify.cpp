// Classifies one stroke with the digits model: redpoll_example examples/digits/digits.onnx
#include <redpoll/redpoll.hpp>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
  std::vector<float> pixels(64);
  for (size_t row = 0; row < 8; ++row) pixels[row * 8 + 3] = pixels[row * 8 + 4] = 1;

  const auto model = redpoll::Model::load(argc > 1 ? argv[1] : "examples/digits/digits.onnx");
  const redpoll::NamedData outputs = model.run(redpoll::Tensor::view(pixels, {1, 1, 8, 8}));

  const auto probabilities = outputs["probabilities"].values<float>();
  std::cout << "This is a " << std::ranges::max_element(probabilities) - probabilities.begin() << ".\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
