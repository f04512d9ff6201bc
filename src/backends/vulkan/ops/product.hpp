// What matrix products and convolutions share: the choice between GEMV and the tiles of GEMM.
#pragma once

#include "backends/vulkan/ops/families.hpp"

namespace redpoll::vulkan {

/// How a product reads and writes. The fields are the constants of shaders/weights.glsl and product.glsl.
struct ProductForm {
  int format = glsl::kReals;
  int block_size = 1;
  int code_bits = 0;
  bool has_zero_points = false;
  bool is_conv = false;
  bool has_left_quads = false;
  bool has_right_quads = false;
  bool is_right_along_k = false;
};

/// As Family::refuse, for a product that sums over `depth`.
std::string_view refuse_depth(const Dim& depth);

class Product {
 public:
  /// For a result of [rows, columns] in each entry of the batch.
  Product(const ProductForm& form, Dim rows, const Dim& columns, const Dim& depth);

  /// Those that any number of rows may need.
  std::vector<Pass> passes(const std::vector<Binding>& operands) const;

  Work work(const Call& call, const glsl::ProductParameters& p, int64_t batch) const;

 private:
  struct Tile {
    int height() const { return glsl::kThreads / across * rows; }
    int width() const { return 4 * column_quads * across; }

    int rows;  // These are the constants of shaders/gemm.comp.
    int column_quads;
    int across;
  };

  static Tile tile_for(const Dim& rows, const Dim& columns);

  ProductForm form_;
  Dim rows_;
  bool has_quads_;
  int lanes_;
  Tile tile_;
};

}  // namespace redpoll::vulkan
