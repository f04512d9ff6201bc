#include "backends/cpu/attention/problem.hpp"

#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {

AttentionProblem::AttentionProblem(const Attention& op, std::span<const StridedView> views, const Permutation& order,
                                   const Call& call)
    : op_(op), call_(call), result_(call.output(), order), heads_(result_.shape.sub(0, result_.shape.size() - 2)) {
  operands_.reserve(views.size());
  for (size_t i = 0; i < views.size(); ++i)
    operands_.emplace_back(call.input(i), views[i], result_.shape.size(), call.dims);
  scale_ = options().scale.value_or(1 / std::sqrt(static_cast<float>(key_size())));
}

double AttentionProblem::operations() const {
  return 2 * static_cast<double>(heads_.product() * queries()) * static_cast<double>(keys()) *
         static_cast<double>(key_size() + value_size());
}

int64_t AttentionProblem::band_floats() const {
  return scratch_floats(band_count() * int64_t{sizeof(KeyBand)} / kFloatBytes);
}

std::span<const KeyBand> AttentionProblem::find_bands(std::byte* scratch) const {
  const std::span bands(reinterpret_cast<KeyBand*>(scratch), band_count());
  for (int64_t row = 0; row < std::ssize(bands); ++row) bands[row] = op_.band(call_, row, keys());
  return bands;
}

int64_t AttentionProblem::start(size_t input, const Extents& head) const {
  const StridedOperand& x = operands_[input];
  int64_t offset = x.offset;
  for (int axis = 0; axis < head.size(); ++axis) {
    const bool is_shared = x.strides[axis] != 0 && x.shape[axis] != heads_[axis];
    offset += (is_shared ? head[axis] / (heads_[axis] / x.shape[axis]) : head[axis]) * x.strides[axis];
  }
  return offset;
}

const float* AttentionProblem::query(const Extents& head, int64_t row) const {
  const StridedOperand& x = operands_[Attention::kQueries];
  return x.tensor->as<float>() + start(Attention::kQueries, head) + row * x.row_stride();
}

Matrix AttentionProblem::key_matrix(const Extents& head, int64_t first, int64_t count) const {
  const StridedOperand& x = operands_[Attention::kKeys];
  return {x.tensor->as<float>() + start(Attention::kKeys, head) + first * x.row_stride(), key_size(), count,
          x.strides.back(), x.row_stride()};
}

Matrix AttentionProblem::value_matrix(const Extents& head, int64_t first, int64_t count) const {
  const StridedOperand& x = operands_[Attention::kValues];
  return {x.tensor->as<float>() + start(Attention::kValues, head) + first * x.row_stride(), count, value_size(),
          x.row_stride(), x.strides.back()};
}

void AttentionProblem::describe(Scores& block, const Extents& head, const KeyBand& band, int64_t query, int64_t key,
                                Masks& masks) const {
  for (size_t i = 0; i < op_.masks.size(); ++i) {
    const auto& [input, rule] = op_.masks[i];
    const StridedOperand& x = operands_[input];
    const int64_t at = start(input, head) + query * x.row_stride() + key * x.strides.back();
    const bool adds = rule.kind == MaskRule::Kind::kAdd;
    masks[i] = {.addends = adds ? x.tensor->as<float>() + at : nullptr,
                .flags = adds ? nullptr : x.tensor->as<std::uint8_t>() + at,
                .replaces_where = rule.kind == MaskRule::Kind::kHide,
                .fill = rule.fill,
                .row_stride = x.row_stride(),
                .is_scalar = x.strides.back() == 0};
  }
  block.scale = scale_;
  block.cap = options().cap;
  block.masks = std::span(masks).first(op_.masks.size());
  block.from = band.from + query - key;
  block.to = band.to + query - key;
}

float AttentionProblem::weight_of_sink(const Extents& head, float highest) const {
  const float sink = operands_[*op_.sinks].tensor->as<float>()[start(*op_.sinks, head)];
  return sink == -INFINITY ? 0 : std::exp(sink - highest);
}

float AttentionProblem::undefined_share(float total) const {
  using enum AttentionOptions::Undefined;
  const bool is_zero = options().undefined == kZero || (options().undefined == kZeroIfHidden && total == 0);
  return is_zero || keys() == 0 ? 0 : NAN;
}

std::unique_ptr<Kernel> create_attention(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  return simple_kernel(
      node, context, +[](const Strided<Attention>& op, const Context& within, const Call& call) {
        AttentionProblem problem(op.op, op.views, op.result, call);
        const auto prepare = suits_decoding(problem) ? prepare_decoding : prepare_blocked_attention;
        return prepare(std::move(problem), within);
      });
}

}  // namespace redpoll::cpu
