#include "ops/special/token_positions.hpp"

namespace redpoll {
namespace {

struct PlaceTokens final : Operator {
  enum Output : size_t { kLengths, kFirstKey, kFirstQuery, kOfQueries };

  explicit PlaceTokens(const DecoderStep& sizes) : step(sizes) {}
  std::string_view name() const override { return "TokenPositions"; }
  bool is_foldable() const override { return is_constant(Shape{step.queries, step.new_keys, step.is_first}); }

  void evaluate(const Call& call) const override {
    const int64_t queries = call.dims(step.queries);
    const int64_t new_keys = call.dims(step.new_keys);
    const bool is_first = call.dims(step.is_first) != 0;
    const int64_t lowest = is_first ? std::min<int64_t>(queries, 1) - 1 : std::max<int64_t>(new_keys, 1) - 1;
    const int64_t limit = is_first ? queries : DimTable::kMaxExtent;
    for (int64_t row = 0; row < call.input(0).count(); ++row) {
      const auto last = call.input(0).get<int64_t>(row);
      if (last < lowest || last >= limit)
        fail<InputError>("a last position of {} is out of range for {} new tokens", last, queries);
      const int64_t first_query = std::max<int64_t>(last + 1 - queries, 0);
      call.output(kLengths).set(row, last + 1);
      call.output(kFirstKey).set(row, std::max<int64_t>(last + 1 - new_keys, 0));
      call.output(kFirstQuery).set(row, first_query);
      for (int64_t i = 0; i < queries; ++i) call.output(kOfQueries).set(row * queries + i, first_query + i);
    }
  }

  DecoderStep step;
};

Values place_tokens(Builder& b, Value* last, const DecoderStep& step) {
  count_work(std::ssize(last->users));
  for (const Node* user : last->users) {
    if (const auto* op = user->as<PlaceTokens>(); op != nullptr && op->step == step) return user->outputs;
  }
  const Dim batch = product(last->shape());
  const Type by_row = Type::tensor(DType::kInt64, Shape{batch});
  return b.add(std::make_shared<PlaceTokens>(step), {last},
               {by_row, by_row, by_row, Type::tensor(DType::kInt64, Shape{batch, step.queries})});
}

}  // namespace

TokenPositions token_positions(Builder& b, Value* last, const DecoderStep& step) {
  using enum PlaceTokens::Output;
  validate_integer(last, "a position");
  const Values results = place_tokens(b, last, step);
  return {results[kLengths], results[kFirstKey], results[kFirstQuery], results[kOfQueries]};
}

}  // namespace redpoll
