#include "ops/special/hash_projection.hpp"

#include <bit>
#include <cstring>

#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// FarmHash's Fingerprint64, whose values the formats prescribe, for keys of at least four bytes.
class Fingerprint {
 public:
  explicit Fingerprint(std::span<const std::byte> key) : key_(key), size_(std::ssize(key)) {}

  uint64_t value() const {
    if (size_ > 64) return of_long();
    const uint64_t factor = kPrime2 + 2 * key_.size();
    if (size_ < 8) return blend(key_.size() + (word(0, 4) << 3), word(-4, 4), factor);
    if (size_ <= 16) {
      const uint64_t head = word(0) + kPrime2;
      return blend(std::rotr(word(-8), 37) * factor + head, (std::rotr(head, 25) + word(-8)) * factor, factor);
    }
    const uint64_t head = word(0) * (size_ <= 32 ? kPrime1 : kPrime2);
    const uint64_t tail = word(-8) * factor;
    const uint64_t y = std::rotr(head + word(8), 43) + std::rotr(tail, 30) + word(-16) * kPrime2;
    const uint64_t z = blend(y, head + std::rotr(word(8) + kPrime2, 18) + tail, factor);
    if (size_ <= 32) return z;
    const uint64_t middle = word(16) * factor;
    const uint64_t late = (y + word(-32)) * factor;
    return blend(std::rotr(middle + word(24), 43) + std::rotr(late, 30) + (z + word(-24)) * factor,
                 middle + std::rotr(word(24) + head, 18) + late, factor);
  }

 private:
  using Pair = std::array<uint64_t, 2>;

  static constexpr uint64_t kPrime0 = 0xC3A5C85C97CB3127;
  static constexpr uint64_t kPrime1 = 0xB492B66FBE98F273;
  static constexpr uint64_t kPrime2 = 0x9AE16A3B2F90404F;

  static uint64_t fold(uint64_t x) { return x ^ (x >> 47); }
  static uint64_t blend(uint64_t x, uint64_t y, uint64_t factor) {
    return fold((y ^ fold((x ^ y) * factor)) * factor) * factor;
  }

  // A negative position counts from the end.
  uint64_t word(int64_t at, size_t bytes = 8) const {
    uint64_t result = 0;
    std::memcpy(&result, &key_[at < 0 ? size_ + at : at], bytes);
    return result;
  }

  Pair absorb(int64_t at, uint64_t x, uint64_t y) const {
    const uint64_t first = x + word(at);
    const uint64_t three = first + word(at + 8) + word(at + 16);
    return {three + word(at + 24), std::rotr(y + first + word(at + 24), 21) + std::rotr(three, 44) + first};
  }

  uint64_t of_long() const {
    constexpr uint64_t kSeed = 81;
    uint64_t x = kSeed * kPrime2 + word(0);
    uint64_t y = kSeed * kPrime1 + 113;
    uint64_t z = fold(y * kPrime2 + 113) * kPrime2;
    Pair v{};
    Pair w{};
    const auto mix_block = [&](int64_t at, uint64_t factor, uint64_t weight) {
      x = (std::rotr(x + y + v[0] + word(at + 8), 37) * factor) ^ (w[1] * weight);
      y = std::rotr(y + v[1] + word(at + 48), 42) * factor + v[0] * weight + word(at + 40);
      z = std::rotr(z + w[0], 33) * factor;
      v = absorb(at, v[1] * factor, x + w[0]);
      w = absorb(at + 32, z + w[1], y + word(at + 16));
      std::swap(x, z);
    };
    for (int64_t at = 0; at + 64 < size_; at += 64) mix_block(at, kPrime1, 1);
    const uint64_t factor = kPrime1 + 2 * (z & 0xFF);
    w[0] += (size_ - 1) % 64;
    v[0] += w[0];
    w[0] += v[0];
    mix_block(size_ - 64, factor, 9);
    return blend(blend(v[0], w[0], factor) + fold(y) * kPrime0 + z, blend(v[1], w[1], factor) + x, factor);
  }

  std::span<const std::byte> key_;
  int64_t size_;
};

/// Inputs: float32 seeds, the rows, float32 weights.
struct HashProjection final : Operator {
  explicit HashProjection(HashOutput how) : form(how) {}
  std::string_view name() const override { return "HashProjection"; }
  bool depends_on_width() const override { return true; }

  static int64_t bit_of(const Call& call, int64_t seed) {
    const TensorRef& x = call.input(1);
    const int64_t row_size = x.shape.product(1, x.rank());
    std::vector<std::byte> key(sizeof(float) + row_size * x.element_size());
    std::copy_n(call.input(0).address(seed), sizeof(float), key.begin());
    double sum = 0;
    for (int64_t row = 0; row < x.shape[0]; ++row) {
      count_work(32 + std::ssize(key));
      std::copy(x.address(row * row_size), x.address((row + 1) * row_size), key.begin() + sizeof(float));
      sum += call.input(2).as<float>()[row] * static_cast<double>(static_cast<int64_t>(Fingerprint(key).value()));
    }
    return sum > 0 ? 1 : 0;
  }

  void evaluate(const Call& call) const override {
    const int64_t bits = form == HashOutput::kBits ? 1 : call.input(0).shape[1];
    for (int64_t i = 0; i < call.output().count(); ++i) {
      int64_t number = form == HashOutput::kNumbersInSeries ? i : 0;
      for (int64_t bit = 0; bit < bits; ++bit) number = 2 * number + bit_of(call, i * bits + bit);
      call.output().set(i, number);
    }
  }

  HashOutput form;
};

}  // namespace

Value* hash_projection(Builder& b, Value* seeds, Value* x, Value* weights, HashOutput output) {
  b.require(seeds->rank() == 2 ? less_equal(seeds->dim(1), 32) : 0, "the seeds cannot have the shape {}",
            {seeds->shape()});
  const Shape rows{x->dim(0)};
  weights =
      weights != nullptr ? cast(b, reshape(b, weights, rows), DType::kFloat32) : filled(b, DType::kFloat32, rows, 1);
  return b.add(std::make_shared<HashProjection>(output), {cast(b, seeds, DType::kFloat32), x, weights}, DType::kInt32,
               {output == HashOutput::kBits ? product(seeds->shape()) : seeds->dim(0)});
}

}  // namespace redpoll
