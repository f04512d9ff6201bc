// What the faster methods for floats must know of a constant right operand.
#pragma once

#include <functional>
#include <vector>

#include "backends/cpu/context.hpp"
#include "base/lru_cache.hpp"

namespace redpoll::cpu {

/// Powers of two, of which a weight is about the product of its row's and its column's. See PanelScales.
struct Balance {
  bool is_finite = false;
  bool needs_scaling = true;  ///< Otherwise the factors are all 1 or 0.
  float size = 1;             ///< Of the weights, once they are scaled.
  std::vector<float> rows;
  std::vector<float> inverse_rows;
  std::vector<float> columns;
  std::vector<float> inverse_columns;
  /// For each whole panel. A column that ignores much of K may have results far smaller than the error of paired
  /// products.
  std::vector<bool> is_dense;
};

/// Finds the Balance when it is first needed, which for products of few rows is never.
class WeightSurvey {
 public:
  /// Gives `count` rows, from row `k`, of the packed panel at `column`. The buffer has room for one row more.
  using Reader = std::function<const float*(int64_t column, int64_t k, int64_t count, float* buffer)>;

  WeightSurvey(const Context& context, int64_t k, int64_t n, Reader read)
      : ukernels_(context.ukernels), k_(k), n_(n), has_scales_(context.pairs_products), read_(std::move(read)) {}
  /// Of panels as Microkernels::pack writes them.
  WeightSurvey(const Context& context, int64_t k, int64_t n, const float* packed);

  /// Only `is_finite` is known, unless products may be paired.
  std::shared_ptr<const Balance> balance() const;

 private:
  void for_each_part(FunctionRef<void(int64_t column, int64_t k, int64_t count, const float* rows)> visit) const;
  void find_rows(Balance& balance) const;
  void find_columns(Balance& balance) const;

  const Microkernels& ukernels_;
  int64_t k_;
  int64_t n_;
  bool has_scales_;
  Reader read_;
  std::unique_ptr<LruCache> found_ = std::make_unique<LruCache>(1);
};

}  // namespace redpoll::cpu
