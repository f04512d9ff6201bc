// Operators that take or give indices.
#include "base/function_ref.hpp"
#include "import/onnx/operators/tables.hpp"
#include "ops/composite/composites.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"

namespace redpoll::onnx {
namespace {

using enum BinaryKind;

Values lower_gather(Builder& b, const Operation& n) { return {gather(b, n[0], n[1], n.integer("axis", 0))}; }
Values lower_gather_elements(Builder& b, const Operation& n) {
  return {gather_elements(b, n[0], n[1], n.integer("axis", 0))};
}
Values lower_gather_nd(Builder& b, const Operation& n) {
  return {gather_tuples(b, n[0], n[1], n.integer("batch_dims", 0))};
}

using Scattering = FunctionRef<Value*(Value* data, Value* updates, std::optional<BinaryKind> combine)>;

// The mean of each element of the data and its updates. That of integers rounds down.
Value* scatter_mean(Builder& b, Value* data, Value* updates, Scattering scatter) {
  validate_same_dtype(data, updates);
  const DType dtype = data->dtype();
  validate(dtype != DType::kBool, "the operands cannot be bool");
  const DType wide = is_float(dtype) ? DType::kFloat64 : (dtype == DType::kUInt64 ? dtype : DType::kInt64);
  data = cast(b, data, wide);
  updates = cast(b, updates, wide);
  Value* counts = scatter(filled(b, wide, data->shape(), 1), filled(b, wide, updates->shape(), 1), kAdd);
  if (is_float(dtype)) return cast(b, div(b, scatter(data, updates, kAdd), counts), dtype);
  // A long division in two digits of 32 bits, whose sums cannot overflow.
  const auto digits = [&](BinaryKind kind, double operand) {
    return scatter(binary(b, kind, data, operand), binary(b, kind, updates, operand), kAdd);
  };
  Value* high = digits(kShiftRight, 32);
  Value* carry = binary(b, kFloorMod, high, counts);
  Value* low = add(b, digits(kAnd, 0x1p32 - 1), mul(b, carry, 0x1p32));
  return cast(b, add(b, mul(b, div(b, sub(b, high, carry), counts), 0x1p32), div(b, low, counts)), dtype);
}

Value* scatter_as_given(Builder& b, const Operation& n, Scattering scatter) {
  if (n.has("reduction") && n.text("reduction") == "mean") return scatter_mean(b, n[0], n[2], scatter);
  return scatter(n[0], n[2],
                 n.choice<std::optional<BinaryKind>>(
                     "reduction", {{"none", {}}, {"add", kAdd}, {"mul", kMul}, {"min", kMin}, {"max", kMax}}));
}

Values lower_scatter_elements(Builder& b, const Operation& n) {
  return {scatter_as_given(b, n, [&](Value* data, Value* updates, std::optional<BinaryKind> combine) {
    return scatter_elements(b, data, n[1], updates, n.integer("axis", 0), combine);
  })};
}

Values lower_scatter_nd(Builder& b, const Operation& n) {
  return {scatter_as_given(b, n, [&](Value* data, Value* updates, std::optional<BinaryKind> combine) {
    return scatter_tuples(b, data, n[1], updates, combine);
  })};
}

Values lower_tensor_scatter(Builder& b, const Operation& n) {
  Value* update = n[1];
  const int axis = update->axis(n.integer("axis", -2));
  Value* positions = along_axis(b, iota(b, update->dim(axis)), axis, update->rank());
  if (n.optional(2) != nullptr) positions = add(b, positions, along_axis(b, n[2], 0, update->rank()));
  if (n.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    positions = binary(b, kFloorMod, positions, b.from_dim(n[0]->dim(axis)));
  }
  return {scatter_elements(b, n[0], broadcast_to(b, positions, update->shape()), update, axis)};
}

// Where the axis is optional, its absence means all elements in a row.
Value* flat_unless_axis(Builder& b, const Operation& n) {
  return n.has("axis") ? n[0] : reshape(b, n[0], {product(n[0]->shape())});
}

Values lower_compress(Builder& b, const Operation& n) {
  Value* x = flat_unless_axis(b, n);
  const int64_t axis = n.integer("axis", 0);
  Value* condition = strided_slice(b, n[1], {{0, 0, x->dim(axis)}});
  return {gather(b, x, squeeze(b, nonzero(b, condition), {1}), axis)};
}

Values lower_nonzero(Builder& b, const Operation& n) { return {transpose(b, nonzero(b, n[0]), {1, 0})}; }

Values lower_unique(Builder& b, const Operation& n) {
  Value* x = flat_unless_axis(b, n);
  const int64_t axis = n.integer("axis", 0);
  Values results = unique(b, move_axis(b, x, axis, 0), n.flag("sorted", true));
  results.insert(results.begin(), gather(b, x, results[0], axis));
  return results;
}

Values lower_top_k(Builder& b, const Operation& n) {
  return top_k(b, n[0], n.integer("axis", -1), n.has("k") ? n.integer("k") : b.dim(n[1]), n.flag("largest", true));
}

Values lower_one_hot(Builder& b, const Operation& n) {
  const Dim depth = b.dim(cast(b, n[1], DType::kInt64));
  Value* indices = cast(b, n[0], DType::kInt64);
  if (n.version() >= 11)
    indices = select(b, binary(b, kLess, indices, 0.0), add(b, indices, b.from_dim(depth)), indices);
  return {one_hot(b, indices, depth, n.integer("axis", -1), pick(b, n[2], 0, 1), pick(b, n[2], 0, 0))};
}

constexpr OperatorEntry kIndexingTable[] = {
    {"Compress", lower_compress, "axis"},
    {"Gather", lower_gather, "axis"},
    {"GatherElements", lower_gather_elements, "axis"},
    {"GatherND", lower_gather_nd, "batch_dims"},
    {"NonZero", lower_nonzero},
    {"OneHot", lower_one_hot, "axis"},
    {"Scatter", lower_scatter_elements, "axis"},
    {"ScatterElements", lower_scatter_elements, "axis reduction"},
    {"ScatterND", lower_scatter_nd, "reduction"},
    {"TensorScatter", lower_tensor_scatter, "axis mode"},
    {"TopK", lower_top_k, "axis k largest sorted"},
    {"Unique", lower_unique, "axis sorted"},
};

}  // namespace

OperatorTable indexing_operators() { return kIndexingTable; }

}  // namespace redpoll::onnx
