#pragma once

#include <random>
#include <string>

namespace redpoll::fuzz {

/// Changes that keep a file's structure, and so reach its operators. Most of libFuzzer's own stop in the parser.
class Mutator {
 public:
  explicit Mutator(unsigned seed) : engine_(seed) {}

  size_t below(size_t count) { return engine_() % count; }

  /// Overwrites a number of 1, 4 or 8 bytes.
  void change_number(std::string& bytes);

  /// Changes, drops or repeats one field of a protobuf message, at any depth. False if `bytes` is no message.
  bool change_field(std::string& bytes);

 private:
  int64_t awkward_number();

  std::mt19937 engine_;
};

}  // namespace redpoll::fuzz
