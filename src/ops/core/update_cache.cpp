#include "ops/core/update_cache.hpp"

namespace redpoll {

Value* update_cache(Builder& b, Value* tokens, const CacheLayer& layer, bool of_keys, const Dim& longest) {
  validate_float(tokens);
  const int64_t size = of_keys ? layer.key_size : layer.value_size;
  validate(tokens->rank() == 4 && tokens->dim(1) == layer.heads && tokens->dim(3) == size,
           "{} does not fit a cache of {} heads of {}", to_string(tokens->type), layer.heads, size);
  return b.add(std::make_shared<UpdateCache>(layer, of_keys), {tokens}, tokens->dtype(),
               {tokens->dim(0), layer.heads, longest, size});
}

void UpdateCache::evaluate(const Call& call) const {
  const TensorRef& tokens = call.input(0);
  const TensorRef& out = call.output();
  const int64_t count = tokens.shape[2];
  const int64_t longest = out.shape[2];
  const int64_t size = out.shape[3];
  const int64_t step = of_keys ? kPageTokens : 1;
  const Segments segments = call.segments != nullptr ? *call.segments : Segments();
  const auto fits = [&](const Segment& segment) { return segment.count == count && segment.end() <= longest; };
  if (std::ssize(segments) != tokens.shape[0] || !std::ranges::all_of(segments, fits))
    fail<InputError>("the sequences do not fit new keys or values of shape {}", to_string(tokens.shape));
  int64_t row = 0;  // Counts the heads through the batch.
  for (const Segment& segment : segments) {
    for (int64_t head = 0; head < layer.heads; ++head, ++row) {
      const int64_t padding = longest - segment.end();
      for (int64_t i = 0; i < padding * size; ++i) out.set(row * longest * size + i, 0.0);
      for (int64_t position = 0; position < segment.end(); ++position) {
        const TensorRef stored(layer.dtype, {},
                               of_keys ? segment.key(layer, head, position) : segment.value(layer, head, position));
        const int64_t from = (row * count + position - segment.start) * size;
        for (int64_t i = 0; position >= segment.start && i < size; ++i)
          stored.set(i * step, tokens.get<double>(from + i));
        const int64_t to = (row * longest + padding + position) * size;
        if (out.dtype == DType::kFloat32 && stored.dtype == DType::kFloat32) {  // Some models run on this loop.
          for (int64_t i = 0; i < size; ++i) out.as<float>()[to + i] = stored.as<float>()[i * step];
        } else {
          for (int64_t i = 0; i < size; ++i) out.set(to + i, stored.get<double>(i * step));
        }
      }
    }
  }
}

}  // namespace redpoll
