// Attention, the rotary embedding and the cache: their kernels, and the passes that raise them.
#include "ops/core/attention.hpp"

#include "harness.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/rotary.hpp"

namespace redpoll::test {
namespace {

class AttentionTest : public Seeded {
 protected:
  bool maybe() { return any({0, 1}) == 1; }
  Tensor whole(const Sizes& shape, int64_t low, int64_t high, DType dtype = DType::kInt64) {
    return random_tensor(shape, any({1, 2, 3, 4, 5, 6, 7}), dtype, static_cast<double>(low),
                         static_cast<double>(high) + (low == high ? 1e-9 : 0));
  }
  Tensor flags(const Sizes& shape) { return whole(shape, 0, 1, DType::kBool); }
  std::optional<int64_t> bound() { return maybe() ? std::optional(any({0, 0, 1, 7, 40})) : std::nullopt; }

  // Every option at random. The values are positive, so that no sum is a small difference of large terms.
  void check(int64_t queries, int64_t keys, AttentionOptions::Result result = AttentionOptions::Result::kSums) {
    const int64_t shared = any({1, 2});
    const int64_t heads = shared * (queries > 4 ? any({1, 2}) : any({1, 2, 3, 4, 7, 14}));
    const int64_t size = any({1, 5, 16, 35});
    const int64_t value_size = any({1, 3, 32, 70});
    const auto mask_shape = [&] {
      return Sizes{any({1, 2}), any({1, heads}), any({1, queries}), any({1, keys, keys})};
    };
    const bool is_transposed = maybe();
    const Tensors inputs{
        random({2, queries, heads, size}),
        random(is_transposed ? Sizes{2, shared, size, keys} : Sizes{2, shared, keys, size}),
        random_tensor(is_transposed ? Sizes{2, shared, value_size, keys} : Sizes{2, shared, keys, value_size}, keys,
                      DType::kFloat32, 0, 1),
        random(mask_shape()),
        flags(mask_shape()),
        whole({2}, -3, keys),
        whole({2}, 0, keys),
        random({heads})};
    const AttentionOptions options{.scale = maybe() ? std::optional(0.7F) : std::nullopt,
                                   .cap = maybe() ? 0.8F : 0,
                                   .before = bound(),
                                   .after = bound(),
                                   .offset = any({0, 2}),
                                   .result = result};
    const MaskRule rule{maybe() ? MaskRule::Kind::kKeep : MaskRule::Kind::kHide, maybe() ? -INFINITY : -2};
    const std::array uses{maybe(), maybe(), maybe(), maybe(), maybe()};
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          const auto laid_out = [&](Value* operand) {
            return is_transposed ? transpose_matrices(b, operand) : operand;
          };
          AttentionOperands operands{swap_heads(b, x[0]),      laid_out(x[1]),           laid_out(x[2]),          {},
                                     uses[0] ? x[5] : nullptr, uses[1] ? x[6] : nullptr, uses[2] ? x[7] : nullptr};
          if (uses[3]) operands.masks.push_back({x[4], rule});
          if (uses[4]) operands.masks.push_back({x[3]});
          return swap_heads(b, attention(b, operands, options));
        },
        inputs, 2e-5, {"FusedAttention"});
  }
};

Value* attend_within(Builder& b, const Values& x) {
  return attention(b, {.queries = x[0], .keys = x[1], .values = x[1], .offsets = x[2], .lengths = x[2]},
                   {.after = 0, .offset = 0 - x[0]->dim(2)});
}

TEST_F(AttentionTest, Prompts) {
  for (int round = 0; round < 40; ++round) check(any({5, 24, 25, 51}), any({1, 7, 16, 33, 65, 90}));
  check(7, 600);
}

TEST_F(AttentionTest, FewQueries) {
  for (int round = 0; round < 40; ++round) check(any({1, 1, 2, 4}), any({1, 3, 17, 64, 257, 530}));
}

TEST_F(AttentionTest, ScoresAndWeightsAsTheResult) {
  for (int round = 0; round < 16; ++round)
    check(any({1, 26, 50}), any({2, 19, 70}),
          maybe() ? AttentionOptions::Result::kScores : AttentionOptions::Result::kWeights);
}

TEST_F(AttentionTest, SpareCapacityIsNeverRead) {
  for (const int64_t queries : {1, 9}) {
    Tensor cache = random({1, 1, 40, 8});
    std::ranges::fill(cache.values<float>().subspan(size_t{13} * 8), NAN);
    const Tensors inputs{random({1, 3, queries, 8}), cache, integers({1}, {13})};
    const Compiled plan(attend_within, inputs, choose_isa());
    EXPECT_EQ(plan.method(inputs), queries == 1 ? "decoding" : "blocked");
    for (const double value : values_of(plan(inputs))) EXPECT_TRUE(std::isfinite(value));
  }
}

TEST_F(AttentionTest, APlanFollowsAGrowingCache) {
  const Compiled plan(attend_within, {random({2, 4, 1, 8}), random({2, 2, 1, 8}), integers({2}, {1, 1})}, choose_isa(),
                      {2}, 3);
  for (const Sizes& size : {Sizes{30, 30}, Sizes{1, 31}, Sizes{1, 700}, Sizes{1, 0}, Sizes{6, 0}, Sizes{3, 2}}) {
    const Tensors inputs{random({2, 4, size[0], 8}), random({2, 2, size[1], 8}), whole({2}, size[1] / 2, size[1])};
    EXPECT_TRUE(is_close(plan(inputs), evaluate(attend_within, inputs), 1e-4));
  }
}

TEST_F(AttentionTest, LengthsAndPositionsOutOfRangeAreErrors) {
  const Function turn = [](Builder& b, const Values& x) {
    Value* table = reshape(b, x[1], {4, 8});
    return rotary(b, {x[0], table, table, x[2]}, Pairing::kHalves, 4);
  };
  const Function append = [](Builder& b, const Values& x) {
    return append_to_cache(b, x[1], x[0], x[2], 4, AppendToCache::Rest::kPast);
  };
  for (const Function& function : {Function(attend_within), turn, append}) {
    for (const double bad : {-1.0, 5.0, 9e18, -9e18}) {
      const Tensors inputs{random({1, 1, 1, 8}), random({1, 1, 4, 8}), integers({1}, {bad})};
      for (const std::optional<Isa> isa : {std::optional<Isa>(), std::optional(choose_isa())})
        EXPECT_NE(error_of<InputError>([&] { Compiled(function, inputs, isa)(inputs); }), "(no error)");
    }
  }
}

TEST_F(AttentionTest, Rotary) {
  for (int round = 0; round < 24; ++round) {
    const auto pairing = std::array{Pairing::kNeighbours, Pairing::kHalves, Pairing::kHalvesOwnAngles}[round % 3];
    const int64_t pairs = any({0, 1, 3, 8, 21, 32});
    const int64_t length = any({1, 9, 120});
    const bool picks = maybe();
    const Sizes angles = picks ? Sizes{11, 2 * pairs + 1} : Sizes{any({1, 2}), 1, length, 2 * pairs + 1};
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          return rotary(b, {swap_heads(b, slice_axis(b, x[0], 2, 1, 2)), x[1], x[2], picks ? x[3] : nullptr}, pairing,
                        pairs);
        },
        {random({2, length, 4, 2 * pairs + any({1, 2, 5})}), random(angles), random(angles),
         whole({any({1, 2}), 1, length}, 0, 10, maybe() ? DType::kInt32 : DType::kInt64)},
        1e-5, {"Rotary"});
  }
}

TEST_F(AttentionTest, AppendingToACache) {
  for (int round = 0; round < 24; ++round) {
    const int64_t past = any({0, 1, 70, 300});
    const int64_t tokens = any({0, 1, 5, 130});
    const int64_t capacity = std::max(past, tokens) + any({0, 1, tokens});
    const int64_t size = any({1, 7, 64});
    const DType dtype = maybe() ? DType::kFloat32 : DType::kFloat16;
    const auto rest = maybe() ? AppendToCache::Rest::kPast : AppendToCache::Rest::kZeros;
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          return append_to_cache(b, x[0], swap_heads(b, x[1]), x[2], capacity, rest);
        },
        {random_tensor({2, 3, past, size}, 1, dtype), random_tensor({2, tokens, 3, size}, 2, dtype),
         whole({2}, 0, capacity - tokens)},
        0, {"AppendToCache"});
  }
}

TEST_F(AttentionTest, RaisesCapsMasksAndRepeatedHeads) {
  for (int round = 0; round < 36; ++round) {
    const int64_t queries = any({1, 3, 29});
    const int64_t keys = any({2, 18, 45});
    const double fill = maybe() ? -1e9 : -INFINITY;
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          const auto repeated = [&](Value* shared) {
            return reshape(b, broadcast_to(b, unsqueeze(b, swap_heads(b, shared), {2}), {2, 2, 3, keys, 8}),
                           {2, 6, keys, 8});
          };
          Value* scores = div(b, matmul(b, x[0], mul(b, transpose_matrices(b, repeated(x[1])), 1.5)), 0.9);
          if (round % 3 == 1) scores = mul(b, unary(b, UnaryKind::kTanh, div(b, scores, 2.0)), 2.0);
          if (round % 3 == 2) scores = unary(b, {UnaryKind::kScaledTanh, 3, 0.25}, scores);
          if (round % 2 == 0) scores = select(b, x[3], scores, b.scalar(DType::kFloat32, fill));
          if (round % 5 < 2) scores = add(b, scores, broadcast_to(b, x[4], {2, 1, queries, keys}));
          if (round % 4 < 2) scores = select(b, x[5], b.scalar(DType::kFloat32, fill), scores);
          return merge_heads(b, matmul(b, softmax(b, scores, -1), repeated(x[2])));
        },
        {random({2, 6, queries, 8}), random({2, keys, 2, 8}), random({2, keys, 2, 8}), flags({queries, keys}),
         random({2, 1, 1, keys}), flags({2, 1, queries, any({1, keys})})},
        5e-5, {"FusedAttention"});
  }
}

TEST_F(AttentionTest, HeadsThatAreTiledAreNotShared) {
  expect_matches_plain(
      [](Builder& b, const Values& x) {
        Value* tiled = tile(b, x[1], {1, 3, 1, 1});
        return matmul(b, softmax(b, matmul(b, x[0], transpose_matrices(b, tiled)), -1), tiled);
      },
      {random({1, 6, 5, 8}), random({1, 2, 7, 8})}, 5e-5, {"Broadcast", "FusedAttention"});
}

TEST_F(AttentionTest, RaisesEachSpellingOfTheRotaryEmbedding) {
  const Function by_element = [](Builder& b, const Values& x) {
    const Values halves = split_evenly(b, x[0], -1, 2);
    return add(b, mul(b, x[0], x[1]), mul(b, concat(b, {unary(b, UnaryKind::kNeg, halves[1]), halves[0]}, -1), x[2]));
  };
  expect_matches_plain(by_element, {random({2, 3, 5, 22}), random({5, 22}), random({2, 1, 5, 22})}, 1e-5, {"Rotary"});
  expect_matches_plain(by_element, {random({2, 3, 5, 22}), random({5, 1}), random({5, 22})});

  for (const bool are_neighbours : {false, true}) {
    expect_matches_plain(
        [&](Builder& b, const Values& x) {
          const auto member = [&](int64_t i) {
            return are_neighbours ? strided_slice(b, x[0], {{-1, i, 22, 2}}) : slice_axis(b, x[0], -1, 11 * i, 11);
          };
          const Values turned{sub(b, mul(b, x[1], member(0)), mul(b, member(1), x[2])),
                              add(b, mul(b, member(0), x[2]), mul(b, member(1), x[1]))};
          return are_neighbours ? reshape(b, stack(b, turned, -1), x[0]->shape()) : concat(b, turned, -1);
        },
        {random({2, 5, 3, 22}), random({5, 1, 11}), random({5, 1, 11})}, 1e-5, {"Rotary"});
  }
}

}  // namespace
}  // namespace redpoll::test
