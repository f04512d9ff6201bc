#include "backends/cpu/gemm/packed_matrix.hpp"

namespace redpoll::cpu {
namespace {

// Scales are a fifth of a matrix of four-bit codes, and most came from 16-bit floats to begin with.
int64_t bytes_to_hold(const Microkernels& ukernels, const Value* parameters) {
  constexpr size_t kRun = 256;
  std::array<std::uint16_t, kRun> halves;
  std::array<float, kRun> again;
  for (std::span<const float> rest = parameters->constant->values<float>(); !rest.empty();) {
    const std::span run = rest.first(std::min(kRun, rest.size()));
    ukernels.from_floats(DType::kFloat16, run.data(), halves.data(), std::ssize(run));
    ukernels.to_floats(DType::kFloat16, halves.data(), again.data(), std::ssize(run));
    if (!std::equal(run.begin(), run.end(), again.begin())) return sizeof(float);
    rest = rest.subspan(run.size());
  }
  return sizeof(std::uint16_t);
}

PanelLayout layout_of(const StoredMatrix& matrix, std::span<Value* const> stored, const Microkernels& ukernels) {
  const Decompress& form = matrix.form;
  if (!form.is_quantized()) return {matrix.k()};
  const int64_t group = group_size_for(form, matrix.k());
  return {matrix.k(), round_up(form.block, group), group, bytes_to_hold(ukernels, stored[Decompress::kScales]),
          form.has_zero_points ? bytes_to_hold(ukernels, stored[Decompress::kZeroPoints]) : 0};
}

StoredColumns columns_of(const StoredMatrix& matrix, std::span<Value* const> stored, int64_t first, int64_t n) {
  const TensorRef codes(*stored[Decompress::kCodes]->constant);
  const int64_t k_stride = matrix.has_columns_as_rows ? 1 : codes.shape[1];
  const int64_t n_stride = matrix.has_columns_as_rows ? codes.shape[1] : 1;
  const auto parameters = [&](size_t input) -> const float* {
    if (input >= stored.size()) return nullptr;
    return stored[input]->constant->values<float>().data() + first * stored[input]->dim(1).constant();
  };
  return {codes.address(first * n_stride),    n, k_stride, n_stride, parameters(Decompress::kScales),
          parameters(Decompress::kZeroPoints)};
}

}  // namespace

const WeightFormat* find_format(const Microkernels& ukernels, const Decompress& form, int64_t row_length) {
  if (form.is_quantized() && group_size_for(form, row_length) == 0) return nullptr;
  const std::span<const WeightFormat> formats = ukernels.weight_formats();
  const auto found = std::ranges::find_if(formats, [&](const WeightFormat& format) {
    return form.block_type != nullptr ? format.name == form.block_type->name : format.code == form.code;
  });
  return found != formats.end() ? &*found : nullptr;
}

PackedMatrix::PackedMatrix(const StoredMatrix& matrix, std::span<Value* const> inputs, const Context& context,
                           PackedWeights& shared)
    : ukernels_(context.ukernels),
      format_(find_format(context.ukernels, matrix.form, matrix.k())),
      n_(matrix.n()),
      input_count_(matrix.form.input_count()) {
  const std::span<Value* const> stored = inputs.subspan(1, input_count_);
  const std::string form =
      text("{} panels of {} by {}, stored by {}, in blocks of {} and parts of {}", format_->name, matrix.k(), n_,
           matrix.has_columns_as_rows ? "columns" : "rows", matrix.form.block, matrix.part_columns);
  std::shared_ptr<const void>& entry = shared[{{stored.begin(), stored.end()}, form}];
  if (!entry)
    entry = format_->is_stored() ? borrow(matrix, *stored[0]->constant, context) : pack(matrix, stored, context);
  panels_ = std::static_pointer_cast<const Panels>(entry);
}

std::shared_ptr<const PackedMatrix::Panels> PackedMatrix::pack(const StoredMatrix& matrix,
                                                               std::span<Value* const> stored,
                                                               const Context& context) const {
  const int64_t nr = ukernels_.nr;
  auto panels = std::make_shared<Panels>(Panels{layout_of(matrix, stored, ukernels_)});
  panels->column_bytes = format_->column_bytes(panels->layout, matrix.k());
  const int64_t part_columns = matrix.part_columns > 0 ? matrix.part_columns : n_;
  const int64_t parts = matrix.part_columns > 0 ? n_ / part_columns : 1;
  const int64_t stride = panels->part_stride = round_up(part_columns, format_->is_plain() ? ukernels_.lanes : nr);
  panels->bytes = context.allocate<std::byte>(checked_mul(panels->column_bytes, checked_mul(parts, stride)));
  panels->first = panels->bytes.get();
  if (matrix.k() == 0 || n_ == 0) return panels;
  const int64_t in_part = div_up(part_columns, nr);
  context.threads.for_ranges(parts * in_part, nr * panels->column_bytes / 4, [&](int64_t first, int64_t last, int) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t part = task / in_part;
      const int64_t column = task % in_part * nr;
      format_->pack(columns_of(matrix, stored, part * part_columns + column, std::min(nr, part_columns - column)),
                    panels->layout, panels->bytes.get() + (part * stride + column) * panels->column_bytes);
    }
  });
  return panels;
}

// A microkernel reads NR columns, however few it needs. So the last ones have a copy, with zeros after it.
std::shared_ptr<const PackedMatrix::Panels> PackedMatrix::borrow(const StoredMatrix& matrix, const Tensor& stored,
                                                                 const Context& context) const {
  const int64_t column_bytes = stored.shape()[1];
  const int64_t copied = (matrix.part_columns > 0 ? matrix.part_columns : n_) % ukernels_.nr;
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(stored.data()) % alignof(float) == 0;
  auto panels = std::make_shared<Panels>(Panels{
      {matrix.k()}, column_bytes, nullptr, is_aligned ? context.memory.keep(stored) : context.memory.copy(stored)});
  panels->first = static_cast<const std::byte*>(panels->stored.data());
  panels->part_stride = matrix.part_columns;
  if (copied == 0) return panels;
  panels->first_copied = n_ - copied;
  panels->bytes = context.allocate<std::byte>((copied + ukernels_.nr) * column_bytes);
  std::byte* end =
      std::copy_n(panels->first + panels->first_copied * column_bytes, copied * column_bytes, panels->bytes.get());
  std::fill_n(end, ukernels_.nr * column_bytes, std::byte{0});
  return panels;
}

void PackedMatrix::read_column(int64_t column, float* weights) const {
  constexpr int64_t kRows = 32;
  alignas(kAlignment) std::array<float, (kRows + 1) * kMaxNR> rows;
  const int64_t first = column / ukernels_.nr * ukernels_.nr;
  const int64_t n = std::min(ukernels_.nr, n_ - first);
  const int64_t width = round_up(n, ukernels_.lanes);
  for (int64_t k = 0; k < layout().k; k += kRows) {
    const int64_t count = std::min(kRows, layout().k - k);
    format_->expand(panel(first), layout(), k, count, n, rows.data());
    for (int64_t i = 0; i < count; ++i) weights[k + i] = rows[i * width + column - first];
  }
}

}  // namespace redpoll::cpu
