// Products whose right operand is no constant matrix, or stays in its file, and so is packed on each run.

#include "backends/cpu/creators.hpp"
#include "backends/cpu/fusion/fused_ops.hpp"
#include "backends/cpu/gemm/gemm.hpp"

namespace redpoll::cpu {
namespace {

// An operand as the product sees it, with the result's rank.
struct View {
  View(const Extents& stored, const Permutation& order, int rank)
      : shape(Extents::filled(rank - stored.size(), 1)), strides(Extents::filled(rank - stored.size(), 0)) {
    const Extents dense = dense_strides(stored);
    for (const int axis : order) {
      shape.push_back(stored[axis]);
      strides.push_back(stored[axis] == 1 ? 0 : dense[axis]);
    }
  }

  Matrix matrix(const float* data) const {
    const int last = shape.size() - 1;
    return {data, shape[last - 1], shape[last], strides[last - 1], strides[last]};
  }

  Extents shape;
  Extents strides;
};

constexpr int64_t kMaxUnpackedRows = 4;

// Microkernels::gemm_unpacked for dense columns, in pieces that are short enough to stop between.
void inner_products(const Microkernels& ukernels, Rows<const float> a, int64_t m, const Matrix& b, Rows<float> c) {
  constexpr int64_t kColumns = 16;
  if (b.k * b.n <= kMaxUncountedCycles) return ukernels.gemm_unpacked(a, m, b, c);
  for (int64_t column = 0; column < b.n; column += kColumns) {
    const int64_t n = std::min(kColumns, b.n - column);
    in_pieces(b.k, kColumns, [&](int64_t k, int64_t count) {
      std::array<float, kMaxUnpackedRows * kColumns> sums;
      ukernels.gemm_unpacked({a.data + k, a.stride}, m, {b.data + column * b.n_stride + k, count, n, 1, b.n_stride},
                             {sums.data(), kColumns});
      for (int64_t row = 0; row < m; ++row) {
        float* const totals = c.data + row * c.stride + column;
        for (int64_t i = 0; i < n; ++i) totals[i] = (k == 0 ? 0 : totals[i]) + sums[row * kColumns + i];
      }
    });
  }
}

// A product with so few rows, or with one column, that packing would take longer than all the rest.
struct UnpackedProduct {
  static std::optional<UnpackedProduct> of(const Gemm::Geometry& g, const Matrix& right) {
    const LoopNest rows(g.row_shape, std::array{g.row_strides});
    if (rows.rank() > 1 || g.tap_k == 0) return std::nullopt;
    const UnpackedProduct product{rows.shape[0], rows.strides[0][0], g.c_stride, right};
    return product.is_of_one_column() || (product.m <= kMaxUnpackedRows && (right.k_stride == 1 || right.n_stride == 1))
               ? std::optional(product)
               : std::nullopt;
  }

  bool is_of_one_column() const { return b.n == 1 && b.k_stride == 1 && c_stride == 1; }
  // What threads divide.
  int64_t length() const { return is_of_one_column() ? m : b.n; }

  ResultBlock run(const Microkernels& ukernels, const float* a, const float* right, float* c, int64_t first,
                  int64_t count) const {
    if (is_of_one_column()) {
      inner_products(ukernels, {right, 0}, 1, {a + first * a_stride, b.k, count, 1, a_stride}, {c + first, 0});
      return {c + first, 1, count, 1, first, 0};
    }
    right += first * b.n_stride;
    if (b.k_stride == 1)
      inner_products(ukernels, {a, a_stride}, m, {right, b.k, count, 1, b.n_stride}, {c + first, c_stride});
    // The processor foresees only a few runs of memory at once.
    constexpr int64_t kRowsAtOnce = 4;
    WorkBatch work;
    for (int64_t k = 0; b.k_stride != 1 && k < b.k; k += kRowsAtOnce) {
      const float* const rows = right + k * b.k_stride;
      ukernels.gemm_cached({a + k, a_stride}, m,
                           {DType::kFloat32, rows, std::min(kRowsAtOnce, b.k - k), count, b.k_stride, {a, a}},
                           {c + first, c_stride}, k > 0);
      work.count(kRowsAtOnce * (count + 16));
    }
    return {c + first, c_stride, m, count, first, first};
  }

  int64_t m;
  int64_t a_stride;
  int64_t c_stride;
  Matrix b;  // It has no data.
};

class MatMulKernel final : public Kernel {
 public:
  MatMulKernel(const Node& node, Context context)
      : op_(std::static_pointer_cast<const FusedMatMul>(node.op)), context_(std::move(context)) {}

  Task prepare(const Call& call) const override {
    const int rank = call.output().rank();
    const View left(call.input(0).shape, op_->left, rank);
    const View right(call.input(1).shape, op_->right, rank);
    const View result(call.output().shape, inverse(op_->result), rank);
    // With one right operand for all, the batch is just more rows.
    const int batch_axes = op_->right.size() == 2 ? 0 : rank - 2;
    const Extents batch = result.shape.sub(0, batch_axes);

    const Gemm::Geometry geometry{.row_shape = result.shape.sub(batch_axes, rank - 1),
                                  .row_strides = left.strides.sub(batch_axes, rank - 1),
                                  .tap_k = left.shape.back(),
                                  .n = result.shape.back(),
                                  .c_stride = batch_axes == 0 ? result.shape.back() : result.strides[rank - 2]};
    if (const auto product = UnpackedProduct::of(geometry, right.matrix(nullptr)))
      return prepare_unpacked(call, *product, batch, {left.strides, right.strides, result.strides});
    if (batch_axes == 0 && geometry.tap_k * geometry.n * kFloatBytes > l2_cache_bytes() / 4)
      return prepare_by_panels(call, geometry, right);
    // Threads take whole products while there are enough to go round.
    const bool shares_batch = batch.product() >= 2 * int64_t{context_.threads.count()};
    const Threads outer = shares_batch ? context_.threads : Threads(1);
    Gemm gemm(context_.ukernels, geometry, shares_batch ? Threads(1) : context_.threads);
    const int64_t floats = scratch_floats(packed_words(context_.ukernels, geometry.tap_k, geometry.n));

    const auto execute = [=, this, &call, gemm = std::move(gemm)](std::byte* scratch) {
      outer.for_ranges(
          batch.product(), static_cast<int64_t>(gemm.cycles()), [&](int64_t first, int64_t last, int thread) {
            float* buffer = as_floats(scratch) + thread * floats;
            const float* packed_from = nullptr;
            Extents index = unravel(first, batch);
            for (int64_t i = first; i < last; ++i, advance(index, batch)) {
              const float* source = call.input(1).as<float>() + dot(index, right.strides);
              if (std::exchange(packed_from, source) != source) context_.ukernels.pack(right.matrix(source), buffer);
              const int64_t offset = dot(index, result.strides);
              gemm.run({call.input(0).as<float>() + dot(index, left.strides), buffer,
                        call.output().as<float>() + offset, FloatEpilogue::bind(op_->epilogue, call, offset)});
            }
          });
    };
    return {execute, checked_mul(floats, outer.count() * kFloatBytes), "product",
            operations_of(call.output(), geometry.tap_k)};
  }

 private:
  // A right operand that would leave the cache is packed a panel at a time, by the thread that multiplies by it.
  Task prepare_by_panels(const Call& call, Gemm::Geometry geometry, const View& right) const {
    geometry.splits_k = Gemm::SplitsK::kAlways;
    const int64_t floats = scratch_floats(Gemm::kMaxKC * context_.ukernels.nr);
    const auto execute = [this, &call, floats, right,
                          gemm = Gemm(context_.ukernels, geometry, context_.threads)](std::byte* scratch) {
      const Matrix b = right.matrix(call.input(1).as<float>());
      const Gemm::Operands operands{call.input(0).data, nullptr, call.output().as<float>(),
                                    FloatEpilogue::bind(op_->epilogue, call)};
      gemm.run(operands, 0, gemm.rows(), [&](Panel panel, const Gemm::Place& place) {
        float* const buffer = as_floats(scratch) + place.thread * floats;
        context_.ukernels.pack(
            {b.data + place.k * b.k_stride + place.column * b.n_stride, panel.k, panel.n, b.k_stride, b.n_stride},
            buffer);
        panel.weights = panel.upcoming = buffer;
        context_.ukernels.gemm_f32(panel, gemm.tile_epilogue(operands, place));
      });
    };
    return {execute, floats * context_.threads.count() * kFloatBytes, "product",
            operations_of(call.output(), geometry.tap_k)};
  }

  // `strides` are those of the two operands and the result.
  Task prepare_unpacked(const Call& call, const UnpackedProduct& product, const Extents& batch,
                        const std::array<Extents, 3>& strides) const {
    // Long runs of memory come faster, but each thread should have one.
    const int64_t part_size = product.length() >= 2048 * int64_t{context_.threads.count()} ? 2048 : 1024;
    const int64_t parts = div_up(product.length(), part_size);
    const auto execute = [=, this, &call](std::byte*) {
      const int64_t cycles = product.m * product.b.n * product.b.k / parts / 4 + 50;
      context_.threads.for_ranges(batch.product() * parts, cycles, [&](int64_t first, int64_t last, int) {
        LaterSteps later{op_->epilogue.steps, call.inputs};
        Extents index = unravel(first / parts, batch);
        for (int64_t task = first, part = first % parts; task < last; ++task) {
          later.first = dot(index, strides[2]);
          const ResultBlock block =
              product.run(context_.ukernels, call.input(0).as<float>() + dot(index, strides[0]),
                          call.input(1).as<float>() + dot(index, strides[1]), call.output().as<float>() + later.first,
                          part * part_size, std::min(part_size, product.length() - part * part_size));
          if (later) later(context_.ukernels, block);
          part = part + 1 < parts ? part + 1 : 0;
          if (part == 0) advance(index, batch);
        }
      });
    };
    return {execute, 0, "unpacked", operations_of(call.output(), product.b.k)};
  }

  std::shared_ptr<const FusedMatMul> op_;
  Context context_;
};

}  // namespace

std::unique_ptr<Kernel> create_matmul(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return std::make_unique<MatMulKernel>(node, context);
}

}  // namespace redpoll::cpu
