// What building a model may cost. A few bytes of a file can stand for any amount of work, as when functions each call
// the next twice, so the totals are limited: to a generous start, and more for each byte of the model.
#pragma once

#include <array>

#include "base/memory.hpp"

namespace redpoll {

enum class Cost {
  kStructure,  ///< Bytes of nodes, values, names, attributes and shape expressions. They count as memory in use too.
  kFolded,     ///< Bytes of the results of constant folding.
  kWork,       ///< Cycles, as given to `count_work`.
};

/// While this lives, it is what its thread spends from. Without one, spending is free.
class Allowance {
 public:
  Allowance(const MemoryBudget& memory, int64_t model_bytes);
  ~Allowance();
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;

  /// Notes that the model has more bytes, as in another file.
  static void extend(int64_t model_bytes);
  static int64_t model_bytes();

  /// Throws LimitError once the total is too high. Nothing is given back before the end.
  static void spend(Cost cost, int64_t amount);

 private:
  Allowance* outer_;
  MemoryBudget::Lasting lasting_;
  Reservation structure_;
  int64_t model_bytes_;
  std::array<int64_t, 3> spent_{};
};

/// Spends on `count` objects of a model's structure.
template <class T = char>
void count_structure(size_t count = 1) {
  Allowance::spend(Cost::kStructure, static_cast<int64_t>(count * sizeof(T)));
}

}  // namespace redpoll
