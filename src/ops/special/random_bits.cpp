#include "ops/special/random_bits.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace redpoll {
namespace {

using RandomBlock = std::array<uint32_t, 4>;

uint32_t low_word(uint64_t x) { return static_cast<uint32_t>(x); }
uint32_t high_word(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

RandomBlock philox(uint64_t key, uint64_t counter, uint64_t upper) {
  RandomBlock x{low_word(counter), high_word(counter), low_word(upper), high_word(upper)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x = {high_word(second) ^ x[1] ^ (low_word(key) + round * 0x9E3779B9), low_word(second),
         high_word(first) ^ x[3] ^ (high_word(key) + round * 0xBB67AE85), low_word(first)};
  }
  return x;
}

RandomBlock threefry(uint64_t key, uint64_t counter) {
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  const std::array keys{low_word(key), high_word(key), low_word(key) ^ high_word(key) ^ 0x1BD11BDAU};
  RandomBlock x{low_word(counter) + keys[0], high_word(counter) + keys[1]};
  for (uint32_t round = 0; round < 20; ++round) {
    x[0] += x[1];
    x[1] = std::rotl(x[1], kRotations[round % 8]) ^ x[0];
    if (round % 4 != 3) continue;
    const uint32_t injection = round / 4 + 1;
    x[0] += keys[injection % 3];
    x[1] += keys[(injection + 1) % 3] + injection;
  }
  return x;
}

struct RandomBits final : Operator {
  explicit RandomBits(BitGenerator which) : generator(which) {}
  std::string_view name() const override { return "RandomBits"; }

  void evaluate(const Call& call) const override {
    const TensorRef& bits = call.output(1);
    auto* state = call.output(0).as<uint64_t>();
    std::memcpy(state, call.input(0).data, call.input(0).bytes());
    const bool is_philox = generator == BitGenerator::kPhilox;
    const uint64_t upper = state[call.input(0).count() == 3 ? 2 : 0];
    const int64_t step = is_philox ? 16 : 8;
    for (int64_t done = 0; done < bits.bytes(); done += step, ++state[1]) {
      count_work(64);
      const RandomBlock block = is_philox ? philox(state[0], state[1], upper) : threefry(state[0], state[1]);
      std::memcpy(bits.as<std::byte>() + done, block.data(), std::min<int64_t>(step, bits.bytes() - done));
    }
  }

  BitGenerator generator;
};

}  // namespace

Values random_bits(Builder& b, BitGenerator generator, Value* state, DType dtype, Shape shape) {
  validate(state->dtype() == DType::kUInt64 && state->rank() == 1, "the state must be a vector of uint64");
  validate(is_integer(dtype) && bits_of(dtype) >= 32, "random bits cannot be {}", name_of(dtype));
  const Dim& size = state->dim(0);
  b.require(both(less_equal(2, size), less_equal(size, generator == BitGenerator::kPhilox ? 3 : 2)),
            "the state cannot have {} elements", {size});
  return b.add(std::make_shared<RandomBits>(generator), {state},
               {Type::tensor(DType::kUInt64, state->shape()), Type::tensor(dtype, std::move(shape))});
}

}  // namespace redpoll
