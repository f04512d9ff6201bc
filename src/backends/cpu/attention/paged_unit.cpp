#include "backends/cpu/attention/paged_unit.hpp"

namespace redpoll::cpu {
namespace {

template <class T>
void write_key(const Microkernels& ukernels, const CacheLayer& layer, const float* key, std::byte* column) {
  std::array<T, 128> run;
  for (int64_t first = 0; first < layer.key_size; first += std::ssize(run)) {
    const int64_t count = std::min<int64_t>(std::ssize(run), layer.key_size - first);
    ukernels.from_floats(layer.dtype, key + first, run.data(), count);
    for (int64_t i = 0; i < count; ++i) reinterpret_cast<T*>(column)[(first + i) * kPageTokens] = run[i];
  }
}

}  // namespace

PagedProblem::PagedProblem(const Strided<CachedAttention>& node, const Context& context, const Call& call,
                           int64_t most_tokens)
    : op(node.op),
      ukernels(context.ukernels),
      operands(op.attention, node.views, node.result, call),
      longest(call.dims(op.longest)),
      sharing(operands.heads()[1] / op.layer.heads),
      // Two dozen rows are enough to pay for reading a page.
      block_tokens(std::clamp<int64_t>(24 / sharing, 1, std::min(most_tokens, operands.queries()))),
      rows(block_tokens * sharing),
      score_stride(scratch_floats(kPartKeys + ukernels.lanes)),
      query_floats(scratch_floats(rows * op.layer.key_size)),
      sum_floats(scratch_floats(rows * op.layer.value_size)) {}

PagedUnit::PagedUnit(const PagedProblem& problem, const Place& place, const Place& next, bool appends, float* scratch)
    : p_(problem),
      layer_(problem.op.layer),
      block_(place.block),
      head_(place.head),
      next_(next),
      appends_(appends),
      rows_(block_.tokens * problem.sharing),
      queries_(scratch),
      scores_(scratch + problem.query_floats),
      first_key_(first_key(block_)),
      last_key_(problem.op.attention.band_at(block_.position, block_.segment->end()).last(block_.tokens - 1)) {}

int64_t PagedUnit::first_key(const TokenBlock& block) const {
  const int64_t first = p_.op.attention.band_at(block.position, block.segment->end()).first(0);
  return std::min(first, block.position) / kPageTokens * kPageTokens;
}

void PagedUnit::append() const {
  const auto write = layer_.dtype == DType::kFloat16 ? write_key<std::uint16_t> : write_key<float>;
  for (int64_t i = 0; i < block_.tokens; ++i) {
    const Extents index{block_.batch_row, head_, block_.query + i};
    const int64_t position = block_.position + i;
    write(p_.ukernels, layer_, p_.operands.operand(Attention::kKeys).at(index),
          block_.segment->key(layer_, head_, position));
    p_.ukernels.from_floats(layer_.dtype, p_.operands.operand(Attention::kValues).at(index),
                            block_.segment->value(layer_, head_, position), layer_.value_size);
  }
}

void PagedUnit::load_queries() const {
  for (int64_t row = 0; row < rows_; ++row) {
    std::copy_n(p_.operands.query(head_of(row), block_.query + row % block_.tokens), layer_.key_size,
                queries_ + row * layer_.key_size);
  }
}

// The page of keys that the thread will read `distance` positions after the part that ends at `end`.
const std::byte* PagedUnit::keys_after(int64_t end, int64_t distance) const {
  if (end + distance < last_key_) return block_.segment->key(layer_, head_, end + distance);
  const int64_t position = first_key(next_.block) + distance - round_up(last_key_ - end, kPageTokens);
  return next_.block.segment->key(layer_, next_.head, position < next_.block.segment->end() ? position : 0);
}

// While a page's keys are multiplied its values are fetched, and while those are, keys for the next part. A short last
// page fetches little, so the keys that come next are asked for again.
Partial PagedUnit::attend(int64_t part, const Partial& result) const {
  const Segment& segment = *block_.segment;
  const int64_t first = std::max(part * kPartKeys, first_key_);
  const int64_t last = std::min((part + 1) * kPartKeys, last_key_);
  for (int64_t key = first; key < last; key += kPageTokens) {
    if (appends_ && block_.position / kPageTokens == key / kPageTokens) append();
    // The page has whole tiles, and the scores of positions that are not written yet are never looked at.
    const int64_t count = round_up(std::min(kPageTokens, last - key), 4 * p_.ukernels.lanes);
    const CachedMatrix keys{layer_.dtype,
                            segment.key(layer_, head_, key),
                            layer_.key_size,
                            count,
                            kPageTokens,
                            {segment.value(layer_, head_, key),
                             segment.key(layer_, head_, key + kPageTokens < last ? key + kPageTokens : key)}};
    p_.ukernels.gemm_cached({queries_, layer_.key_size}, rows_, keys, {scores_ + key - first, p_.score_stride}, false);
  }
  weigh(first, last, result.weights);
  const int64_t size = layer_.value_size;
  for (int64_t key = first; key < last; key += kPageTokens) {
    const CachedMatrix values{layer_.dtype,
                              segment.value(layer_, head_, key),
                              std::min(kPageTokens, last - key),
                              size,
                              size,
                              {keys_after(last, key - first), keys_after(last, 0)}};
    p_.ukernels.gemm_cached({scores_ + key - first, p_.score_stride}, rows_, values, {result.sums, size}, key > first);
  }
  return result;
}

void PagedUnit::weigh(int64_t first, int64_t last, RowWeights* weights) const {
  // Masks count keys from the start of the longest sequence, and queries from that of the batch's row.
  const int64_t padding = p_.longest - block_.segment->end();
  const KeyBand band = p_.op.attention.band_at(padding + block_.position - block_.query, p_.longest);
  for (int64_t row = 0; row < rows_; row += block_.tokens) {
    Scores scores{scores_ + row * p_.score_stride, block_.tokens, last - first, p_.score_stride};
    AttentionProblem::Masks masks;
    p_.operands.describe(scores, head_of(row), band, block_.query, padding + first, masks);
    p_.ukernels.finish_scores(scores, weights + row);
    p_.ukernels.weigh_scores(scores, weights + row);
  }
}

void PagedUnit::finish(FunctionRef<Partial(int64_t part)> partial_of) const {
  const int64_t size = layer_.value_size;
  const Partial whole = own_partial(1);
  std::fill_n(whole.sums, rows_ * size, 0.0F);
  std::fill_n(whole.weights, rows_, RowWeights{-INFINITY, 0});
  for (int64_t part = first_key_ / kPartKeys; sees(part); ++part) {
    const Partial next = partial_of(part);
    for (int64_t row = 0; row < rows_; ++row)
      p_.ukernels.join_weighted(next.weights[row], next.sums + row * size, size, whole.weights[row],
                                whole.sums + row * size);
  }
  const StridedOperand& result = p_.operands.result();
  for (int64_t row = 0; row < rows_; ++row) {
    const Extents head = head_of(row);
    const float share = p_.operands.share(head, whole.weights[row]);
    float* const target = result.at(head) + (block_.query + row % block_.tokens) * result.row_stride();
    p_.ukernels.apply_shares({whole.sums + row * size}, &share, 1, size, {target});
  }
}

}  // namespace redpoll::cpu
