#include "base/allowance.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/watch.hpp"

namespace redpoll {
namespace {

struct Limit {
  int64_t start;
  int64_t per_model_byte;
  std::string_view what;
};

// By Cost. SECURITY.md states them. Two-bit weights grow 16 times as floats, and then pass through several folds.
constexpr std::array kLimits{Limit{int64_t{1} << 28, 512, "bytes of nodes, names and shape expressions"},
                             Limit{int64_t{1} << 30, 256, "bytes of folded constants"},
                             Limit{int64_t{1} << 31, 4096, "steps of work to load"}};

constinit thread_local Allowance* current = nullptr;

}  // namespace

Allowance::Allowance(const MemoryBudget& memory, int64_t model_bytes)
    : outer_(std::exchange(current, this)), structure_(memory), model_bytes_(model_bytes) {}

Allowance::~Allowance() { current = outer_; }

void Allowance::extend(int64_t model_bytes) {
  if (current != nullptr) current->model_bytes_ = checked_add(current->model_bytes_, model_bytes);
}

int64_t Allowance::model_bytes() { return current != nullptr ? current->model_bytes_ : 0; }

void Allowance::spend(Cost cost, int64_t amount) {
  if (current == nullptr) return;
  const Limit& limit = kLimits[static_cast<size_t>(cost)];
  const int64_t most = checked_add(limit.start, checked_mul(limit.per_model_byte, current->model_bytes_));
  int64_t& spent = current->spent_[static_cast<size_t>(cost)];
  if ((spent = checked_add(spent, amount)) > most)
    fail<LimitError>("the model needs more than {} {}, which is the limit for its size", most, limit.what);
  if (cost != Cost::kStructure) return;
  current->structure_.grow(amount);
  count_work(amount);
}

}  // namespace redpoll
