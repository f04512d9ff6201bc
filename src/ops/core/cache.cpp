#include "ops/core/cache.hpp"

namespace redpoll {

Value* append_to_cache(Builder& b, Value* past, Value* tokens, Value* starts, const Dim& capacity,
                       AppendToCache::Rest rest) {
  validate(is_float(past->dtype()) && bits_of(past->dtype()) >= 16, "a cache cannot be {}", name_of(past->dtype()));
  validate_same_dtype(past, tokens);
  validate_integer(starts, "a position");
  validate(past->rank() == 4 && tokens->rank() == 4, "a cache and its new tokens need 4 axes, but have {} and {}",
           past->rank(), tokens->rank());
  Shape shape(4, capacity);
  for (const int axis : {0, 1, 3}) {
    shape[axis] =
        b.require_equal(past->dim(axis), tokens->dim(axis), "tokens of shape {} do not fit a cache of shape {}",
                        {tokens->shape(), past->shape()});
  }
  b.require_equal(product(starts->shape()), shape[0], "positions of shape {} do not fit a batch of {}",
                  {starts->shape(), shape[0]});
  return b.add(std::make_shared<AppendToCache>(rest), {past, tokens, starts}, past->dtype(), std::move(shape));
}

int64_t AppendToCache::start(const Call& call, int64_t row, int64_t tokens) {
  const auto first = call.input(kStarts).get<int64_t>(row);
  const int64_t capacity = call.output().shape[2];
  if (first < 0 || first > capacity - tokens)
    fail<InputError>("{} tokens at position {} do not fit in a cache of {}", tokens, first, capacity);
  return first;
}

void AppendToCache::evaluate(const Call& call) const {
  const TensorRef& past = call.input(kPast);
  const TensorRef& tokens = call.input(kTokens);
  const TensorRef& out = call.output();
  const int64_t count = tokens.shape[2];
  const int64_t size = out.shape[3];
  const int64_t bytes = size * out.element_size();
  for (int64_t head = 0; head < out.shape.product(0, 2); ++head) {
    const int64_t first = start(call, head / out.shape[1], count);
    for (int64_t position = 0; position < out.shape[2]; ++position) {
      count_work(size);
      std::byte* target = out.address((head * out.shape[2] + position) * size);
      if (position >= first && position < first + count) {
        copy_bytes(target, tokens.address((head * count + position - first) * size), bytes);
      } else if (position < past.shape[2] && (position < first || rest == Rest::kPast)) {
        copy_bytes(target, past.address((head * past.shape[2] + position) * size), bytes);
      } else {
        fill_bytes(target, 0, bytes);
      }
    }
  }
}

}  // namespace redpoll
