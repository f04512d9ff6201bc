#include "base/tensor_list.hpp"

#include "base/watch.hpp"
#include "harness.hpp"
#include "ops/core/control.hpp"
#include "ops/core/sequence.hpp"

namespace redpoll::test {
namespace {

std::vector<double> numbers_in(const Data& sequence) {
  std::vector<double> numbers;
  for (const Tensor& item : sequence.sequence()) numbers.push_back(values_of(item)[0]);
  return numbers;
}

TEST(TensorList, EditsAsAVectorDoesAndLeavesEarlierListsAlone) {
  std::mt19937 engine(3);
  std::vector<std::pair<Data, std::vector<double>>> versions{{Tensors(), {}}};
  for (int step = 0; step < 600; ++step) {
    auto [sequence, numbers] = versions.back();
    const TensorList& list = TensorList::of(versions.back().first);
    const auto at = static_cast<int64_t>(engine() % (numbers.size() + 1));
    const Tensor item = floats({}, {static_cast<double>(step)});
    if (const auto action = engine() % 8; at == list.size() || action < (step < 300 ? 6 : 1)) {
      sequence = list.with(at, item);
      numbers.insert(numbers.begin() + at, step);
    } else if (action == 7) {
      sequence = list.replacing(at, item);
      numbers[at] = step;
    } else {
      EXPECT_EQ(values_of(list[at])[0], numbers[at]);
      sequence = list.without(at);
      numbers.erase(numbers.begin() + at);
    }
    versions.emplace_back(sequence, numbers);
  }
  for (const auto& [sequence, numbers] : versions) ASSERT_EQ(numbers_in(sequence), numbers);
}

TEST(TensorList, KnowsWhetherAnItemIsBorrowed) {
  const std::array<float, 1> number{};
  const Data own(Tensors(5, floats({}, {1})));
  const Data mixed = TensorList::of(own).with(2, Tensor::view(number, {}));
  EXPECT_TRUE(TensorList::of(own).owns_elements());
  EXPECT_FALSE(TensorList::of(mixed).owns_elements());
  EXPECT_TRUE(TensorList::of(TensorList::of(mixed).without(2)).owns_elements());
  EXPECT_TRUE(TensorList::of(MemoryBudget(0).keep(mixed)).owns_elements());
}

// Whatever goes through a sequence counts its work, so the chances to stop measure that without a clock.
TEST(TensorList, ALoopThatEditsASequenceDoesWorkInProportionToItsTrips) {
  for (const int64_t position : {0, -1}) {
    const auto grow = [&](Builder& b, const Values& x) {
      const auto trip = [&](Builder& inner, const Values& state) {
        Value* longer = sequence_insert(inner, state[2], state[0], nullptr);
        longer = sequence_insert(inner, longer, state[0], inner.from_dim(position));
        return Values{state[1], sequence_erase(inner, longer, nullptr)};
      };
      return sequence_length(b, loop(b, {x[0], nullptr, {make_sequence(b, DType::kInt64, {})}}, trip)[0]);
    };
    const Compiled plan(grow, {integers({}, {1})}, choose_isa());
    const auto work_of = [&](double trips) {
      const Watch watch({});
      EXPECT_EQ(values_of(plan({integers({}, {trips})}))[0], trips);
      return watch.checks();
    };
    EXPECT_LT(work_of(2000), 15 * work_of(200));
  }
}

}  // namespace
}  // namespace redpoll::test
