// Attention over paged caches, for prompts and single tokens alike: how its units are divided among threads.
#include "backends/cpu/attention/paged_unit.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// With fewer units than this for each thread, the parts of a unit are tasks of their own.
constexpr int64_t kMinUnitsPerThread = 4;

// Fewer parts than this are joined sooner than another thread is woken.
constexpr int64_t kMinSharedJoins = 16;

// The scratch memory holds that of each thread's unit, then the results of parts that are tasks, and then the blocks.
class PagedAttention {
 public:
  PagedAttention(const Strided<CachedAttention>& node, const Context& context, const Call& call)
      : call_(call),
        threads_(context.threads),
        heads_(node.op.layer.heads),
        tokens_(call.dims(node.views[0].shape[0]) * call.dims(node.views[0].shape[2])),
        parts_(div_up(call.dims(node.op.longest), kPartKeys)),
        splits_(threads_.count() > 1 && parts_ > 1 && tokens_ * heads_ < kMinUnitsPerThread * threads_.count()),
        p_(node, context, call, splits_ ? 1 : tokens_),
        parts_start_(threads_.count() * p_.unit_floats()),
        blocks_start_(parts_start_ + (splits_ ? checked_mul(tokens_ * heads_ * parts_, p_.partial_floats()) : 0)) {}

  Task task() && {
    const int64_t bytes = blocks_start_ * kFloatBytes + tokens_ * int64_t{sizeof(TokenBlock)};
    const double operations = 2 * products();
    const int64_t cache_bytes = p_.longest * heads_ * p_.op.layer.head_bytes() / kPageTokens;
    return {std::move(*this), bytes, "paged", operations, 0, cache_bytes};
  }

  void operator()(std::byte* scratch) const {
    const std::span<const TokenBlock> blocks = find_blocks(as_floats(scratch) + blocks_start_);
    const int64_t units = std::ssize(blocks) * heads_;
    // No unit then reads what another appends, and a sequence's heads are neighbours in memory. Otherwise the blocks of
    // one head follow one another, since they read the same keys.
    const bool are_apart = blocks.size() == call_.segments->size();
    const auto place = [&](int64_t unit) -> PagedUnit::Place {
      if (are_apart) return {blocks[unit / heads_], unit % heads_};
      return {blocks[unit % std::ssize(blocks)], unit / std::ssize(blocks)};
    };
    const auto unit_at = [&](int64_t unit, int thread) {
      return PagedUnit(p_, place(unit), place((unit + 1) % units), are_apart,
                       as_floats(scratch) + thread * p_.unit_floats());
    };
    if (!are_apart) {
      threads_.for_ranges(units, 4 * p_.block_tokens * p_.op.layer.key_size,
                          [&](int64_t first, int64_t last, int thread) {
                            for (int64_t unit = first; unit < last; ++unit) unit_at(unit, thread).append();
                          });
    }

    // A vector from memory takes about as long as eight multiply-adds, of which a cycle has two.
    const double vectors = products() / static_cast<double>(p_.ukernels.lanes);
    const int threads = threads_.worthwhile(vectors * (8 / static_cast<double>(p_.rows) + 1) / 2);
    if (splits_) return run_parts(units, threads, as_floats(scratch) + parts_start_, unit_at);
    threads_.run(units, threads, [&](int64_t task, int thread) {
      const PagedUnit unit = unit_at(task, thread);
      unit.load_queries();
      unit.finish([&](int64_t part) { return unit.attend(part); });
    });
  }

 private:
  void run_parts(int64_t units, int threads, float* results, FunctionRef<PagedUnit(int64_t, int)> unit_at) const {
    const auto partial = [&](int64_t task) { return p_.partial_at(results + task * p_.partial_floats()); };
    threads_.run(units * parts_, threads, [&](int64_t task, int thread) {
      const PagedUnit unit = unit_at(task / parts_, thread);
      if (!unit.sees(task % parts_)) return;
      unit.load_queries();
      unit.attend(task % parts_, partial(task));
    });
    threads_.run(units, parts_ < kMinSharedJoins ? 1 : threads, [&](int64_t unit, int thread) {
      unit_at(unit, thread).finish([&](int64_t part) { return partial(unit * parts_ + part); });
    });
  }

  // Multiplications, if each sequence is the longest and its attention is causal.
  double products() const {
    const CacheLayer& layer = p_.op.layer;
    const int64_t keys = p_.longest - std::min(p_.operands.queries(), p_.longest) / 2;
    return static_cast<double>(tokens_ * heads_ * p_.sharing * (layer.key_size + layer.value_size)) *
           static_cast<double>(keys);
  }

  std::span<const TokenBlock> find_blocks(float* scratch) const {
    auto* const blocks = reinterpret_cast<TokenBlock*>(scratch);
    const int64_t queries = p_.operands.queries();
    size_t count = 0;
    int64_t token = 0;
    for (const Segment& segment : CachedAttention::segments(call_, tokens_, p_.longest)) {
      for (int64_t position = segment.start; position < segment.end();) {
        const int64_t tokens = std::min({p_.block_tokens, segment.end() - position, queries - token % queries});
        blocks[count++] = {&segment, position, token / queries, token % queries, tokens};
        position += tokens;
        token += tokens;
      }
    }
    return {blocks, count};
  }

  const Call& call_;
  Threads threads_;
  int64_t heads_;  // Of the cache.
  int64_t tokens_;
  int64_t parts_;
  bool splits_;
  PagedProblem p_;
  int64_t parts_start_;  // In floats, as is the next.
  int64_t blocks_start_;
};

Task prepare_paged(const Strided<CachedAttention>& node, const Context& context, const Call& call) {
  return PagedAttention(node, context, call).task();
}

}  // namespace

std::unique_ptr<Kernel> create_cached_attention(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_paged);
}

}  // namespace redpoll::cpu
