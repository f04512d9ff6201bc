#include "ops/special/find_keys.hpp"

#include <bit>
#include <cmath>
#include <unordered_map>

#include "base/allowance.hpp"
#include "base/strings.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

class KeyIndex {
 public:
  static constexpr int64_t kBytesPerKey = 64;

  /// It borrows the strings of `keys`.
  KeyIndex(const TensorRef& keys, Repeats repeats) : count_(keys.count()) {
    for (int64_t step = 0; step < count_; ++step) {
      const int64_t i = repeats == Repeats::kFirstWins ? step : count_ - 1 - step;
      if (keys.dtype == DType::kString) {
        strings_.emplace(string_at(keys, i), i);
      } else {
        numbers_.emplace(code_of(keys, i), i);
      }
    }
  }

  void find(const TensorRef& x, int64_t* positions) const {
    const auto position = [&](const auto& table, const auto& key) {
      const auto found = table.find(key);
      return found == table.end() ? count_ : found->second;
    };
    for (int64_t i = 0, count = x.count(); i < count; ++i)
      positions[i] =
          x.dtype == DType::kString ? position(strings_, string_at(x, i)) : position(numbers_, code_of(x, i));
  }

 private:
  // The same for numbers that are equal, as the two zeros are, and for every NaN.
  static int64_t code_of(const TensorRef& numbers, int64_t i) {
    if (!is_float(numbers.dtype)) return numbers.get<int64_t>(i);
    const auto value = numbers.get<double>(i);
    return std::isnan(value) ? -1 : (value == 0 ? 0 : std::bit_cast<int64_t>(value));
  }

  int64_t count_;
  std::unordered_map<std::string_view, int64_t> strings_;
  std::unordered_map<int64_t, int64_t> numbers_;
};

/// Inputs: x, and the keys unless they are constant.
struct FindKeys final : Operator {
  std::string_view name() const override { return "FindKeys"; }
  bool takes_strings() const override { return true; }
  int64_t working_bytes(const Call& call) const override {
    return index ? 0 : call.input(1).count() * KeyIndex::kBytesPerKey;
  }

  void evaluate(const Call& call) const override {
    if (index) return index->find(call.input(0), call.output().as<int64_t>());
    KeyIndex(call.input(1), repeats).find(call.input(0), call.output().as<int64_t>());
  }

  Repeats repeats = Repeats::kFirstWins;
  Tensor keys;
  std::optional<KeyIndex> index;
};

}  // namespace

Value* find_keys(Builder& b, Value* x, Value* keys, Repeats repeats) {
  validate_same_dtype(x, keys);
  validate(keys->rank() == 1, "the keys must be a vector, but are {}", to_string(keys->type));
  auto op = std::make_shared<FindKeys>();
  op->repeats = repeats;
  if (!keys->constant) return b.add(std::move(op), {x, keys}, DType::kInt64, x->shape());
  count_structure(keys->constant->size() * KeyIndex::kBytesPerKey);
  op->keys = *keys->constant;
  op->index.emplace(TensorRef(op->keys), repeats);
  return b.add(std::move(op), {x}, DType::kInt64, x->shape());
}

Value* translate_keys(Builder& b, Value* x, Value* keys, Value* values, Value* otherwise, Repeats repeats) {
  b.require_equal(keys->dim(0), values->dim(0), "there are {} keys and {} values", {keys->dim(0), values->dim(0)});
  return gather(b, concat(b, {values, reshape(b, otherwise, {1})}, 0), find_keys(b, x, keys, repeats), 0);
}

}  // namespace redpoll
