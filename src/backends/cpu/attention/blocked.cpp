// Attention for prompts. A task packs one head's keys and values, and takes its queries a block at a time, so the
// scores stay in the cache. A block is multiplied only with the panels of keys that some query in it sees.
#include <new>

#include "backends/cpu/attention/problem.hpp"

namespace redpoll::cpu {
namespace {

// A block's scores share the first-level cache with a panel where they can, but fewer rows would not pay for that.
constexpr int64_t kMinBlockQueries = 24;
constexpr int64_t kMaxBlockQueries = 48;
constexpr int64_t kBlockFloats = 4096;

// So many rows of a panel of values stay in the first-level cache while the block's tiles pass over them.
constexpr int64_t kMaxKeysAtOnce = 256;

// The softmax of a block cannot be stopped, which bounds its scores where the keys are very many.
int64_t block_rows_for(int64_t keys, int64_t mr) {
  return std::min(std::clamp(kBlockFloats / keys / mr * mr, kMinBlockQueries, kMaxBlockQueries),
                  div_up(2 * kMaxUncountedCycles, keys));
}

class BlockedAttention {
 public:
  BlockedAttention(AttentionProblem problem, const Context& context)
      : p_(std::move(problem)),
        ukernels_(context.ukernels),
        threads_(context.threads),
        stride_(scratch_floats(p_.keys() + ukernels_.lanes)),
        block_rows_(std::min(p_.queries(), block_rows_for(std::max<int64_t>(p_.keys(), 1), ukernels_.mr))),
        key_floats_(packed_size(p_.key_size(), p_.keys())),
        value_floats_(packed_size(p_.keys(), p_.value_size())),
        floats_per_thread_(
            checked_add(checked_add(kHeaderFloats + key_floats_, value_floats_), checked_mul(block_rows_, stride_))) {}

  int64_t scratch_bytes() const {
    return checked_mul(checked_add(p_.band_floats(), checked_mul(floats_per_thread_, threads_.count())), kFloatBytes);
  }

  void operator()(std::byte* scratch) const {
    const std::span<const KeyBand> bands = p_.find_bands(scratch);
    const int64_t blocks = div_up(p_.queries(), block_rows_);
    // Two vector multiply-adds a cycle, and the softmax costs about as much as 32 more of them for each vector.
    const int64_t cycles = block_rows_ * (p_.keys() + 1) * (p_.key_size() + p_.value_size() + 32) / ukernels_.lanes / 2;
    const auto header = [&](int thread) { return as_floats(scratch) + p_.band_floats() + thread * floats_per_thread_; };
    for (int thread = 0; thread < threads_.count(); ++thread) {
      float* const keys = header(thread) + kHeaderFloats;
      new (header(thread)) Packed{keys, keys + key_floats_};
    }
    threads_.for_ranges(p_.heads().product() * blocks, cycles, [&](int64_t first, int64_t last, int thread) {
      Packed& packed = *std::launder(reinterpret_cast<Packed*>(header(thread)));
      for (int64_t task = first; task < last; ++task) {
        const Extents head = unravel(task / blocks, p_.heads());
        const KeyBand& band = AttentionProblem::band_of(bands, head);
        if (task == first || task % blocks == 0) pack(head, band, packed);
        const int64_t row = task % blocks * block_rows_;
        attend({head, band, row, std::min(block_rows_, p_.queries() - row)}, packed, packed.values + value_floats_);
      }
    });
  }

 private:
  // The keys and values in [first, first + count), and where they came from. This heads each thread's scratch memory,
  // because the thread's next range of tasks mostly goes on with the same head.
  struct Packed {
    float* keys;
    float* values;
    const float* key_source = nullptr;
    const float* value_source = nullptr;
    int64_t first = 0;
    int64_t count = 0;
  };

  static constexpr int64_t kHeaderFloats = round_up(sizeof(Packed), kAlignment) / kFloatBytes;

  struct Block {
    const Extents& head;
    const KeyBand& band;
    int64_t row;
    int64_t rows;
  };

  using RowOffsets = std::array<int64_t, kMaxBlockQueries>;
  using Weights = std::array<RowWeights, kMaxBlockQueries>;

  int64_t packed_size(int64_t k, int64_t n) const {
    return scratch_floats(checked_mul(k, round_up(n, ukernels_.lanes)));
  }

  // Heads that share their keys and values follow one another, and find them packed already.
  void pack(const Extents& head, const KeyBand& band, Packed& packed) const {
    const int64_t first = band.first(0);
    const int64_t count = std::max<int64_t>(band.last(p_.queries() - 1) - first, 0);
    const Matrix keys = p_.key_matrix(head, first, count);
    const Matrix values = p_.value_matrix(head, first, count);
    if (count != packed.count || keys.data != packed.key_source) ukernels_.pack(keys, packed.keys);
    if (count != packed.count || values.data != packed.value_source) ukernels_.pack(values, packed.values);
    packed = {packed.keys, packed.values, keys.data, values.data, first, count};
  }

  static Panel left_operand(const float* a, int64_t rows, int64_t stride, RowOffsets& offsets) {
    static constexpr int64_t kOneTap = 0;
    for (int64_t i = 0; i < rows; ++i) offsets[i] = i * stride;
    return {.a = a, .row_offsets = offsets.data(), .m = rows, .tap_offsets = &kOneTap, .taps = 1};
  }

  // Here and below, `first` and `last` count packed keys.
  void multiply_keys(const Block& block, const Packed& packed, int64_t first, int64_t last, float* scores) const {
    RowOffsets offsets;
    Panel panel = left_operand(p_.query(block.head, block.row), block.rows,
                               p_.operand(Attention::kQueries).row_stride(), offsets);
    panel.k = p_.key_size();
    for (int64_t key = first; key < last; key += ukernels_.nr) {
      panel.n = std::min(ukernels_.nr, round_up(packed.count - key, ukernels_.lanes));  // The scores have room.
      panel.weights = packed.keys + key * panel.k;
      panel.upcoming = packed.keys + (key + panel.n) * panel.k;
      ukernels_.gemm_f32(panel, {.c = scores + key - first, .stride = stride_});
      count_work(panel.m * panel.k);
    }
  }

  void multiply_values(const Block& block, const Packed& packed, int64_t first, int64_t last, const float* weights,
                       float* sums) const {
    RowOffsets offsets;
    Panel panel = left_operand(weights, block.rows, stride_, offsets);
    for (int64_t key = first; key < last; key += kMaxKeysAtOnce) {
      panel.a = weights + key - first;
      panel.k = std::min(kMaxKeysAtOnce, last - key);
      for (int64_t column = 0; column < p_.value_size(); column += ukernels_.nr) {
        panel.n = std::min(ukernels_.nr, p_.value_size() - column);
        const float* values = packed.values + column * packed.count + key * round_up(panel.n, ukernels_.lanes);
        panel.weights = values;
        panel.upcoming = column + panel.n < p_.value_size() ? values + panel.n * packed.count : values;
        ukernels_.gemm_f32(panel, {.c = sums + column, .stride = p_.result().row_stride(), .accumulate = key > first});
        count_work(panel.m * panel.k);
      }
    }
  }

  void attend(const Block& block, const Packed& packed, float* scratch) const {
    const int64_t first = (block.band.first(block.row) - packed.first) / ukernels_.nr * ukernels_.nr;
    const int64_t last = block.band.last(block.row + block.rows - 1) - packed.first;
    multiply_keys(block, packed, first, last, scratch);

    Scores scores{.data = scratch, .rows = block.rows, .length = last - first, .stride = stride_};
    AttentionProblem::Masks masks;
    p_.describe(scores, block.head, block.band, block.row, packed.first + first, masks);
    Weights weights;
    ukernels_.finish_scores(scores, weights.data());
    if (p_.options().result != AttentionOptions::Result::kScores) ukernels_.weigh_scores(scores, weights.data());

    const int64_t stride = p_.result().row_stride();
    float* const result = p_.result().at(block.head) + block.row * stride;
    if (p_.options().result != AttentionOptions::Result::kSums)
      return show_scores(block, scores, packed.first + first, weights, result);
    multiply_values(block, packed, first, last, scratch, result);
    // The sums are fewer than the weights, so it is they that are divided by the total.
    std::array<float, kMaxBlockQueries> shares;
    for (int64_t i = 0; i < block.rows; ++i) shares[i] = p_.share(block.head, weights[i]);
    ukernels_.apply_shares({result, stride}, shares.data(), block.rows, p_.value_size(), {result, stride});
  }

  // The first column of `scores` is that of key `origin`.
  void show_scores(const Block& block, const Scores& scores, int64_t origin, const Weights& weights,
                   float* result) const {
    const bool are_weights = p_.options().result == AttentionOptions::Result::kWeights;
    for (int64_t i = 0; i < block.rows; ++i, result += p_.result().row_stride()) {
      const int64_t first = block.band.first(block.row + i);
      const float share = are_weights ? p_.share(block.head, weights[i]) : 1;
      std::fill_n(result, p_.keys(), are_weights ? 0 * share : -INFINITY);
      ukernels_.apply_shares({scores.data + i * stride_ + first - origin}, &share, 1,
                             block.band.last(block.row + i) - first, {result + first});
    }
  }

  AttentionProblem p_;
  const Microkernels& ukernels_;
  Threads threads_;
  int64_t stride_;  // Of the scores.
  int64_t block_rows_;
  int64_t key_floats_;
  int64_t value_floats_;
  int64_t floats_per_thread_;
};

}  // namespace

Task prepare_blocked_attention(AttentionProblem problem, const Context& context) {
  return attention_task<BlockedAttention>(std::move(problem), context, "blocked");
}

}  // namespace redpoll::cpu
