#include "ops/core/search.hpp"

#include <cmath>
#include <numeric>

#include "ops/core/elementwise.hpp"
#include "ops/core/strings.hpp"

namespace redpoll {
namespace {

// Sorting more elements than this takes long enough that it must be possible to stop it.
constexpr int64_t kLongLine = 1 << 18;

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
    Tensor result = host.memory().tensor(DType::kInt64, {in.count() - std::ranges::count(flags, 0), in.rank()});
    int64_t* next = result.values<int64_t>().data();
    Extents position = Extents::filled(in.rank(), 0);
    if (in.rank() == 0 || flags.empty()) return {std::move(result)};
    for (auto row = flags.begin(); row != flags.end(); advance(position, in.shape)) {
      const auto end = row + in.shape.back();
      for (auto flag = row; flag != end; ++flag) {
        if (*flag == 0) continue;
        position.back() = flag - row;
        for (const int64_t coordinate : position) *next++ = coordinate;
      }
      position.back() = in.shape.back() - 1;
      row = end;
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
    for (int64_t i = 0; i < std::ssize(leader); ++i) order.emplace_back(size > 0 ? values[i * size] : 0, i);
    std::ranges::stable_sort(order, [&](const auto& x, const auto& y) {
      if (size != 1 || std::ssize(leader) > kLongLine) return before(x.second, y.second);
      return precedes(x.first, y.first);
    });
    for (const auto& [head, i] : order) {
      if (firsts.empty() || before(firsts.back(), i)) firsts.push_back(i);
      leader[i] = firsts.back();
    }
  }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const TensorRef in(inputs[0].tensor());
    const Reservation lists(host.memory(), 8 * (in.count() + 7 * in.shape[0]));
    std::vector<int64_t> which(in.shape[0]);
    std::vector<int64_t> firsts;
    with_wide_type(in.dtype, [&]<class Wide>(Wide) { classify<Wide>(in, which, firsts); });
    if (!sorted) std::ranges::sort(firsts);

    std::vector<int64_t> number(which.size());
    std::vector<int64_t> counts(firsts.size());
    for (int64_t i = 0; i < std::ssize(firsts); ++i) number[firsts[i]] = i;
    for (int64_t& entry : which) ++counts[entry = number[entry]];
    return {vector_of(firsts, host.memory()), vector_of(which, host.memory()), vector_of(counts, host.memory())};
  }

  bool sorted;
};

}  // namespace

void TopK::evaluate(const Call& call) const {
  const TensorRef& in = call.input(0);
  const AxisSplit from(in.shape, axis);
  const AxisSplit to(call.output().shape, axis);
  std::vector<int64_t> order(from.length);
  with_wide_type(in.dtype, [&]<class Wide>(Wide) {
    std::vector<Wide> values(from.length);
    for (int64_t line = 0; line < from.lines(); ++line) {
      widen(in.dtype, in.data, from.start(line), from.inner, from.length, values.data());
      std::iota(order.begin(), order.end(), 0);
      const bool is_long = from.length > kLongLine;
      std::partial_sort(order.begin(), order.begin() + to.length, order.end(), [&](int64_t i, int64_t j) {
        if (is_long) count_work(8);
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
