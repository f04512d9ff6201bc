// Prints the eight tokens that a language model finds likeliest after some others:
// redpoll_next_tokens model.gguf 504 3575 282
#include <redpoll/redpoll.hpp>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: redpoll_next_tokens MODEL TOKEN...");
  std::vector<redpoll::Token> tokens;
  for (int i = 2; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));

  redpoll::Sequence sequence = redpoll::LanguageModel::load(argv[1]).start();
  for (int i = 0; i < 8; ++i) {
    const redpoll::Tensor result = sequence.append(tokens);
    const std::span logits = result.values<float>();
    tokens = {static_cast<redpoll::Token>(std::ranges::max_element(logits) - logits.begin())};
    std::cout << tokens[0] << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
