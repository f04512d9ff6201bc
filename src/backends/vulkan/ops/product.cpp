#include "backends/vulkan/ops/product.hpp"

#include <bit>

namespace redpoll::vulkan {
namespace {

// With more, reading the weights once for a whole tile is the better way.
constexpr int64_t kMostGemvRows = 4;

int64_t depths_at_once(const ProductForm& form) { return form.format >= glsl::kCodes ? 32 : 4; }

// Threads that lie side by side should read side by side. But each also needs work enough to pay for the last sum.
int lanes_for(const ProductForm& form, const Dim& depth) {
  const int64_t shares = depth.upper() / std::max<int64_t>(depths_at_once(form), 16);
  return static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(shares, 1, form.is_right_along_k ? 16 : 4)));
}

}  // namespace

std::string_view refuse_depth(const Dim& depth) {
  constexpr int64_t kMostDepth = 1 << 16;
  return depth.lower() > kMostDepth ? "its sums are too long for the one workgroup that would have each" : "";
}

Product::Product(const ProductForm& form, Dim rows, const Dim& columns, const Dim& depth)
    : form_(form),
      rows_(rows),
      has_quads_(is_in_quads(columns)),
      lanes_(lanes_for(form, depth)),
      tile_(tile_for(rows, columns)) {}

// A larger tile reads less for each product, and a smaller one hangs less over the result's edges.
Product::Tile Product::tile_for(const Dim& rows, const Dim& columns) {
  static constexpr Tile kTiles[]{{8, 2, 8}, {4, 2, 8}, {8, 1, 8}, {4, 1, 8}, {8, 1, 4}, {2, 2, 8}, {2, 1, 4}};
  const auto cost = [&](const Tile& tile) {
    constexpr double kProductsPerRead = 16;
    const auto padded = [](const Dim& extent, int side) {
      const int64_t most = std::clamp<int64_t>(extent.upper(), 1, 1 << 20);
      return static_cast<double>(round_up(most, side));
    };
    return padded(rows, tile.height()) * padded(columns, tile.width()) *
           (1 + kProductsPerRead / tile.height() + kProductsPerRead / tile.width());
  };
  return *std::ranges::min_element(kTiles, {}, cost);
}

std::vector<Pass> Product::passes(const std::vector<Binding>& operands) const {
  const auto pass = [&](const char* shader, std::initializer_list<int> own) {
    std::vector<int> constants{form_.format,  form_.block_size,     form_.code_bits,       form_.has_zero_points,
                               form_.is_conv, form_.has_left_quads, form_.has_right_quads, form_.is_right_along_k};
    constants.insert(constants.end(), own);
    return Pass{shader, std::move(constants), operands, has_quads_};
  };
  std::vector<Pass> all;
  if (rows_.lower() <= kMostGemvRows) all.push_back(pass("gemv", {lanes_}));
  if (rows_.upper() > kMostGemvRows) all.push_back(pass("gemm", {tile_.rows, tile_.column_quads, tile_.across}));
  return all;
}

Work Product::work(const Call& call, const glsl::ProductParameters& p, int64_t batch) const {
  Work work{.float_operations = 2.0 * static_cast<double>(call.output().count()) * p.k};
  if (call.dims(rows_) <= kMostGemvRows) {
    work.method = "gemv";
    work.add(0, batch * p.m * div_up(p.n, 4 * glsl::kThreads / lanes_), p, p.k / lanes_ / depths_at_once(form_));
  } else {
    work.method = "gemm";
    work.add(rows_.lower() <= kMostGemvRows ? 1 : 0, batch * div_up(p.m, tile_.height()) * div_up(p.n, tile_.width()),
             p, p.k / 2);
  }
  return work;
}

}  // namespace redpoll::vulkan
