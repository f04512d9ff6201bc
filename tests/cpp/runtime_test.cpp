// The arena, and plans that meet new shapes.
#include <cstdlib>
#include <random>

#include "harness.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "runtime/arena.hpp"

namespace redpoll::test {
namespace {

TEST(ArenaLayout, LiveBuffersNeverOverlap) {
  std::mt19937 engine(5);
  ArenaLayout layout;
  std::map<int, std::pair<int64_t, int64_t>> live;
  for (int id = 0; id < 2000; ++id) {
    const auto bytes = static_cast<int64_t>(engine() % 1000);
    const int64_t offset = layout.place(bytes);
    ASSERT_EQ(offset % kAlignment, 0);
    for (const auto& [other, range] : live)
      ASSERT_GE(std::max(offset, range.first), std::min(offset + bytes, range.second));
    live[id] = {offset, offset + bytes};
    if (live.size() <= 8) continue;
    const auto victim = std::next(live.begin(), static_cast<int>(engine() % live.size()));
    layout.remove(victim->second.first, victim->second.second - victim->second.first);
    live.erase(victim);
  }
  EXPECT_LT(layout.peak(), 2 * 9 * 1024);
}

Value* tower(Builder& b, const Values& x) {
  Value* y = x[0];
  for (unsigned layer = 0; layer < 10; ++layer)
    y = softmax(b, matmul(b, y, b.constant(random_tensor({20, 20}, layer))), -1);
  return concat(b, {y, x[0]}, 1);
}

TEST(Plan, ServesShapesInAnyOrder) {
  const Compiled plan(tower, {random_tensor({1, 20})}, choose_isa(), {0}, 3);
  for (const int64_t rows : {3, 200, 0, 1, 200, 57}) {
    const Tensors inputs{random_tensor({rows, 20})};
    EXPECT_TRUE(is_close(plan(inputs), evaluate(tower, inputs), 1e-5)) << rows;
  }
}

thread_local int64_t allocations = 0;

TEST(Plan, ExecutingStepsAllocatesNothing) {
  const Tensors inputs{random_tensor({30, 20})};
  const auto count = [&](const Function& function) {
    const Compiled plan(function, inputs, choose_isa());
    plan(inputs);
    const int64_t before = allocations;
    plan(inputs);
    return allocations - before;
  };
  EXPECT_EQ(count(tower), count([](Builder& b, const Values& x) { return relu(b, x[0]); }));  // Those of the result.
}

}  // namespace
}  // namespace redpoll::test

#if defined(REDPOLL_SANITIZED)
// A sanitizer has an operator new of its own, which calls this.
extern "C" [[gnu::visibility("default")]] void __sanitizer_malloc_hook(const volatile void*, size_t) {
  ++redpoll::test::allocations;
}
#else
void* operator new(size_t size) {
  ++redpoll::test::allocations;
  if (void* block = std::malloc(std::max<size_t>(size, 1))) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }
#endif
