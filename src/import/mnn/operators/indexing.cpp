// Operators that read or write at indices, or find them.
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"
#include "ops/special/band_part.hpp"

namespace redpoll::mnn {
namespace {

bool is_never_negative(const Value* indices) {
  if (indices->constant) {
    return std::ranges::all_of(TensorRef(*indices->constant).to_vector<int64_t>(), [](int64_t i) { return i >= 0; });
  }
  const std::optional<Shape> known = known_elements(indices);
  return known && std::ranges::all_of(*known, [](const Dim& index) { return index.lower() >= 0; });
}

// A negative index gives zeros, unless the source format counts it from the end.
Lowering read_gather(Operation& n) {
  const auto* options = n.find<fb::Axis>();
  return [stored = options != nullptr ? std::optional(options->axis()) : std::nullopt,
          wraps = n.source == fb::Source::Onnx || n.source == fb::Source::Torch](Builder& b, const Operands& x) {
    const int axis = x[0]->axis(stored || x.optional(2) == nullptr ? stored.value_or(0) : demand_integer(b, x[2]));
    if (wraps || is_never_negative(x[1])) return gather(b, x[0], x[1], axis);
    Value* y = gather(b, x[0], binary(b, BinaryKind::kMax, x[1], 0.0), axis);
    Shape spread = x[1]->shape();
    spread.resize(y->rank() - axis, 1);
    return select(b, reshape(b, binary(b, BinaryKind::kLess, x[1], 0.0), spread), b.scalar(y->dtype(), 0), y);
  };
}

Results lower_gather_elements(Builder& b, const Operands& x) {
  return gather_elements(b, x[0], x[1], x.optional(2) != nullptr ? demand_integer(b, x[2]) : 0);
}

// The converter has already added each row's place in the batch to its indices.
Lowering read_gather_tuples(Operation& n) {
  const auto* options = n.find<fb::Axis>();
  return [batch_axes = options != nullptr ? options->axis() : 0](Builder& b, const Operands& x) {
    const std::span shape(x[0]->shape());
    const int joined = x[0]->axis(batch_axes) + 1;
    Shape merged(shape.begin() + joined - 1, shape.end());
    merged[0] = product(shape.first(joined));
    return gather_tuples(b, reshape(b, x[0], merged), x[1]);
  };
}

std::optional<BinaryKind> combination_of(const Operation& n) {
  return combination(n.find<fb::Binary>() != nullptr ? n.options<fb::Binary>().function() : -1);
}

// Operands: indices, updates, the shape, and the tensor to start from in place of zeros.
Lowering read_scatter_tuples(Operation& n) {
  n.set_format(n.format(1));
  return [combine = combination_of(n)](Builder& b, const Operands& x) {
    Value* start = x.optional(3) != nullptr ? x[3] : filled(b, x[1]->dtype(), b.dims(x[2]), 0);
    return scatter_tuples(b, start, x[0], x[1], combine);
  };
}

Lowering read_scatter_elements(Operation& n) {
  return [combine = combination_of(n)](Builder& b, const Operands& x) {
    const int64_t axis = x.optional(3) != nullptr ? demand_integer(b, x[3]) : 0;
    return scatter_elements(b, x[0], x[1], reshape(b, x[2], x[1]->shape()), axis, combine);
  };
}

Lowering read_one_hot(Operation& n) {
  return [axis = n.options<fb::OneHot>().axis()](Builder& b, const Operands& x) {
    return one_hot(b, x[0], first_integer(b, x[1]), axis, first_element(b, x[2]),
                   cast(b, first_element(b, x[3]), x[2]->dtype()));
  };
}

Results lower_band_part(Builder& b, const Operands& x) {
  return band_part(b, x[0], first_integer(b, x[1]), first_integer(b, x[2]));
}

// MNN finds the positive elements, and the other formats those that are not zero.
Lowering read_where(Operation& n) {
  n.find<fb::Extra>();  // Its presence marks the form whose result has no unused rows. Both are given so.
  return [takes_negative = is_translated(n.source)](Builder& b, const Operands& x) {
    Value* found = takes_negative ? x[0] : binary(b, BinaryKind::kLess, b.scalar(x[0]->dtype(), 0), x[0]);
    return as_int32(b, nonzero(b, found));
  };
}

// TensorFlow's form has two outputs, and ONNX's has four.
Lowering read_unique(Operation& n) {
  return [is_short = n.output_count() <= 2](Builder& b, const Operands& x) {
    Value* elements = reshape_inferring(b, x[0], {-1});
    const Values found = unique(b, elements, true);
    Values results{gather(b, elements, found[0], 0)};
    for (Value* part : std::span(found).subspan(is_short ? 1 : 0)) results.push_back(as_int32(b, part));
    return results;
  };
}

Results lower_set_difference(Builder& b, const Operands& x) {
  Value* matches = binary(b, BinaryKind::kEqual, unsqueeze(b, x[0], {1}), x[1]);
  Value* absent = binary(b, BinaryKind::kEqual, reduce(b, ReduceKind::kSum, as_int32(b, matches), {1}, false), 0.0);
  Value* kept = squeeze(b, nonzero(b, absent), {1});
  return Values{gather(b, x[0], kept, 0), as_int32(b, kept)};
}

Results lower_unravel_index(Builder& b, const Operands& x) {
  Value* extents = x[0]->rank() == 0 ? x[1] : unsqueeze(b, x[1], {1});
  Value* positions = x[0]->rank() == 0 ? x[0] : reshape_inferring(b, x[0], {-1});
  Value* strides = cumulate(b, ReduceKind::kProd, extents, 0, true, true);
  return binary(b, BinaryKind::kFloorMod, div(b, positions, strides), extents);
}

constexpr OperatorEntry kIndexingTable[] = {
    {OpType::Gather, read_gather, Int8Role::kMoves},
    {OpType::GatherElements, plain<lower_gather_elements>},
    {OpType::GatherND, read_gather_tuples},
    {OpType::GatherV2, read_gather, Int8Role::kMoves},
    {OpType::MatrixBandPart, plain<lower_band_part>},
    {OpType::OneHot, read_one_hot},
    {OpType::ScatterElements, read_scatter_elements},
    {OpType::ScatterNd, read_scatter_tuples},
    {OpType::SetDiff1D, plain<lower_set_difference>},
    {OpType::Unique, read_unique},
    {OpType::UnravelIndex, plain<lower_unravel_index>},
    {OpType::Where, read_where},
};

}  // namespace

OperatorTable indexing_operators() { return kIndexingTable; }

}  // namespace redpoll::mnn
