// A product with constant floats. For each block of rows it takes the fastest of three methods: skipping zeros where
// most elements are zeros, paired products where the processor gains by them, and otherwise the dense microkernel.
#pragma once

#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/weight_survey.hpp"

namespace redpoll::cpu {

class FloatGemm {
 public:
  /// Points `panel` at its weights, for a product whose operands have none.
  using FindPanel = FunctionRef<void(Panel& panel, const Gemm::Place& place)>;

  /// Without a survey it is a dense product. `has_panels` says that the operands will have all the weights.
  FloatGemm(const Context& context, const Gemm::Geometry& geometry, const Threads& threads, const WeightSurvey* survey,
            bool has_panels = true);

  /// In floats, for all the threads.
  int64_t scratch_size() const { return gemm_.threads() * floats_per_thread(); }
  int64_t rows() const { return gemm_.rows(); }
  bool pairs_products() const { return methods_.pairs; }

  void run(const Gemm::Operands& operands, float* scratch) const { run(operands, 0, rows(), scratch); }
  void run(const Gemm::Operands& operands, int64_t first_row, int64_t rows, float* scratch,
           std::optional<FindPanel> find = {}) const;

 private:
  struct Methods {
    bool skips_zeros = false;
    bool pairs = false;
    std::shared_ptr<const Balance> balance;
  };
  struct Slot;

  static Methods choose(const Context& context, const Gemm::Geometry& geometry, const Threads& threads,
                        const WeightSurvey* survey, bool has_panels);
  static Gemm::Geometry adapted(Gemm::Geometry geometry, const Microkernels& ukernels, const Methods& methods);
  int64_t floats_per_thread() const { return buffer_floats_ + gemm_.slots() * slot_floats_; }
  void prepare(const Panel& panel, const Gemm::Place& place, Slot& slot) const;
  void multiply(Panel panel, const Gemm::Place& place, const TileEpilogue& epilogue, float* scratch) const;

  const Microkernels& ukernels_;
  Methods methods_;
  Gemm gemm_;
  int64_t panel_stride_;
  int64_t thread_columns_;  // For which one thread prepares its rows.
  int64_t buffer_floats_ = 0;
  int64_t slot_floats_ = 0;
};

}  // namespace redpoll::cpu
