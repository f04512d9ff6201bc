#include "ops/core/cached_attention.hpp"

namespace redpoll {
namespace {

// One sequence's keys or values, as float32 of [heads, positions, size].
class DenseCache {
 public:
  DenseCache(const CacheLayer& layer, const Segment& segment, bool of_keys)
      : layer_(layer), segment_(segment), of_keys_(of_keys), size_(of_keys ? layer.key_size : layer.value_size) {}

  // Writes the segment's tokens, the first of which is number `first` of `tokens`, and then reads all positions.
  TensorRef update(const TensorRef& tokens, int64_t first) {
    const int64_t length = tokens.shape[2];
    for (int64_t head = 0; head < layer_.heads; ++head) {
      for (int64_t position = 0; position < segment_.end(); ++position) {
        const int64_t token = first + position - segment_.start;
        const int64_t row = (token / length * layer_.heads + head) * length + token % length;
        const TensorRef stored(
            layer_.dtype, {}, of_keys_ ? segment_.key(layer_, head, position) : segment_.value(layer_, head, position));
        for (int64_t i = 0, step = of_keys_ ? kPageTokens : 1; i < size_; ++i) {
          if (position >= segment_.start) stored.set(i * step, tokens.get<double>(row * size_ + i));
          elements_.push_back(static_cast<float>(stored.get<double>(i * step)));
        }
      }
    }
    return {DType::kFloat32, {layer_.heads, segment_.end(), size_}, elements_.data()};
  }

 private:
  const CacheLayer& layer_;
  const Segment& segment_;
  bool of_keys_;
  int64_t size_;
  std::vector<float> elements_;
};

// One token's rows of an operand that broadcasts against `result`, as [heads, 1, columns]. They are its last columns.
TensorRef rows_of_token(const TensorRef& x, const Extents& result, int64_t token, int64_t columns,
                        std::vector<double>& elements) {
  const Extents strides = broadcast_strides(x.shape, 4);
  const int64_t skipped = strides[3] == 0 ? 0 : x.shape.back() - columns;
  for (int64_t head = 0; head < result[1]; ++head) {
    for (int64_t i = 0; i < columns; ++i)
      elements.push_back(x.get<double>(dot({token / result[2], head, token % result[2], skipped + i}, strides)));
  }
  return {DType::kFloat64, {result[1], 1, columns}, elements.data()};
}

// The plain Attention of one query, which is at `position`.
void attend_plainly(Attention op, const Call& call, int64_t token, int64_t position, const TensorRef& keys,
                    const TensorRef& values) {
  const TensorRef& out = call.output();
  std::vector<std::vector<double>> elements(call.inputs.size());
  std::vector<TensorRef> operands;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (i == Attention::kKeys || i == Attention::kValues) {
      operands.push_back(i == Attention::kKeys ? keys : values);
    } else {
      const int64_t columns = i == Attention::kQueries ? keys.shape[2] : (i == op.sinks ? 1 : keys.shape[1]);
      operands.push_back(rows_of_token(call.input(i), out.shape, token, columns, elements[i]));
    }
  }
  const int64_t heads = out.shape[1];
  const int64_t length = out.shape[2];
  const int64_t size = out.shape[3];
  std::vector<double> sums(heads * size);
  operands.emplace_back(DType::kFloat64, Extents{heads, 1, size}, sums.data());
  std::vector<const TensorRef*> all;
  all.reserve(operands.size());
  for (const TensorRef& operand : operands) all.push_back(&operand);
  op.options.offset = position;
  op.evaluate({std::span(all).first(call.inputs.size()), std::span(all).last(1), call.dims});
  for (int64_t head = 0; head < heads; ++head)
    narrow(&sums[head * size], size, out.dtype, out.data,
           ((token / length * heads + head) * length + token % length) * size);
}

}  // namespace

Value* cached_attention(Builder& b, const AttentionOperands& operands, const AttentionOptions& options,
                        const CacheLayer& layer, const Dim& longest) {
  for (const Value* x : {operands.queries, operands.keys, operands.values}) {
    validate_float(x);
    validate(x->rank() == 4, "attention needs 4 axes, but got {}", x->rank());
  }
  if (operands.offsets != nullptr || operands.lengths != nullptr || options.result != AttentionOptions::Result::kSums)
    fail<UnsupportedError>("attention over a cache that has lengths of its own, or that shows its scores");
  Shape shape = operands.queries->shape();
  const auto require_fit = [&](const Value* x, const Dim& heads, int64_t size) {
    const Shape wanted{shape[0], heads, shape[2], size};
    for (int axis = 0; axis < 4; ++axis)
      b.require_equal(x->dim(axis), wanted[axis], "attention got an operand of shape {}, but needs {}",
                      {x->shape(), wanted});
  };
  require_fit(operands.queries, floor_div(shape[1], layer.heads) * layer.heads, layer.key_size);
  require_fit(operands.keys, layer.heads, layer.key_size);
  require_fit(operands.values, layer.heads, layer.value_size);
  shape.back() = longest;
  require_masks_and_sinks(b, operands, shape);
  shape.back() = layer.value_size;
  auto [base, inputs] = attention_node(b, operands, options);
  base.options.offset = 0;
  return b.add(std::make_shared<CachedAttention>(std::move(base), layer, longest), std::move(inputs),
               operands.queries->dtype(), std::move(shape));
}

Segments CachedAttention::segments(const Call& call, int64_t tokens, int64_t most) {
  const Segments all = call.segments != nullptr ? *call.segments : Segments();
  int64_t count = 0;
  for (const Segment& segment : all) {
    if (segment.end() > most) fail<InputError>("a sequence of {} tokens is longer than its mask", segment.end());
    count += segment.count;
  }
  if (count != tokens)
    fail<InputError>("attention over a cache got {} tokens, but the sequences have {}", tokens, count);
  return all;
}

int64_t CachedAttention::working_bytes(const Call& call) const {
  const int64_t masks = 8 * call.output().shape[1] * std::ssize(attention.masks);
  return checked_mul(call.dims(longest), 8 * layer.heads * (layer.key_size + layer.value_size) + 2 * masks + 8);
}

void CachedAttention::evaluate(const Call& call) const {
  int64_t first = 0;
  for (const Segment& segment : segments(call, call.output().shape[0] * call.output().shape[2], call.dims(longest))) {
    DenseCache key_cache(layer, segment, true);
    DenseCache value_cache(layer, segment, false);
    const TensorRef keys = key_cache.update(call.input(Attention::kKeys), first);
    const TensorRef values = value_cache.update(call.input(Attention::kValues), first);
    for (int64_t i = 0; i < segment.count; ++i)
      attend_plainly(attention, call, first + i, segment.start + i, keys, values);
    first += segment.count;
  }
}

}  // namespace redpoll
