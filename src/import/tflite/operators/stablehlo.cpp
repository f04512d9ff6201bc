// StableHLO's operators on windows, and the two builtins that were made from them.
#include "import/tflite/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/scalar_math.hpp"
#include "ops/special/windows.hpp"

namespace redpoll::tflite {
namespace {

ReduceKind fitted(ReduceKind kind, DType dtype) {
  if (dtype != DType::kBool) return kind;
  return kind == ReduceKind::kSum || kind == ReduceKind::kMax ? ReduceKind::kMax : ReduceKind::kMin;
}

// What the operator's subgraph does with two elements. Nothing if it gives the second.
std::optional<ReduceKind> reduction_of(const Operation& n) {
  using enum ReduceKind;
  constexpr std::pair<std::string_view, ReduceKind> kReductions[] = {
      {"ADD", kSum}, {"MUL", kProd},        {"MULTIPLY", kProd}, {"MAXIMUM", kMax},   {"MINIMUM", kMin},
      {"AND", kMin}, {"LOGICAL_AND", kMin}, {"OR", kMax},        {"LOGICAL_OR", kMax}};
  constexpr std::string_view kPrefix = "STABLEHLO_";
  validate(n.def().subgraphs.size() == 1, "the options name no subgraph");
  const Subgraph& body = *n.def().subgraphs[0];
  const bool is_binary = body.inputs.size() == 2 && body.outputs.size() == 1;
  if (is_binary && body.operators.empty() && body.outputs[0] == body.inputs[1]) return std::nullopt;
  if (is_binary && body.operators.size() == 1) {
    const OperatorDef& op = *body.operators[0];
    const std::string_view name = std::string_view(op.name).substr(op.name.starts_with(kPrefix) ? kPrefix.size() : 0);
    const bool is_activated = (op.options.AsAdd() != nullptr && op.options.AsAdd()->activation != 0) ||
                              (op.options.AsMul() != nullptr && op.options.AsMul()->activation != 0);
    const bool is_bitwise = (name.ends_with("AND") || name.ends_with("OR")) && n[0]->dtype() != DType::kBool;
    const bool is_plain = !is_activated && !is_bitwise && op.outputs == body.outputs &&
                          std::ranges::is_permutation(op.inputs, body.inputs);
    for (const auto& [known, kind] : kReductions) {
      if (is_plain && name == known) return fitted(kind, n[0]->dtype());
    }
  }
  fail<UnsupportedError>("a subgraph other than a sum, product, minimum, maximum or replacement");
}

Values lower_gather_windows(Builder& b, Operation& n) {
  const auto options = n.options<schema::GatherSlices>();
  const WindowAddressing how{options.indexed_axes, options.dropped_axes, options.window_axes, options.tuple_axis};
  return {gather_windows(b, n[0], n[1], how, to_shape(options.sizes))};
}

Values lower_scatter_windows(Builder& b, Operation& n) {
  const auto options = n.options<schema::ScatterSlices>();
  const WindowAddressing how{options.indexed_axes, options.dropped_axes, options.window_axes, options.tuple_axis};
  const std::optional<ReduceKind> kind = reduction_of(n);
  if (!kind && n.encoding(0) == n.encoding(2)) return {scatter_windows(b, n[0], n[1], n[2], how, {})};
  return {scatter_windows(b, n.real(0), n[1], n.real(2), how, kind ? std::optional(step_of(*kind)) : std::nullopt)};
}

// A list with `each` entries for every axis of `x`. An empty one holds `otherwise`.
std::vector<int64_t> per_axis(std::vector<int64_t> list, const Value* x, int64_t otherwise, int64_t each = 1) {
  if (list.empty()) list.resize(x->rank() * each, otherwise);
  validate(std::ssize(list) == x->rank() * each, "a list of {} numbers does not fit {} axes", list.size(), x->rank());
  return list;
}

// Negative amounts crop, and may reach into the padding at the other end.
Value* pad_axis(Builder& b, Value* x, int axis, const Dim& before, const Dim& after, Value* fill) {
  const Dim length = x->dim(axis) + before + after;
  b.require(less_equal(0, length), "the padding leaves an extent of {}", {length});
  Shape leading(x->rank(), 0);
  Shape trailing = leading;
  leading[axis] = max(before, 0);
  trailing[axis] = max(after, 0);
  return slice_axis(b, pad(b, x, leading, trailing, PadMode::kConstant, fill), axis, max(0 - before, 0),
                    max(length, 0));
}

Values lower_pad_and_dilate(Builder& b, Operation& n) {
  const auto options = n.options<schema::PadAndDilate>();
  Value* x = n[0];
  const std::vector<int64_t> before = per_axis(options.before, x, 0);
  const std::vector<int64_t> after = per_axis(options.after, x, 0);
  const std::vector<int64_t> between = per_axis(options.between, x, 0);
  for (int axis = 0; axis < x->rank(); ++axis)
    x = pad_axis(b, dilate(b, x, axis, Dim(between[axis]) + 1, n[1]), axis, before[axis], after[axis], n[1]);
  return {x};
}

Values lower_dilate(Builder& b, Operation& n) {
  Value* x = n[0];
  const Shape factors = b.dims(n[1]);
  validate(std::ssize(factors) == x->rank(), "{} dilations are given for {} axes", factors.size(), x->rank());
  for (int axis = 0; axis < x->rank(); ++axis) x = dilate(b, x, axis, factors[axis], n[2]);
  return {x};
}

// The second input starts each reduction, and is also what pads and dilates.
Value* reduce_all_windows(Builder& b, const Operation& n, ReduceKind kind, const schema::ReduceWindowT& options) {
  Value* x = n.real(0);
  Value* start = reshape(b, n.real(1), {});
  const std::vector<int64_t> spacing = per_axis(options.image_dilation, x, 1);
  const std::vector<int64_t> pads = per_axis(options.pads, x, 0, 2);
  const std::vector<int64_t> size = per_axis(options.size, x, 0);
  const std::vector<int64_t> stride = per_axis(options.stride, x, 1);
  const std::vector<int64_t> dilation = per_axis(options.dilation, x, 1);
  auto amount = pads.begin();
  for (int axis = 0; axis < x->rank(); ++axis, amount += 2)
    x = pad_axis(b, dilate(b, x, axis, spacing[axis], start), axis, amount[0], amount[1], start);
  for (int axis = 0; axis < x->rank(); ++axis)
    x = reduce_windows(b, kind, x, axis, size[axis], stride[axis], dilation[axis]);
  return binary(b, step_of(kind), x, start);
}

Values lower_reduce_window(Builder& b, Operation& n) {
  const std::optional<ReduceKind> kind = reduction_of(n);
  if (!kind) fail<UnsupportedError>("a subgraph that reduces nothing");
  return {reduce_all_windows(b, n, *kind, n.options<schema::ReduceWindow>())};
}

// Inputs: x, the start, and the windows' size, strides and dilations. The last two functions are "all" and "any".
Values lower_builtin_reduce_window(Builder& b, Operation& n) {
  using enum ReduceKind;
  constexpr std::array kFunctions{kSum, kProd, kMin, kMax, kMin, kMax};
  const int function = n.options<schema::ReduceWindowBy>().function;
  if (function < 1 || function > (n[0]->dtype() == DType::kBool ? 6 : 4))
    fail<UnsupportedError>("the function number {} of {}", function, name_of(n[0]->dtype()));
  schema::ReduceWindowT options;
  options.size = demand_integers(n[2]);
  options.stride = demand_integers(n[3]);
  options.dilation = demand_integers(n[4]);
  return {reduce_all_windows(b, n, fitted(kFunctions[function - 1], n[0]->dtype()), options)};
}

constexpr OperatorEntry kStablehloTable[] = {
    {"DILATE", lower_dilate},
    {"REDUCE_WINDOW", lower_builtin_reduce_window},
    {"STABLEHLO_GATHER", lower_gather_windows, kAnyType},
    {"STABLEHLO_PAD", lower_pad_and_dilate, kAnyType},
    {"STABLEHLO_REDUCE_WINDOW", lower_reduce_window},
    {"STABLEHLO_SCATTER", lower_scatter_windows},
};

}  // namespace

OperatorTable stablehlo_operators() { return kStablehloTable; }

}  // namespace redpoll::tflite
