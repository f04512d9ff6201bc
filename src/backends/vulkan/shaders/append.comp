// Writes new keys and values into the pages of a cache, which are laid out as base/paged_cache.hpp says.
#version 450
#define PARAMETERS AppendParameters
#include "common.glsl"
#include "math.glsl"

layout(constant_id = kFirstOwnId) const bool kRounds = false;  // To float16, however the cache is stored.

ARRAY(kFirstOwnBinding, readonly, int, table);
REALS(kFirstOwnBinding + 1, keys)
REALS(kFirstOwnBinding + 2, values)

int offset_in(Heads operand, int batch, int head, int row, int i) {
  return operand.strides.w + batch * operand.strides.x + head * operand.strides.z + row * operand.row_stride +
         i * operand.column_stride;
}

void run(int group) {
  int token = group * kThreads + THREAD;
  if (token >= p.count) return;
  const int both_sizes = p.key_size + p.value_size;
  const int i = take(token, both_sizes);
  const int head = take(token, p.heads);
  int page = table[p.first_position + token];
  const int position = take(page, kPagePositions);
  const int row = take(token, p.tokens);

  const bool is_key = i < p.key_size;
  const float value = is_key ? keys(offset_in(p.keys, token, head, row, i))
                             : values(offset_in(p.values, token, head, row, i - p.key_size));
  const int within = is_key ? i * kPagePositions + position
                            : p.key_size * kPagePositions + position * p.value_size + i - p.key_size;
  store((page * p.heads + head) * both_sizes * kPagePositions + within, kRounds ? to_half(vec4(value)).x : value);
}
