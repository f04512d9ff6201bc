// Operators that combine or rank the elements along axes.
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"

namespace redpoll::mnn {
namespace {

struct Reducer {
  ReduceKind kind;
  UnaryLowering prepare = [](Builder&, Value* x) { return x; };
};

Value* magnitude(Builder& b, Value* x) { return unary(b, UnaryKind::kAbs, x); }

constexpr std::array<Reducer, 9> kReducers{{{ReduceKind::kSum},
                                            {ReduceKind::kSum, magnitude},
                                            {ReduceKind::kSum, square},
                                            {ReduceKind::kMean},
                                            {ReduceKind::kMax},
                                            {ReduceKind::kMin},
                                            {ReduceKind::kProd},
                                            {ReduceKind::kMax, truth},
                                            {ReduceKind::kMin, truth}}};

Lowering read_reduction(Operation& n) {
  const auto& options = n.options<fb::Reduction>();
  return [reducer = meaning_of(options.function(), kReducers, "the function"), stored = integers_of(options.axes()),
          keep = options.keep_axes()](Builder& b, const Operands& x) {
    std::vector<int64_t> axes = stored;
    if (axes.empty()) axes = x.optional(1) != nullptr ? demand_integers(x[1]) : axes_from(x[0]);
    std::erase_if(axes, [&](int64_t axis) { return axis >= x[0]->rank(); });  // These have the extent 1.
    return cast(b, reduce(b, reducer.kind, reducer.prepare(b, x[0]), axes, keep), x[0]->dtype());
  };
}

// Caffe's form gives the best few positions as floats, and perhaps their values after them.
Lowering read_ranking(const fb::ArgMax& options, bool greatest) {
  constexpr int kWholeImage = 10000;
  return [greatest, stored = options.axis(), count = options.count(), gives_values = options.gives_values() != 0,
          drops_unlikely = options.drops_unlikely() != 0](Builder& b, const Operands& x) {
    Value* scores = x[0];
    int axis = stored == kWholeImage ? 2 : scores->axis(stored == 0 ? -1 : stored);
    if (stored == kWholeImage) scores = unsqueeze(b, flatten(b, scores, scores->axis(1)), {1, 3});
    while (stored == 0 && axis > 1 && demand_extents(scores)[axis] == 1) --axis;
    const Values best = top_k(b, scores, axis, count, greatest);
    Values parts{cast(b, best[1], scores->dtype())};
    if (gives_values) parts.push_back(best[0]);
    for (Value*& part : drops_unlikely ? std::span(parts) : std::span<Value*>()) {
      Value* chance = unary(b, UnaryKind::kReciprocal, cast(b, b.from_dim(scores->dim(axis)), scores->dtype()));
      part = select(b, binary(b, BinaryKind::kLess, best[0], chance), b.scalar(scores->dtype(), 0), part);
    }
    return concat(b, parts, stored == kWholeImage ? 1 : axis);
  };
}

template <ReduceKind kKind>
Lowering read_arg_reduce(Operation& n) {
  const auto& options = n.options<fb::ArgMax>();
  if (n.format() == Format::NC4HW4) return read_ranking(options, kKind == ReduceKind::kMax);
  return [axis = options.axis()](Builder& b, const Operands& x) {
    return as_int32(b, arg_reduce(b, kKind, x[0], axis, false));
  };
}

Lowering read_top_k(Operation& n) {
  const auto* options = n.find<fb::TopK>();
  return [greatest = options == nullptr || options->greatest()](Builder& b, const Operands& x) {
    const Values best =
        top_k(b, x[0], x.optional(2) != nullptr ? demand_integer(b, x[2]) : -1, first_integer(b, x[1]), greatest);
    return Values{best[0], as_int32(b, best[1])};
  };
}

Lowering read_running_sum(Operation& n) {
  const auto& options = n.options<fb::CumSum>();
  return [exclusive = options.exclusive(), reverse = options.reverse()](Builder& b, const Operands& x) {
    return cumulate(b, ReduceKind::kSum, x[0], demand_integer(b, x[1]), exclusive, reverse);
  };
}

Lowering read_running_product(Operation& n) {
  return [axis = n.options<fb::Axis>().axis()](Builder& b, const Operands& x) {
    return cumulate(b, ReduceKind::kProd, x[0], axis);
  };
}

// The mean of the rows that have each number. The numbers are sorted.
Results lower_segment_mean(Builder& b, const Operands& x) {
  Shape shape = x[0]->shape();
  shape.at(x[0]->axis(0)) = b.dim(pick(b, x[1], 0, -1)) + 1;
  const auto sums = [&](Value* rows) {
    return scatter_tuples(b, filled(b, rows->dtype(), shape, 0), unsqueeze(b, x[1], {1}), rows, BinaryKind::kAdd);
  };
  return div(b, sums(x[0]), binary(b, BinaryKind::kMax, sums(filled(b, x[0]->dtype(), x[0]->shape(), 1)), 1.0));
}

constexpr OperatorEntry kReductionTable[] = {
    {OpType::ArgMax, read_arg_reduce<ReduceKind::kMax>},
    {OpType::ArgMin, read_arg_reduce<ReduceKind::kMin>},
    {OpType::CumProd, read_running_product},
    {OpType::CumSum, read_running_sum},
    {OpType::Reduction, read_reduction},
    {OpType::Segment, plain<lower_segment_mean>},
    {OpType::TopKV2, read_top_k},
};

}  // namespace

OperatorTable reduction_operators() { return kReductionTable; }

}  // namespace redpoll::mnn
