#include "ops/core/search.hpp"

#include <cmath>

#include "ops/core/elementwise.hpp"
#include "ops/core/strings.hpp"

namespace redpoll {
namespace {

// A total order, in which NaN comes last.
template <class Wide>
bool precedes(Wide x, Wide y) {
  return x < y || (std::isnan(y) && !std::isnan(x));
}

Tensor vector_of(const std::vector<int64_t>& values, const MemoryBudget& memory) {
  return memory.copy(Tensor::view(values, {std::ssize(values)}));
}

/// Input: bool.
struct NonZero final : DynamicOperator {
  std::string_view name() const override { return "NonZero"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const TensorRef in(inputs[0].tensor());
    const std::span flags(in.as<const std::uint8_t>(), in.count());
    int64_t zeros = 0;
    in_pieces(in.count(), 1,
              [&](int64_t first, int64_t count) { zeros += std::ranges::count(flags.subspan(first, count), 0); });
    Tensor result = host.memory().tensor(DType::kInt64, {in.count() - zeros, in.rank()});
    int64_t* next = result.values<int64_t>().data();
    Extents position = Extents::filled(in.rank(), 0);
    if (in.rank() == 0 || flags.empty()) return {std::move(result)};
    for (auto row = flags.begin(); row != flags.end(); row += in.shape.back(), advance(position, in.shape)) {
      count_work(16 + in.shape.back());
      for_each_item(in.shape.back(), [&](int64_t column) {
        if (row[column] == 0) return;
        position.back() = column;
        for (const int64_t coordinate : position) *next++ = coordinate;
      });
      position.back() = in.shape.back() - 1;
    }
    return {std::move(result)};
  }
};

struct Unique final : DynamicOperator {
  explicit Unique(bool in_order) : sorted(in_order) {}
  std::string_view name() const override { return "Unique"; }

  // For each slice, the first that equals it; and those first slices in ascending order.
  template <class Wide>
  static void classify(const TensorRef& in, std::vector<int64_t>& leader, std::vector<int64_t>& firsts) {
    const std::vector<Wide> values = in.to_vector<Wide>();
    const int64_t size = in.shape.product(1, in.rank());
    const auto before = [&](int64_t i, int64_t j) {
      count_work(8 + size);
      return std::ranges::lexicographical_compare(std::span(values).subspan(i * size, size),
                                                  std::span(values).subspan(j * size, size), precedes<Wide>);
    };
    // Each slice's first element goes with its number, and mostly decides by itself.
    std::vector<std::pair<Wide, int64_t>> order;
    order.reserve(leader.size());
    firsts.reserve(leader.size());
    for_each_item(std::ssize(leader), [&](int64_t i) { order.emplace_back(size > 0 ? values[i * size] : 0, i); });
    sort_stably(order, [&](const auto& x, const auto& y) {
      return size != 1 ? before(x.second, y.second) : precedes(x.first, y.first);
    });
    for (const auto& [head, i] : order) {
      if (firsts.empty() || before(firsts.back(), i)) firsts.push_back(i);
      leader[i] = firsts.back();
    }
  }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const TensorRef in(inputs[0].tensor());
    const Reservation lists(host.memory(), 8 * (in.count() + 7 * in.shape[0]));
    std::vector<int64_t> which = zeroed_vector<int64_t>(in.shape[0]);
    std::vector<int64_t> firsts;
    with_wide_type(in.dtype, [&]<class Wide>(Wide) { classify<Wide>(in, which, firsts); });
    if (!sorted) sort_stably(firsts, std::less());

    std::vector<int64_t> number = zeroed_vector<int64_t>(std::ssize(which));
    std::vector<int64_t> counts = zeroed_vector<int64_t>(std::ssize(firsts));
    for_each_item(std::ssize(firsts), [&](int64_t i) { number[firsts[i]] = i; });
    for_each_item(std::ssize(which), [&](int64_t i) { ++counts[which[i] = number[which[i]]]; });
    return {vector_of(firsts, host.memory()), vector_of(which, host.memory()), vector_of(counts, host.memory())};
  }

  bool sorted;
};

}  // namespace

void TopK::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const AxisSplit from(in.shape, axis);
  const AxisSplit to(call.output().shape, axis);
  std::vector<int64_t> order = zeroed_vector<int64_t>(from.length);
  with_wide_type(in.dtype, [&]<class Wide>(Wide) {
    std::vector<Wide> values = zeroed_vector<Wide>(from.length);
    for (int64_t line = 0; line < from.lines(); ++line) {
      widen(in.dtype, in.data, from.start(line), from.inner, from.length, values.data());
      for_each_item(from.length, [&](int64_t i) { order[i] = i; });
      std::partial_sort(order.begin(), order.begin() + to.length, order.end(), [&](int64_t i, int64_t j) {
        count_work(8);
        if (precedes(values[i], values[j])) return !greatest;
        return precedes(values[j], values[i]) ? greatest : i < j;
      });
      for (int64_t i = 0; i < to.length; ++i) {
        call.output(0).set(to.start(line) + i * to.inner, values[order[i]]);
        call.output(1).as<int64_t>()[to.start(line) + i * to.inner] = order[i];
      }
    }
  });
}

Values top_k(Builder& b, Value* x, int64_t axis, const Dim& count, bool greatest) {
  b.require(both(less_equal(0, count), less_equal(count, x->dim(axis))),
            "{} elements cannot be taken from an axis of length {}", {count, x->dim(axis)});
  Shape shape = x->shape();
  shape[x->axis(axis)] = count;
  return b.add(std::make_shared<TopK>(x->axis(axis), greatest), {x},
               {Type::tensor(x->dtype(), shape), Type::tensor(DType::kInt64, shape)});
}

Value* nonzero(Builder& b, Value* x) {
  return b.add_dynamic(std::make_shared<NonZero>(), {cast(b, x, DType::kBool)},
                       {Type::tensor(DType::kInt64, Shape{b.new_extent(), x->rank()})})[0];
}

Values unique(Builder& b, Value* x, bool sorted) {
  if (x->dtype() == DType::kString) x = string_ranks(b, x);
  const Type distinct = Type::tensor(DType::kInt64, Shape{b.new_extent()});
  return b.add_dynamic(std::make_shared<Unique>(sorted), {x},
                       {distinct, Type::tensor(DType::kInt64, Shape{x->dim(0)}), distinct});
}

}  // namespace redpoll
