// The kernels that read a PackedMatrix: products with it, and look-ups in it.
#include "backends/cpu/creators.hpp"
#include "backends/cpu/gemm/float_gemm.hpp"
#include "backends/cpu/gemm/packed_matrix.hpp"
#include "ops/core/gather.hpp"

namespace redpoll::cpu {
namespace {

// GEMV decodes the weights again for each two rows. From here on, decoding them once into a buffer costs less.
constexpr int64_t kMinExpandedRows = 5;

class PackedMatMulKernel final : public Kernel {
 public:
  PackedMatMulKernel(const Node& node, Context context, PackedWeights& shared)
      : op_(std::static_pointer_cast<const FusedMatMul>(node.op)),
        context_(std::move(context)),
        matrix_(*op_->weights, node.inputs, context_, shared),
        survey_(context_, matrix_.layout().k, matrix_.n(), std::bind_front(&PackedMatMulKernel::read_rows, this)),
        method_(matrix_.format().is_plain() ? "product"
                                            : text("{}{}", matrix_.format().name, op_->takes_int8 ? " int8" : "")) {}

  bool reads(size_t input) const override { return !matrix_.holds(input); }

  Task prepare(const Call& call) const override {
    Task task = choose_method(call);
    task.stored_bytes = matrix_.column_bytes() * matrix_.n();
    return task;
  }

 private:
  Task choose_method(const Call& call) const {
    const WeightFormat& format = matrix_.format();
    Gemm::Geometry geometry = geometry_of(call);
    const double operations = operations_of(call.output(), matrix_.layout().k);
    if (op_->takes_int8) {
      geometry.mr = kBlockMR;
      return {whole_panels(call, geometry, matrix_.gemm_s8()), 0, method_, 0, operations};
    }
    if (format.is_plain()) {
      const FloatGemm gemm(context_, geometry, context_.threads, &survey_);
      return {[this, &call, gemm](std::byte* scratch) {
                gemm.run(operands_of(call, matrix_.panel(0)), as_floats(scratch));
              },
              gemm.scratch_size() * kFloatBytes, method_, operations};
    }
    if (geometry.row_shape.product() < kMinExpandedRows)
      return {whole_panels(call, geometry, format.gemv), 0, method_, operations};
    geometry.splits_k = Gemm::SplitsK::kAlways;
    const int64_t floats = scratch_floats((Gemm::kMaxKC + 1) * context_.ukernels.nr);
    const FloatGemm gemm(context_, geometry, context_.threads, &survey_, false);
    return {[this, &call, floats, gemm](std::byte* scratch) {
              expand_and_multiply(call, gemm, as_floats(scratch), floats);
            },
            (gemm.scratch_size() + context_.threads.count() * floats) * kFloatBytes, method_, operations};
  }

  const float* read_rows(int64_t column, int64_t k, int64_t count, float* buffer) const {
    const Microkernels& ukernels = context_.ukernels;
    const int64_t n = std::min(ukernels.nr, matrix_.n() - column);
    if (matrix_.format().is_plain())
      return reinterpret_cast<const float*>(matrix_.panel(column)) + k * round_up(n, ukernels.lanes);
    matrix_.format().expand(matrix_.panel(column), matrix_.layout(), k, count, n, buffer);
    return buffer;
  }

  Gemm gemm_of(const Gemm::Geometry& geometry) const { return {context_.ukernels, geometry, context_.threads}; }

  // With one right operand for all, the batch is just more rows.
  Gemm::Geometry geometry_of(const Call& call) const {
    Extents words = call.input(0).shape;
    if (op_->takes_int8) words.back() /= kWordBytes;
    const int last = words.size() - 1;
    return {.row_shape = permuted(words, op_->left).sub(0, last),
            .row_strides = permuted(dense_strides(words), op_->left).sub(0, last),
            .tap_k = words.back(),
            .n = matrix_.n(),
            .c_stride = matrix_.n()};
  }

  Gemm::Operands operands_of(const Call& call, const void* panels = nullptr) const {
    return {call.input(0).data, panels, call.output().as<float>(), FloatEpilogue::bind(op_->epilogue, call)};
  }

  std::function<void(std::byte*)> whole_panels(const Call& call, Gemm::Geometry geometry,
                                               WeightFormat::Multiply multiply) const {
    geometry.splits_k = Gemm::SplitsK::kNever;
    return [this, &call, multiply, gemm = gemm_of(geometry)](std::byte*) {
      const Gemm::Operands operands = operands_of(call);
      gemm.run(operands, 0, gemm.rows(), [&](Panel panel, const Gemm::Place& place) {
        panel.weights = matrix_.panel(place.column);
        multiply(panel, matrix_.layout(), gemm.tile_epilogue(operands, place));
      });
    };
  }

  void expand_and_multiply(const Call& call, const FloatGemm& gemm, float* scratch, int64_t floats) const {
    const WeightFormat& format = matrix_.format();
    const auto expand = [&](Panel& panel, const Gemm::Place& place) {
      panel.weights = read_rows(place.column, place.k, panel.k, scratch + gemm.scratch_size() + place.thread * floats);
      // A stored panel is not in the order of K, so `expand` prefetches for itself.
      const int64_t done = format.column_bytes(matrix_.layout(), place.next_k) * context_.ukernels.nr;
      panel.upcoming = format.is_stored() ? panel.weights : matrix_.panel(place.next_column) + done;
      panel.is_upcoming_compressed = true;
    };
    gemm.run(operands_of(call), 0, gemm.rows(), scratch, expand);
  }

  std::shared_ptr<const FusedMatMul> op_;
  Context context_;
  PackedMatrix matrix_;
  WeightSurvey survey_;
  std::string method_;
};

class PackedGatherKernel final : public Kernel {
 public:
  PackedGatherKernel(const Node& node, Context context, PackedWeights& shared)
      : context_(std::move(context)), table_(node.as<PackedGather>()->table, node.inputs, context_, shared) {}

  bool reads(size_t input) const override { return !table_.holds(input); }

  Task prepare(const Call& call) const override {
    const auto execute = [this, &call](std::byte*) {
      const int64_t k = table_.layout().k;
      context_.threads.for_ranges(call.input(0).count(), 4 * k, [&](int64_t first, int64_t last, int) {
        for (int64_t i = first; i < last; ++i)
          table_.read_column(read_index(call.input(0), i, table_.n()), call.output().as<float>() + i * k);
      });
    };
    return {execute, 0, table_.format().name};
  }

 private:
  Context context_;
  PackedMatrix table_;
};

Task prepare_quantize_groups(const QuantizeGroups& op, const Context& context, const Call& call) {
  return {[&op, &context, &call](std::byte*) {
    const int64_t k = call.input(0).shape.back();
    const int64_t bytes = call.output().shape.back();
    context.threads.for_ranges(call.input(0).count() / k, k, [&](int64_t first, int64_t last, int) {
      for (int64_t row = first; row < last; ++row)
        context.ukernels.quantize_groups(call.input(0).as<float>() + row * k, k, op.group, op.span,
                                         call.output().address(row * bytes));
    });
  }};
}

}  // namespace

std::unique_ptr<Kernel> create_packed_matmul(const Node& node, const Context& context, PackedWeights& packed) {
  return node.as<FusedMatMul>()->weights ? std::make_unique<PackedMatMulKernel>(node, context, packed) : nullptr;
}

std::unique_ptr<Kernel> create_packed_gather(const Node& node, const Context& context, PackedWeights& packed) {
  return std::make_unique<PackedGatherKernel>(node, context, packed);
}

std::unique_ptr<Kernel> create_quantize_groups(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(node, context, prepare_quantize_groups);
}

}  // namespace redpoll::cpu
