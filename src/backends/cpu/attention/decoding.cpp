// Attention for a few queries, which is bound by reading the keys and values. Those are read where they lie, once for
// all the heads that share them. A long cache is cut into parts, so that even one shared head keeps every thread busy,
// and the parts' softmaxes are joined at the end.
#include <numeric>

#include "backends/cpu/attention/problem.hpp"

namespace redpoll::cpu {
namespace {

// With more queries, packing the keys costs less than it saves.
constexpr int64_t kMaxDecodingQueries = 4;

// A part's keys stay in the second-level cache for the next few heads. The cuts do not depend on the number of threads,
// so neither do the results.
constexpr int64_t kKeysPerPart = 256;
constexpr int64_t kMaxHeadsTogether = 12;

class Decoding {
 public:
  Decoding(AttentionProblem problem, const Context& context)
      : p_(std::move(problem)),
        ukernels_(context.ukernels),
        threads_(context.threads),
        together_(heads_together()),
        rows_(p_.heads().product() * p_.queries()),
        stride_(scratch_floats(kKeysPerPart + ukernels_.lanes)),
        max_partials_(checked_mul(rows_, parts_for(p_.keys()))) {}

  int64_t scratch_bytes() const {
    return checked_mul(
        checked_add(p_.band_floats() + score_floats() + weight_floats(), checked_mul(max_partials_, p_.value_size())),
        kFloatBytes);
  }

  void operator()(std::byte* scratch) const {
    const std::span<const KeyBand> bands = p_.find_bands(scratch);
    int64_t longest = 0;
    for (const KeyBand& band : bands) longest = std::max(longest, band.last(p_.queries() - 1) - band.first(0));
    float* const scores = as_floats(scratch) + p_.band_floats();
    const Partials partials{parts_for(longest), reinterpret_cast<RowWeights*>(scores + score_floats()),
                            scores + score_floats() + weight_floats()};

    // A vector from the outer caches takes about four cycles, beside its multiply-adds.
    const int64_t vectors = div_up(p_.key_size() + p_.value_size(), ukernels_.lanes);
    const int64_t cycles = (longest / partials.parts + 16) * vectors * (4 + together_);
    threads_.for_ranges(rows_ / together_ * partials.parts, cycles, [&](int64_t first, int64_t last, int thread) {
      for (int64_t task = first; task < last; ++task) {
        const int64_t query = task % p_.queries();
        const int64_t part = task / p_.queries() % partials.parts;
        const int64_t head = task / p_.queries() / partials.parts * together_;
        attend(bands, head, query, part, scores + thread * together_ * stride_, partials);
      }
    });
    threads_.for_ranges(rows_, partials.parts * (p_.value_size() + 32), [&](int64_t first, int64_t last, int) {
      for (int64_t row = first; row < last; ++row) join(row, partials);
    });
  }

 private:
  // For each head, query and part: the weights' state, and the sums of the values under them.
  struct Partials {
    int64_t parts;
    RowWeights* weights;
    float* sums;
  };

  static int64_t parts_for(int64_t keys) { return std::max<int64_t>(div_up(keys, kKeysPerPart), 1); }
  int64_t score_floats() const { return threads_.count() * together_ * stride_; }
  int64_t weight_floats() const { return scratch_floats(checked_mul(max_partials_, sizeof(RowWeights) / kFloatBytes)); }

  // How many neighbouring heads have the same keys and values.
  int64_t heads_together() const {
    if (p_.heads().empty()) return 1;
    const int axis = p_.heads().size() - 1;
    const int64_t shared = std::gcd(p_.heads()[axis] / p_.operand(Attention::kKeys).shape[axis],
                                    p_.heads()[axis] / p_.operand(Attention::kValues).shape[axis]);
    int64_t together = std::min(shared, kMaxHeadsTogether);
    while (shared % together != 0) --together;
    return together;
  }

  void attend(std::span<const KeyBand> bands, int64_t first_head, int64_t query, int64_t part, float* scores,
              const Partials& partials) const {
    Extents head = unravel(first_head, p_.heads());
    const KeyBand& band = AttentionProblem::band_of(bands, head);
    const int64_t seen = band.last(query) - band.first(query);
    const int64_t size = div_up(seen, partials.parts);
    const int64_t first = band.first(query) + std::min(part * size, seen);
    const int64_t count = std::min(size, band.last(query) - first);
    const Matrix values = p_.value_matrix(head, first, count);
    const int64_t query_stride = head.empty() ? 0 : p_.operand(Attention::kQueries).strides[head.size() - 1];
    ukernels_.gemm_unpacked({p_.query(head, query), query_stride}, together_, p_.key_matrix(head, first, count),
                            {scores, stride_});

    const int64_t place = (first_head * p_.queries() + query) * partials.parts + part;
    const int64_t step = p_.queries() * partials.parts;
    for (int64_t i = 0; i < together_; ++i, advance(head, p_.heads())) {
      Scores row{.data = scores + i * stride_, .rows = 1, .length = count, .stride = stride_};
      AttentionProblem::Masks masks;
      p_.describe(row, head, band, query, first, masks);
      ukernels_.finish_scores(row, &partials.weights[place + i * step]);
      ukernels_.weigh_scores(row, &partials.weights[place + i * step]);
    }
    ukernels_.gemm_unpacked({scores, stride_}, together_, values, {partials.sums + place * values.n, step * values.n});
  }

  void join(int64_t row, const Partials& partials) const {
    const Extents head = unravel(row / p_.queries(), p_.heads());
    const int64_t size = p_.value_size();
    float* const sums = partials.sums + row * partials.parts * size;
    float* const result = p_.result().at(head) + row % p_.queries() * p_.result().row_stride();
    const RowWeights* const parts = partials.weights + row * partials.parts;
    RowWeights whole = parts[0];
    for (int64_t i = 1; i < partials.parts; ++i) ukernels_.join_weighted(parts[i], sums + i * size, size, whole, sums);
    const float share = p_.share(head, whole);
    ukernels_.apply_shares({sums}, &share, 1, size, {result});
  }

  AttentionProblem p_;
  const Microkernels& ukernels_;
  Threads threads_;
  int64_t together_;
  int64_t rows_;    // Of the result.
  int64_t stride_;  // Of the scores.
  int64_t max_partials_;
};

}  // namespace

bool suits_decoding(const AttentionProblem& problem) {
  const auto has_dense_axis = [](const StridedOperand& x) { return x.strides.back() == 1 || x.row_stride() == 1; };
  return problem.queries() <= kMaxDecodingQueries && problem.options().result == AttentionOptions::Result::kSums &&
         has_dense_axis(problem.operand(Attention::kKeys)) && has_dense_axis(problem.operand(Attention::kValues));
}

Task prepare_decoding(AttentionProblem problem, const Context& context) {
  return attention_task<Decoding>(std::move(problem), context, "decoding");
}

}  // namespace redpoll::cpu
