// Attention over paged caches, for prompts and single tokens alike. Each page is multiplied where it lies, once for a
// block of queries and all the heads that share it.
//
// The keys are cut into parts at fixed positions. Each part has a softmax of its own, and those are joined in order. So
// a token's result is the same to the last bit, whatever else is in the run and however many threads there are.
#include "backends/cpu/attention/problem.hpp"
#include "backends/cpu/creators.hpp"
#include "ops/core/cached_attention.hpp"

namespace redpoll::cpu {
namespace {

// The scores of a block and a part stay in the nearest two caches, and are enough to pay for joining.
constexpr int64_t kPartKeys = 4 * kPageTokens;
constexpr int64_t kBlockRows = 24;

// With fewer blocks than this for each thread, the parts of a block are tasks of their own.
constexpr int64_t kMinBlocksPerThread = 4;

class PagedAttention {
 public:
  PagedAttention(const Strided<CachedAttention>& node, const Context& context, const Call& call)
      : op_(node.op),
        layer_(op_.layer),
        call_(call),
        p_(op_.attention, node.views, node.result, call),
        ukernels_(context.ukernels),
        threads_(context.threads),
        tokens_(p_.heads()[0] * p_.queries()),
        sharing_(p_.heads()[1] / layer_.heads),
        longest_(call.dims(op_.longest)),
        parts_(div_up(longest_, kPartKeys)),
        splits_(threads_.count() > 1 && parts_ > 1 && tokens_ * layer_.heads < kMinBlocksPerThread * threads_.count()),
        block_tokens_(splits_ ? 1 : std::clamp<int64_t>(kBlockRows / sharing_, 1, p_.queries())),
        rows_(block_tokens_ * sharing_),
        stride_(scratch_floats(kPartKeys + ukernels_.lanes)),
        query_floats_(scratch_floats(rows_ * layer_.key_size)),
        sum_floats_(scratch_floats(rows_ * layer_.value_size)),
        partial_floats_(sum_floats_ + scratch_floats(rows_ * int64_t{sizeof(RowWeights)} / kFloatBytes)),
        thread_floats_(query_floats_ + rows_ * stride_ + 2 * partial_floats_) {}

  Task task() && {
    const int64_t shared = splits_ ? checked_mul(tokens_ * layer_.heads * parts_, partial_floats_) : 0;
    const int64_t bytes = (threads_.count() * thread_floats_ + shared) * kFloatBytes + tokens_ * int64_t{sizeof(Block)};
    const double operations = 2 * products();
    const int64_t cache_bytes = longest_ * layer_.heads * layer_.head_bytes() / kPageTokens;
    return {std::move(*this), bytes, "paged", operations, 0, cache_bytes};
  }

  void operator()(std::byte* scratch) const {
    const std::span<const Block> blocks = find_blocks(scratch);
    const int64_t units = std::ssize(blocks) * layer_.heads;
    const auto block_of = [&](int64_t unit) { return blocks[unit % std::ssize(blocks)]; };
    const auto head_of = [&](int64_t unit) { return unit / std::ssize(blocks); };
    threads_.for_ranges(units, 4 * block_tokens_ * layer_.key_size, [&](int64_t first, int64_t last, int) {
      for (int64_t unit = first; unit < last; ++unit) append(block_of(unit), head_of(unit));
    });

    // A vector from memory takes about as long as eight multiply-adds.
    const int threads = threads_.worthwhile(products() * (8.0 / static_cast<double>(rows_) + 1) / 2 /
                                            static_cast<double>(ukernels_.lanes));
    const auto shared_partial = [&](int64_t unit, int64_t part) {
      return partial_at(as_floats(scratch) + threads_.count() * thread_floats_ +
                        (unit * parts_ + part) * partial_floats_);
    };
    if (splits_) {
      threads_.run(units * parts_, threads, [&](int64_t task, int thread) {
        const Unit unit(*this, block_of(task / parts_), head_of(task / parts_),
                        as_floats(scratch) + thread * thread_floats_);
        if (!unit.sees(task % parts_)) return;
        unit.load_queries();
        unit.attend(task % parts_, shared_partial(task / parts_, task % parts_));
      });
    }
    threads_.run(units, splits_ && parts_ < 16 ? 1 : threads, [&](int64_t task, int thread) {
      const Unit unit(*this, block_of(task), head_of(task), as_floats(scratch) + thread * thread_floats_);
      if (splits_) return unit.join([&](int64_t part) { return shared_partial(task, part); });
      unit.load_queries();
      unit.join([&](int64_t part) { return unit.attend(part, unit.own_partial()); });
    });
  }

 private:
  // Neighbouring tokens of one sequence, in one row of the batch.
  struct Block {
    const Segment* segment;
    int64_t position;
    int64_t batch_row;
    int64_t query;  // Within that row.
    int64_t tokens;
  };

  // For each row: the state of a softmax, and the sums of the values under its weights.
  struct Partial {
    float* sums;
    RowWeights* weights;
  };

  // A block and the heads that share one head of the cache. Its rows are the block's tokens for each of those in turn.
  class Unit {
   public:
    Unit(const PagedAttention& all, const Block& block, int64_t head, float* scratch)
        : all_(all),
          layer_(all.layer_),
          block_(block),
          head_(head),
          rows_(block.tokens * all.sharing_),
          queries_(scratch),
          scores_(scratch + all.query_floats_) {
      const KeyBand band = all.op_.attention.band_at(block.position, block.segment->end());
      first_key_ = band.first(0) / kPageTokens * kPageTokens;
      last_key_ = band.last(block.tokens - 1);
    }

    bool sees(int64_t part) const { return part * kPartKeys < last_key_ && (part + 1) * kPartKeys > first_key_; }
    Partial own_partial() const { return all_.partial_at(scores_ + all_.rows_ * all_.stride_); }

    void load_queries() const {
      for (int64_t row = 0; row < rows_; ++row) {
        std::copy_n(all_.p_.query(head_of(row), block_.query + row % block_.tokens), layer_.key_size,
                    queries_ + row * layer_.key_size);
      }
    }

    Partial attend(int64_t part, const Partial& result) const {
      const Microkernels& ukernels = all_.ukernels_;
      const Segment& segment = *block_.segment;
      const int64_t first = std::max(part * kPartKeys, first_key_);
      const int64_t last = std::min((part + 1) * kPartKeys, last_key_);
      const auto keys = [&](int64_t position) { return segment.key(layer_, head_, position); };
      const auto values = [&](int64_t position) { return segment.value(layer_, head_, position); };
      for (int64_t key = first, next = first + kPageTokens; key < last; key = std::exchange(next, next + kPageTokens)) {
        // The page has whole vectors, and the scores of positions that are not written yet are never looked at.
        const int64_t count = round_up(std::min(next, last) - key, ukernels.lanes);
        ukernels.gemm_cached(
            {queries_, layer_.key_size}, rows_,
            {layer_.dtype, keys(key), layer_.key_size, count, kPageTokens, next < last ? keys(next) : values(first)},
            {scores_ + key - first, all_.stride_}, false);
      }
      weigh(first, last, result.weights);
      for (int64_t key = first, next = first + kPageTokens; key < last; key = std::exchange(next, next + kPageTokens)) {
        const std::byte* upcoming = next < last        ? values(next)
                                    : next < last_key_ ? keys(next)
                                                       : segment.key(layer_, (head_ + 1) % layer_.heads, first_key_);
        ukernels.gemm_cached(
            {scores_ + key - first, all_.stride_}, rows_,
            {layer_.dtype, values(key), std::min(next, last) - key, layer_.value_size, layer_.value_size, upcoming},
            {result.sums, layer_.value_size}, key > first);
      }
      return result;
    }

    // Joins the parts that the block sees, and writes its results.
    void join(FunctionRef<Partial(int64_t part)> partial_of) const {
      const AttentionProblem& p = all_.p_;
      const int64_t size = layer_.value_size;
      const Partial whole = all_.partial_at(own_partial().sums + all_.partial_floats_);
      std::fill_n(whole.sums, rows_ * size, 0.0F);
      std::fill_n(whole.weights, rows_, RowWeights{-INFINITY, 0});
      for (int64_t part = first_key_ / kPartKeys; sees(part); ++part) {
        const Partial next = partial_of(part);
        for (int64_t row = 0; row < rows_; ++row)
          all_.ukernels_.join_weighted(next.weights[row], next.sums + row * size, size, whole.weights[row],
                                       whole.sums + row * size);
      }
      for (int64_t row = 0; row < rows_; ++row) {
        const Extents head = head_of(row);
        const float share = p.share(head, whole.weights[row]);
        float* const result = p.result().at(head) + (block_.query + row % block_.tokens) * p.result().row_stride();
        all_.ukernels_.apply_shares({whole.sums + row * size}, &share, 1, size, {result});
      }
    }

   private:
    Extents head_of(int64_t row) const { return {block_.batch_row, head_ * all_.sharing_ + row / block_.tokens}; }

    void weigh(int64_t first, int64_t last, RowWeights* weights) const {
      // Masks count keys from the start of the longest sequence, and queries from that of the batch's row.
      const int64_t padding = all_.longest_ - block_.segment->end();
      const KeyBand band = all_.op_.attention.band_at(padding + block_.position - block_.query, all_.longest_);
      for (int64_t row = 0; row < rows_; row += block_.tokens) {
        Scores scores{scores_ + row * all_.stride_, block_.tokens, last - first, all_.stride_};
        AttentionProblem::Masks masks;
        all_.p_.describe(scores, head_of(row), band, block_.query, padding + first, masks);
        all_.ukernels_.finish_scores(scores, weights + row);
        all_.ukernels_.weigh_scores(scores, weights + row);
      }
    }

    const PagedAttention& all_;
    const CacheLayer& layer_;
    Block block_;
    int64_t head_;
    int64_t rows_;
    float* queries_;
    float* scores_;
    int64_t first_key_;  // The start of a page.
    int64_t last_key_;
  };

  Partial partial_at(float* floats) const { return {floats, reinterpret_cast<RowWeights*>(floats + sum_floats_)}; }

  // Multiplications, if each sequence is the longest and its attention is causal.
  double products() const {
    return static_cast<double>(tokens_ * p_.heads()[1] * (layer_.key_size + layer_.value_size)) *
           static_cast<double>(longest_ - std::min(p_.queries(), longest_) / 2);
  }

  // They follow all else in the scratch memory.
  std::span<const Block> find_blocks(std::byte* scratch) const {
    const int64_t shared = splits_ ? tokens_ * layer_.heads * parts_ * partial_floats_ : 0;
    auto* const blocks = reinterpret_cast<Block*>(as_floats(scratch) + threads_.count() * thread_floats_ + shared);
    size_t count = 0;
    int64_t token = 0;
    for (const Segment& segment : CachedAttention::segments(call_, tokens_, longest_)) {
      for (int64_t position = segment.start; position < segment.end();) {
        const int64_t query = token % p_.queries();
        const int64_t tokens = std::min({block_tokens_, segment.end() - position, p_.queries() - query});
        blocks[count++] = {&segment, position, token / p_.queries(), query, tokens};
        position += tokens;
        token += tokens;
      }
    }
    return {blocks, count};
  }

  void append(const Block& block, int64_t head) const {
    for (int64_t i = 0; i < block.tokens; ++i) {
      const Extents index{block.batch_row, head, block.query + i};
      ukernels_.from_floats(layer_.dtype, p_.operand(Attention::kValues).at(index),
                            block.segment->value(layer_, head, block.position + i), layer_.value_size);
      const float* key = p_.operand(Attention::kKeys).at(index);
      std::byte* column = block.segment->key(layer_, head, block.position + i);
      if (layer_.dtype == DType::kFloat16) {
        write_column(key, reinterpret_cast<std::uint16_t*>(column));
      } else {
        write_column(key, reinterpret_cast<float*>(column));
      }
    }
  }

  template <class T>
  void write_column(const float* key, T* column) const {
    std::array<T, 128> run;
    for (int64_t first = 0; first < layer_.key_size; first += std::ssize(run)) {
      const int64_t count = std::min(std::ssize(run), layer_.key_size - first);
      ukernels_.from_floats(layer_.dtype, key + first, run.data(), count);
      for (int64_t i = 0; i < count; ++i) column[(first + i) * kPageTokens] = run[i];
    }
  }

  const CachedAttention& op_;
  const CacheLayer& layer_;
  const Call& call_;
  AttentionProblem p_;
  const Microkernels& ukernels_;
  Threads threads_;
  int64_t tokens_;
  int64_t sharing_;  // Heads of queries for each of the cache.
  int64_t longest_;
  int64_t parts_;
  bool splits_;
  int64_t block_tokens_;
  int64_t rows_;    // Of a full block.
  int64_t stride_;  // Of the scores.
  int64_t query_floats_;
  int64_t sum_floats_;
  int64_t partial_floats_;
  int64_t thread_floats_;
};

Task prepare_paged(const Strided<CachedAttention>& node, const Context& context, const Call& call) {
  return PagedAttention(node, context, call).task();
}

}  // namespace

std::unique_ptr<Kernel> create_cached_attention(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_paged);
}

}  // namespace redpoll::cpu
