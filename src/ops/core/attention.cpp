#include "ops/core/attention.hpp"

#include <cmath>

#include "ops/core/dot.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

// One head's part of an operand. It broadcasts along both axes.
class HeadMatrix {
 public:
  HeadMatrix(const TensorRef& tensor, const Extents& head, const Extents& result)
      : tensor_(tensor), strides_(broadcast_strides(tensor.shape, result.size())) {
    const int absent = result.size() - tensor.rank();
    for (int axis = absent; axis < head.size(); ++axis)
      first_ += head[axis] / (result[axis] / tensor.shape[axis - absent]) * strides_[axis];
  }

  Line row(int64_t i) const { return {tensor_, first_ + i * strides_.end()[-2], strides_.back()}; }
  double at(int64_t i, int64_t j) const { return tensor_.get<double>(row(i).first + j * strides_.back()); }

 private:
  const TensorRef& tensor_;
  Extents strides_;
  int64_t first_ = 0;
};

double apply_mask(const MaskRule& rule, double mask, double score) {
  if (rule.kind == MaskRule::Kind::kAdd) return score + mask;
  return (mask != 0) == (rule.kind == MaskRule::Kind::kKeep) ? score : rule.fill;
}

// Fills in the scores of the keys in [first, last).
void score_keys(const Attention& op, const Call& call, const Extents& head, int64_t query, int64_t first, int64_t last,
                std::vector<double>& scores) {
  const auto matrix = [&](size_t input) { return HeadMatrix(call.input(input), head, call.output().shape); };
  const Line asked = matrix(Attention::kQueries).row(query);
  const HeadMatrix keys = matrix(Attention::kKeys);
  const int64_t size = asked.tensor.shape.back();
  const double scale = op.options.scale ? *op.options.scale : 1 / std::sqrt(static_cast<double>(size));
  const double cap = op.options.cap;
  for (int64_t key = first; key < last; ++key) {
    const double score = dot<double>(asked, keys.row(key), size) * scale;
    scores[key] = cap != 0 ? cap * std::tanh(score / cap) : score;
  }
  for (const Attention::Mask& mask : op.masks) {
    const HeadMatrix entries = matrix(mask.input);
    for (int64_t key = first; key < last; ++key)
      scores[key] = apply_mask(mask.rule, entries.at(query, key), scores[key]);
  }
}

// The softmax, in place. Returns false if the row's result is zero by the rule for undefined rows.
bool weigh_keys(std::vector<double>& scores, double sink, AttentionOptions::Undefined undefined) {
  using enum AttentionOptions::Undefined;
  double highest = sink;
  for (const double score : scores) highest = std::max(highest, score);
  if (highest == -INFINITY) highest = 0;
  double total = std::exp(sink - highest);
  for (double& score : scores) total += score = std::exp(score - highest);
  const bool is_zero = undefined == kZero ? !(total > 0) : undefined == kZeroIfHidden && total == 0;
  for (double& score : scores) score = is_zero ? 0 : score / total;
  return !is_zero;
}

// A band is the same beyond these bounds, and within them its sums cannot overflow.
int64_t moderate(int64_t x) { return std::clamp(x, -DimTable::kMaxExtent, DimTable::kMaxExtent); }

void require_broadcast(Builder& b, const Value* operand, const Shape& shape, std::string_view message) {
  Dim fits = operand->rank() <= std::ssize(shape) ? 1 : 0;
  for (int back = 1; fits != 0 && back <= operand->rank(); ++back)
    fits = both(fits, either(equal(operand->dim(-back), shape.end()[-back]), equal(operand->dim(-back), 1)));
  b.require(fits, message, {operand->shape(), shape});
}

}  // namespace

Value* attention(Builder& b, const AttentionOperands& operands, const AttentionOptions& options) {
  for (const Value* x : {operands.queries, operands.keys, operands.values}) {
    validate_float(x);
    validate(x->rank() == 4, "attention needs 4 axes, but got {}", x->rank());
  }
  const Shape& queries = operands.queries->shape();
  const Shape& keys = operands.keys->shape();
  const Shape& values = operands.values->shape();
  const auto divides = [&](const Shape& shared) {
    return both(either(equal(shared[0], queries[0]), equal(shared[0], 1)),
                equal(floor_div(queries[1], max(shared[1], 1)) * shared[1], queries[1]));
  };
  b.require(both(divides(keys), equal(keys[3], queries[3])), "keys of shape {} do not fit queries of shape {}",
            {keys, queries});
  b.require(both(divides(values), equal(values[2], keys[2])), "values of shape {} do not fit keys of shape {}",
            {values, keys});

  Shape shape{queries[0], queries[1], queries[2], keys[2]};
  require_masks_and_sinks(b, operands, shape);
  for (const Value* by_row : {operands.offsets, operands.lengths}) {
    if (by_row == nullptr) continue;
    validate_integer(by_row, "a length or position");
    require_broadcast(b, by_row, {queries[0]}, "lengths or positions of shape {} do not fit a batch of {}");
  }
  if (options.result == AttentionOptions::Result::kSums) shape.back() = values[3];
  return attention_of_shape(b, operands, options, std::move(shape));
}

void require_masks_and_sinks(Builder& b, const AttentionOperands& operands, const Shape& shape) {
  for (const auto& [mask, rule] : operands.masks) {
    validate(rule.kind == MaskRule::Kind::kAdd ? is_float(mask->dtype()) : mask->dtype() == DType::kBool,
             "the mask cannot be {}", name_of(mask->dtype()));
    require_broadcast(b, mask, shape, "a mask of shape {} does not fit scores of shape {}");
  }
  if (operands.sinks == nullptr) return;
  validate_float(operands.sinks);
  require_broadcast(b, operands.sinks, {shape[1]}, "sinks of shape {} do not fit {} heads");
}

Value* attention_of_shape(Builder& b, const AttentionOperands& operands, const AttentionOptions& options, Shape shape) {
  auto [op, inputs] = attention_node(b, operands, options);
  return b.add(std::make_shared<Attention>(std::move(op)), std::move(inputs), operands.queries->dtype(),
               std::move(shape));
}

std::pair<Attention, Values> attention_node(Builder& b, const AttentionOperands& operands,
                                            const AttentionOptions& options) {
  validate(operands.masks.size() <= Attention::kMaxMasks, "attention cannot have {} masks", operands.masks.size());
  Attention op;
  op.options = options;
  Values inputs{operands.queries, operands.keys, operands.values};
  const auto add_input = [&](Value* input) {
    inputs.push_back(input);
    return inputs.size() - 1;
  };
  for (const auto& [mask, rule] : operands.masks) op.masks.push_back({add_input(mask), rule});
  if (operands.offsets != nullptr) op.offsets = add_input(operands.offsets);
  if (operands.lengths != nullptr) op.lengths = add_input(operands.lengths);
  if (operands.sinks != nullptr) op.sinks = add_input(along_axis(b, operands.sinks, 0, 3));
  return {std::move(op), std::move(inputs)};
}

KeyBand Attention::band(const Call& call, int64_t row, int64_t keys) const {
  const auto of_row = [&](size_t input) {
    return call.input(input).get<int64_t>(call.input(input).count() == 1 ? 0 : row);
  };
  const int64_t length = lengths ? of_row(*lengths) : keys;
  if (length < 0 || length > keys) fail<InputError>("a length of {} is out of range for {} keys", length, keys);
  return band_at(moderate(call.dims(options.offset)) + (offsets ? moderate(of_row(*offsets)) : 0), length);
}

KeyBand Attention::band_at(int64_t position, int64_t length) const {
  constexpr int64_t kFar = 4 * DimTable::kMaxExtent;
  return {options.before ? position - moderate(*options.before) : -kFar,
          options.after ? position + moderate(*options.after) + 1 : kFar, length};
}

void Attention::evaluate(const Call& call) const {
  using enum AttentionOptions::Result;
  const TensorRef& out = call.output();
  const Extents heads = out.shape.sub(0, out.rank() - 2);
  const int64_t queries = out.shape.end()[-2];
  const int64_t columns = out.shape.back();
  std::vector<double> weights(call.input(kValues).shape.end()[-2]);
  for (int64_t row = 0; row < heads.product() * queries; ++row) {
    const Extents head = unravel(row / queries, heads);
    const int64_t query = row % queries;
    const KeyBand seen = band(call, head.empty() ? 0 : head[0], std::ssize(weights));
    const int64_t first = seen.first(query);
    const int64_t last = seen.last(query);
    count_work(std::ssize(weights));
    std::ranges::fill(weights, -INFINITY);
    score_keys(*this, call, head, query, first, last, weights);
    const double sink = sinks ? HeadMatrix(call.input(*sinks), head, out.shape).at(0, 0) : -INFINITY;
    const bool is_defined = options.result == kScores || weigh_keys(weights, sink, options.undefined);

    const HeadMatrix values(call.input(kValues), head, out.shape);
    for (int64_t column = 0; column < columns; ++column) {
      double result = options.result == kSums ? 0 : weights[column];
      for (int64_t key = first; options.result == kSums && is_defined && key < last; ++key)
        result += weights[key] * values.at(key, column);
      out.set(row * columns + column, result);
    }
  }
}

}  // namespace redpoll
