// Attention over paged caches, against ordinary attention over the whole of each sequence.
#include "harness.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/cached_attention.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::test {
namespace {

// A token is one row, of its queries, keys and values.
struct CachedLayer {
  int64_t width() const { return (heads + cache.heads) * cache.key_size + cache.heads * cache.value_size; }

  AttentionOperands operands(Builder& b, Value* x) const {
    const Values parts =
        split(b, x, 2, {heads * cache.key_size, cache.heads * cache.key_size, cache.heads * cache.value_size});
    AttentionOperands all{split_heads(b, parts[0], heads), split_heads(b, parts[1], cache.heads),
                          split_heads(b, parts[2], cache.heads)};
    if (has_sinks) all.sinks = b.constant(random_tensor({heads}));
    return all;
  }

  Value* whole(Builder& b, Value* x, Value* mask = nullptr) const {
    AttentionOperands all = operands(b, x);
    if (mask != nullptr) all.masks = {{mask}};
    for (Value** kept : {&all.keys, &all.values})
      *kept = cast(b, explicit_cast(b, *kept, cache.dtype), DType::kFloat32);
    return merge_heads(b, attention(b, all, options));
  }

  // Inputs: the new tokens, and a mask of [batch, 1, tokens, longest].
  Function cached(bool is_masked = false) const {
    return [*this, is_masked](Builder& b, const Values& x) {
      AttentionOperands all = operands(b, reshape(b, x[0], {x[0]->dim(0), x[0]->dim(1), width()}));
      if (is_masked) all.masks = {{x[1]}};
      return merge_heads(b, cached_attention(b, all, options, cache, x[1]->dim(3)));
    };
  }

  int64_t heads;
  CacheLayer cache;
  AttentionOptions options{.after = 0};
  bool has_sinks = false;
};

// Sequences that get their tokens a few at a time.
class Conversations {
 public:
  Conversations(const CachedLayer& layer, const std::optional<Way>& way, int threads, Tensors tokens)
      : width_(layer.width()),
        tokens_(std::move(tokens)),
        caches_(tokens_.size()),
        results_(tokens_.size()),
        compiled_(layer.cached(), {tokens_[0], Tensor(DType::kFloat32, {1, 1, 1, 1})}, way, {1, 3}, threads) {
    layout_.add(layer.cache);
  }

  void append(const Sizes& counts) {
    std::vector<float> rows;
    std::vector<Segment> segments;
    for (size_t i = 0; i < counts.size(); ++i) {
      caches_[i].reserve(counts[i], layout_, MemoryBudget(0), compiled_.page_store());
      const std::span own = tokens_[i].values<float>().subspan(caches_[i].length() * width_, counts[i] * width_);
      rows.insert(rows.end(), own.begin(), own.end());
      segments.push_back(caches_[i].extend(counts[i]));
    }
    const int64_t total = std::ssize(rows) / width_;
    const Tensor mask(DType::kFloat32, {1, 1, 1, std::ranges::max(segments, {}, &Segment::end).end()});
    const std::vector<double> all = values_of(compiled_({Tensor::view(rows, {1, total, width_}), mask}, segments));
    auto next = all.begin();
    for (size_t i = 0; i < counts.size(); ++i) {
      const auto first = std::exchange(next, next + counts[i] * std::ssize(all) / total);
      results_[i].insert(results_[i].end(), first, next);
    }
  }

  Tensor result(size_t i) const {
    return floats({1, caches_[i].length(), std::ssize(results_[i]) / caches_[i].length()}, results_[i]);
  }
  std::vector<std::string> steps() const { return compiled_.steps(); }

 private:
  int64_t width_;
  Tensors tokens_;
  CacheLayout layout_;
  std::vector<PagedCache> caches_;
  std::vector<std::vector<double>> results_;
  Compiled compiled_;
};

class PagedCaches : public Seeded {
 protected:
  CachedLayer any_layer() {
    const int64_t shared = any({1, 2});
    CachedLayer layer{
        shared * any({1, 2, 3, 7}),
        {any({0, 1}) == 0 ? DType::kFloat16 : DType::kFloat32, shared, any({3, 16, 40}), any({5, 32, 72})}};
    if (any({0, 1}) == 0) layer.options.before = any({0, 17, 70});
    layer.options.cap = static_cast<float>(any({0, 2}));
    layer.has_sinks = any({0, 0, 1}) == 1;
    return layer;
  }

  static Tensor whole(const CachedLayer& layer, const Tensor& tokens) {
    return Compiled([&](Builder& b, const Values& x) { return layer.whole(b, x[0]); }, {tokens},
                    runnable_isas().back())({tokens});
  }
};

TEST_F(PagedCaches, SequencesOfUnequalLengthsGetTheirOwnAttention) {
  for (int trial = 0; trial < 8; ++trial) {
    const CachedLayer layer = any_layer();
    const Tensors tokens{random({1, 262, layer.width()}), random({1, 67, layer.width()})};
    const Tensors want{whole(layer, tokens[0]), whole(layer, tokens[1])};
    for (const Way& way : ways()) {
      SCOPED_TRACE(text("trial {} on {}", trial, way.name()));
      Conversations all(layer, way, 1 + trial % 2 * 2, tokens);
      for (const Sizes& counts : {Sizes{1, 63}, Sizes{254, 1}, Sizes{3, 2}, Sizes{1}, Sizes{1, 1}, Sizes{2}})
        all.append(counts);
      EXPECT_TRUE(is_close(all.result(0), want[0], 2e-5));
      EXPECT_TRUE(is_close(all.result(1), want[1], 2e-5));
      EXPECT_EQ(all.steps(), std::vector<std::string>{way.is_gpu() ? "Region" : "CachedAttention"});
    }
  }
}

TEST_F(PagedCaches, ThePlainEvaluationIsOrdinaryAttentionToo) {
  for (int trial = 0; trial < 4; ++trial) {
    const CachedLayer layer = any_layer();
    const Tensors tokens{random({1, 66, layer.width()}), random({1, 3, layer.width()})};
    Conversations all(layer, std::nullopt, 1, tokens);
    for (const Sizes& counts : {Sizes{63, 1}, Sizes{3, 2}}) all.append(counts);
    for (size_t i = 0; i < 2; ++i) EXPECT_TRUE(is_close(all.result(i), whole(layer, tokens[i]), 2e-5));
  }
}

TEST_F(PagedCaches, NoBitDependsOnHowTokensAreDividedOrOnThreads) {
  for (const bool has_window : {false, true}) {
    CachedLayer layer{3, {DType::kFloat16, 1, 8, 8}};
    if (has_window) layer.options.before = 300;
    const Tensors tokens{random({1, 530, layer.width()})};
    for (const Isa isa : runnable_isas()) {
      Conversations at_once(layer, isa, 1, tokens);
      at_once.append({530});
      Conversations in_pieces(layer, isa, 3, tokens);
      for (const int64_t count : {5, 250, 1, 1, 1, 269, 1, 2}) in_pieces.append({count});
      EXPECT_TRUE(is_close(in_pieces.result(0), at_once.result(0), 0)) << name_of(isa);
    }
  }
}

// The second row of the batch has five tokens fewer, and so five columns of padding.
TEST_F(PagedCaches, AMaskEndsWithItsSequence) {
  const CachedLayer layer{2, {DType::kFloat32, 2, 4, 4}};
  const Tensor tokens = random({2, 7, layer.width()});
  const Tensor mask = random({2, 1, 7, 7});
  const Function last_two = [&](Builder& b, const Values& x) {
    const auto row = [&](int64_t i, int64_t first) {
      Value* own = slice(b, x[0], {i, first, 0}, {1, -1, -1});
      return slice_axis(b, layer.whole(b, own, slice(b, x[1], {i, 0, first, first}, {1, 1, -1, -1})), 1, 5 - first, 2);
    };
    return concat(b, {row(0, 0), row(1, 5)}, 0);
  };
  const auto part = [](const Tensor& x, const Shape& begin, const Shape& size) {
    return Compiled([&](Builder& b, const Values& in) { return slice(b, in[0], begin, size); }, {x}, std::nullopt)({x});
  };
  std::vector<std::optional<Way>> all{std::nullopt};
  for (const Way& way : ways()) all.emplace_back(way);
  for (const std::optional<Way>& way : all) {
    CacheLayout layout;
    layout.add(layer.cache);
    std::array<PagedCache, 2> caches;
    const Tensors first{part(tokens, {0, 0, 0}, {1, 5, -1}), part(mask, {0, 0, 0, 0}, {1, 1, 5, 5})};
    const Compiled compiled(layer.cached(true), first, way, {0, 1, 2, 3});
    for (PagedCache& cache : caches) cache.reserve(7, layout, MemoryBudget(0), compiled.page_store());
    compiled(first, std::array{caches[0].extend(5)});
    const Tensors next{part(tokens, {0, 5, 0}, {2, 2, -1}), part(mask, {0, 0, 5, 0}, {2, 1, 2, 7})};
    const Tensor got = compiled(next, std::array{caches[0].extend(2), caches[1].extend(2)});
    EXPECT_TRUE(is_close(got, Compiled(last_two, {tokens, mask}, std::nullopt)({tokens, mask}), 2e-5));
  }
}

TEST(PagedCache, ACopySharesAllButThePageThatItWritesTo) {
  CacheLayout layout;
  const CacheLayer layer = layout.add({DType::kFloat32, 1, 1, 1});
  const MemoryBudget memory(0);
  const auto pages = [&, before = memory.available()] { return (before - memory.available()) / layout.page_bytes(); };
  PagedCache first;
  first.reserve(130, layout, memory);
  const Segment written = first.extend(130);
  *written.value(layer, 0, 64) = std::byte{7};
  PagedCache second = first;
  second.truncate(65);
  EXPECT_EQ(pages(), 3);
  second.reserve(1, layout, memory);
  EXPECT_EQ(pages(), 4);
  std::byte* own = second.extend(1).value(layer, 0, 64);
  EXPECT_TRUE(own != written.value(layer, 0, 64) && *own == std::byte{7});
  first.truncate(0);
  EXPECT_EQ(pages(), 2);
}

TEST(PagedCache, ARunWithoutItsSequencesIsRefused) {
  const CachedLayer layer{1, {DType::kFloat32, 1, 2, 2}};
  const Tensors inputs{random_tensor({1, 2, layer.width()}), random_tensor({1, 1, 1, 2})};
  const Compiled compiled(layer.cached(), inputs, Isa::kPortable);
  EXPECT_TRUE(mentions(error_of<InputError>([&] { compiled(inputs); }), {"2 tokens", "have 0"}));
}

}  // namespace
}  // namespace redpoll::test
