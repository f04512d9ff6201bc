#include "ops/core/strings.hpp"

#include <algorithm>

#include "base/strings.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

struct StringRanks final : Operator {
  std::string_view name() const override { return "StringRanks"; }
  bool takes_strings() const override { return true; }
  int64_t working_bytes(const Call& call) const override { return call.output().bytes(); }

  void evaluate(const Call& call) const override {
    const auto before = [&](int64_t i, int64_t j) { return string_at(call.input(0), i) < string_at(call.input(0), j); };
    std::vector<int64_t> order = zeroed_vector<int64_t>(call.output().count());
    for_each_item(std::ssize(order), [&](int64_t i) { order[i] = i; });
    std::ranges::sort(order, before);
    int64_t rank = 0;
    for (size_t i = 0; i < order.size(); ++i) {
      if (i > 0 && before(order[i - 1], order[i])) ++rank;
      call.output().as<int64_t>()[order[i]] = rank;
    }
  }
};

/// Both inputs have the shape of the result.
struct EqualStrings final : Operator {
  std::string_view name() const override { return "EqualStrings"; }
  bool takes_strings() const override { return true; }

  void evaluate(const Call& call) const override {
    for (int64_t i = 0; i < call.output().count(); ++i)
      call.output().as<bool>()[i] = string_at(call.input(0), i) == string_at(call.input(1), i);
  }
};

}  // namespace

Value* string_scalar(Builder& b, std::string_view string) { return b.constant(b.memory().strings({&string, 1}, {})); }

Value* string_ranks(Builder& b, Value* x) {
  return b.add(std::make_shared<StringRanks>(), {x}, DType::kInt64, x->shape());
}

Value* equal_strings(Builder& b, Value* x, Value* y) {
  const Shape shape = broadcast_shapes(b, x->shape(), y->shape());
  return b.add(std::make_shared<EqualStrings>(), {broadcast_to(b, x, shape), broadcast_to(b, y, shape)}, DType::kBool,
               shape);
}

Value* select_strings(Builder& b, Value* condition, Value* if_true, Value* if_false) {
  const auto positions = [&](const Value* x, const Dim& first) {
    return reshape(b, add(b, iota(b, product(x->shape())), b.from_dim(first)), x->shape());
  };
  const Dim count = product(if_true->shape());
  Value* both = concat(b, {reshape(b, if_true, {count}), reshape(b, if_false, {product(if_false->shape())})}, 0);
  return gather(b, both, select(b, condition, positions(if_true, 0), positions(if_false, count)), 0);
}

}  // namespace redpoll
