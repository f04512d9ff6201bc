#include "backends/cpu/gemm/float_gemm.hpp"

namespace redpoll::cpu {
namespace {

// With fewer rows, the time goes to reading the weights.
constexpr int64_t kMinPreparedRows = 20;
constexpr int64_t kMinPreparedK = 32;

// The figures below are from Zen 3, in units of the time that the dense product takes.

// Each element that is not zero takes a little longer, each run of K starts and ends, and the lists are made once.
// With AVX-512, on Zen 5, the runs are half as long and the loads of the weights cannot keep up.
double sparse_time(double density, int64_t columns, int64_t lanes) {
  return 1.12 * density + (lanes == 16 ? 0.4 : 0.12) + 0.9 * static_cast<double>(lanes) / static_cast<double>(columns);
}

// Each panel is summed or scaled once for a block of rows, and the rows are scaled once for a thread's columns.
double paired_time(bool scales_panels, int64_t rows, int64_t k, int64_t columns, int64_t lanes) {
  const auto over = [](double cost, int64_t count) { return cost / static_cast<double>(count); };
  return over(0.84 * static_cast<double>(round_up(rows, kPairedMR)), rows) + over(scales_panels ? 5 : 1.2, rows) +
         over(1, k) + over(static_cast<double>(lanes) * (0.7 + over(40, k)), columns);
}

}  // namespace

// This heads the prepared rows of one block of K.
struct alignas(kAlignment) FloatGemm::Slot {
  enum class Method { kDense, kSparse, kPaired };

  float* rows() { return reinterpret_cast<float*>(this + 1); }

  Method method;
  int64_t done_until;  // A sparse product takes several panels at once, and this is the column after them.
};

FloatGemm::Methods FloatGemm::choose(const Context& context, const Gemm::Geometry& geometry, const Threads& threads,
                                     const WeightSurvey* survey, bool has_panels) {
  constexpr double kMaxPairedTime = 0.97;
  const Microkernels& ukernels = context.ukernels;
  const int64_t m = geometry.row_shape.product();
  if (survey == nullptr || geometry.groups > 1 || m < kMinPreparedRows || geometry.tap_k % ukernels.lanes != 0 ||
      geometry.tap_k * std::ssize(geometry.taps) < kMinPreparedK)
    return {};
  Methods methods{has_panels && ukernels.gemm_sparse != nullptr && geometry.n >= kMinSparseVectors * ukernels.lanes,
                  context.pairs_products && ukernels.gemm_paired != nullptr && geometry.n >= ukernels.nr};
  if (!methods.skips_zeros && !methods.pairs) return {};
  const Gemm trial(ukernels, adapted(geometry, ukernels, methods), threads);
  const auto gains = [&](bool scales_panels) {
    return methods.pairs && paired_time(scales_panels, std::min(m, trial.mc()), trial.kc(),
                                        div_up(geometry.n, trial.sharers()), ukernels.lanes) < kMaxPairedTime;
  };
  if (!methods.skips_zeros && !gains(false)) return {};
  methods.balance = survey->balance();
  methods.pairs = gains(methods.balance->needs_scaling) &&
                  2 * std::ranges::count(methods.balance->is_dense, true) > std::ssize(methods.balance->is_dense);
  return methods.balance->is_finite ? methods : Methods();
}

Gemm::Geometry FloatGemm::adapted(Gemm::Geometry geometry, const Microkernels& ukernels, const Methods& methods) {
  geometry.prepares_rows = methods.skips_zeros || methods.pairs;
  if (methods.pairs) geometry.mr = kPairedMR;
  if (methods.skips_zeros) geometry.min_panels = kMinSparseVectors * ukernels.lanes / ukernels.nr;
  return geometry;
}

FloatGemm::FloatGemm(const Context& context, const Gemm::Geometry& geometry, const Threads& threads,
                     const WeightSurvey* survey, bool has_panels)
    : ukernels_(context.ukernels),
      methods_(choose(context, geometry, threads, survey, has_panels)),
      gemm_(ukernels_, adapted(geometry, ukernels_, methods_), threads),
      panel_stride_(std::ssize(geometry.taps) * geometry.tap_k * ukernels_.nr),
      thread_columns_(div_up(geometry.n, gemm_.sharers())) {
  if (!methods_.skips_zeros && !methods_.pairs) return;
  const int64_t lanes = ukernels_.lanes;
  const int64_t lists = div_up(gemm_.kc(), sparse_run(lanes)) * sparse_run_floats(gemm_.mc(), lanes);
  buffer_floats_ = scratch_floats(std::max(kPairedRunFloats + round_up(gemm_.mc(), kPairedMR) * ukernels_.nr,
                                           gemm_.mc() * kMaxSparseVectors * lanes));
  slot_floats_ = scratch_floats(int64_t{sizeof(Slot)} / kFloatBytes +
                                std::max(methods_.skips_zeros ? lists : 0, paired_rows_floats(gemm_.mc(), gemm_.kc())));
}

void FloatGemm::run(const Gemm::Operands& operands, int64_t first_row, int64_t rows, float* scratch,
                    std::optional<FindPanel> find) const {
  if (slot_floats_ == 0 && !find) return gemm_.run(operands, first_row, rows);
  gemm_.run(operands, first_row, rows, [&](Panel panel, const Gemm::Place& place) {
    if (find) (*find)(panel, place);
    const TileEpilogue epilogue = gemm_.tile_epilogue(operands, place);
    if (slot_floats_ == 0 || panel.m < kMinPreparedRows) return ukernels_.gemm_f32(panel, epilogue);
    multiply(panel, place, epilogue, scratch + place.thread * floats_per_thread());
  });
}

void FloatGemm::prepare(const Panel& panel, const Gemm::Place& place, Slot& slot) const {
  const int64_t lanes = ukernels_.lanes;
  const int64_t columns = thread_columns_;
  const double paired =
      methods_.pairs ? paired_time(methods_.balance->needs_scaling, panel.m, panel.taps * panel.k, columns, lanes) : 1;
  slot.method = Slot::Method::kDense;
  if (methods_.skips_zeros && sparse_time(ukernels_.sample_density(panel), columns, lanes) < std::min(paired, 0.95)) {
    ukernels_.pack_sparse_rows(panel, slot.rows());
    slot.method = Slot::Method::kSparse;
  } else if (paired < 1 &&
             ukernels_.pack_paired_rows(panel, &methods_.balance->rows[place.k], methods_.balance->size, slot.rows())) {
    slot.method = Slot::Method::kPaired;
  }
}

void FloatGemm::multiply(Panel panel, const Gemm::Place& place, const TileEpilogue& epilogue, float* scratch) const {
  Slot& slot = *reinterpret_cast<Slot*>(scratch + buffer_floats_ + place.slot * slot_floats_);
  if (place.are_rows_new) prepare(panel, place, slot);
  if (place.columns_done == 0) slot.done_until = 0;
  if (place.column < slot.done_until) return;
  const int64_t nr = ukernels_.nr;
  const int64_t least = kMinSparseVectors * ukernels_.lanes / nr;
  if (const int64_t panels = place.columns_left / nr; slot.method == Slot::Method::kSparse && panels >= least) {
    // The first groups take the panels that would otherwise be left over.
    const int64_t spare = kMaxSparseVectors * ukernels_.lanes / nr - least;
    panel.n = (least + std::min(panels % least, spare)) * nr;
    panel.a = slot.rows();
    if (panel.n < place.columns_left)
      panel.upcoming = static_cast<const float*>(panel.weights) + panel.n / nr * panel_stride_;
    slot.done_until = place.column + panel.n;
    return ukernels_.gemm_sparse(panel, panel_stride_, scratch, epilogue);
  }
  const Balance& balance = *methods_.balance;
  if (slot.method != Slot::Method::kPaired || panel.n < nr || !balance.is_dense[place.column / nr])
    return ukernels_.gemm_f32(panel, epilogue);
  panel.a = slot.rows();
  ukernels_.gemm_paired(panel,
                        {balance.needs_scaling ? &balance.inverse_rows[place.k] : nullptr,
                         &balance.columns[place.column], &balance.inverse_columns[place.column]},
                        scratch, epilogue);
}

}  // namespace redpoll::cpu
