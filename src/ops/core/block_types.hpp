// The kinds of self-contained block that GGUF files keep their weights in. A row of a matrix is a run of blocks.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace redpoll {

struct BlockType {
  std::string_view name;  ///< As GGUF has it, such as "Q4_K".
  std::int64_t weights;   ///< In one block. A float is a block by itself.
  std::int64_t bytes;
  std::int64_t group;  ///< How many weights share a scale. 0 for floats.

  /// What one block means. It need not be aligned.
  void (*decode)(const std::uint8_t* block, float* weights);
};

/// Those that products have kernels for.
std::span<const BlockType> block_types();

/// Those that they have none for.
std::span<const BlockType> rare_block_types();

/// Among the first kind. Null if there is none of this name.
const BlockType* find_block_type(std::string_view name);

}  // namespace redpoll
