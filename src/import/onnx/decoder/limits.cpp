#include "import/onnx/decoder/limits.hpp"

#include <set>

#include "ops/core/cached_attention.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/rotary.hpp"
#include "ops/special/band_part.hpp"

namespace redpoll::onnx {
namespace {

// The Dims that depend on any of some symbols.
class Dependents {
 public:
  Dependents(const DimTable& table, const Shape& symbols) {
    for (const DimExpr& expr : table.exprs()) {
      flags_.push_back(among(expr.operands) ||
                       std::ranges::any_of(symbols, [&](const Dim& symbol) { return symbol.expr() == &expr; }));
    }
  }

  bool among(const Shape& dims) const {
    return std::ranges::any_of(dims, [&](const Dim& dim) { return !dim.is_constant() && flags_[dim.expr()->id]; });
  }

 private:
  std::vector<bool> flags_;
};

bool has_fixed_size(const Value* x) { return x->type.is_ranked_tensor() && is_constant(x->shape()); }

bool is_mask_read(const Graph& graph) { return !graph.inputs().back()->users.empty(); }

// For a batch of one row. Extents that depend on data count as 0.
bool passes_guards(const Graph& graph, const DecoderInputs& inputs, int64_t tokens, int64_t longest) {
  DimValues values(*graph.dims());
  values.bind(graph.inputs().front()->dim(0), 1);
  values.bind(inputs.wanted->dim(0), 1);
  values.bind(inputs.tokens->dim(1), tokens);
  values.bind(inputs.longest(), longest);
  try {
    return std::ranges::all_of(graph.guards(), [&](const Guard& guard) { return values(guard.condition) != 0; });
  } catch (const InputError&) {
    return false;  // A size is divided by zero.
  }
}

// Every tensor is either the same in each run, or has a fixed amount for each token and is made from others that have.
bool works_by_token(const Graph& graph, const DecoderInputs& inputs) {
  const auto is_by_token = [&](const Value* x) {
    if (!x->type.is_ranked_tensor()) return false;
    Dim count = product(x->shape());
    const DimExpr* expr = count.expr();
    if (expr != nullptr && expr->kind == DimExpr::Kind::kSum && expr->operands.size() == 1) count = expr->operands[0];
    return count == product(inputs.tokens->shape()) || count == inputs.wanted->dim(0);
  };
  const auto fits = [&](const Node& node) {
    if (node.as<Slice>() != nullptr && !node.as<Slice>()->is_foldable()) return false;
    if (std::ranges::any_of(node.inputs, is_by_token)) return std::ranges::all_of(node.outputs, is_by_token);
    return !node.inputs.empty() && std::ranges::all_of(node.outputs, has_fixed_size);
  };
  // Together, the sequences may have more new tokens than any has in all.
  return !is_mask_read(graph) && std::ranges::all_of(graph.nodes(), fits) && passes_guards(graph, inputs, 5, 2);
}

// Nothing is gathered from the whole batch, such as the range for quantizing, and only the mask and the positions tell
// the arithmetic how long a sequence is.
bool works_by_row(const Graph& graph, const DecoderInputs& inputs) {
  const Dependents of_rows(*graph.dims(), {inputs.tokens->dim(0), inputs.wanted->dim(0)});
  const Dependents of_length(*graph.dims(), {inputs.longest()});
  const auto has_rows = [&](const Value* x) { return x->type.is_ranked_tensor() && of_rows.among(x->shape()); };
  const auto is_length = [&](const Value* x) { return x->elements && of_length.among(*x->elements); };
  const auto fits = [&](const Node& node) {
    if (dynamic_cast<const Operator*>(node.op.get()) == nullptr) return false;
    const bool reads_size = node.inputs.empty() || std::ranges::any_of(node.inputs, is_length);
    if (reads_size && is_float(node.output()->dtype())) return false;
    return std::ranges::none_of(node.inputs, has_rows) || std::ranges::all_of(node.outputs, has_rows);
  };
  return !inputs.tokens->dim(0).is_constant() && is_mask_read(graph) && !inputs.positions->users.empty() &&
         std::ranges::all_of(graph.nodes(), fits);
}

// A causal mask is an option of attention, or a matrix that is made without the tokens and the padding, and varies.
bool has_causal_mask(const Graph& graph, const DecoderInputs& inputs) {
  std::set<const Value*> from_data{inputs.tokens, inputs.mask};
  for (const Node& node : graph.nodes()) {
    const auto* op = node.as<Attention>();
    if (node.as<CachedAttention>() != nullptr || (op != nullptr && op->options.after == 0)) return true;
    if (std::ranges::any_of(node.inputs, [&](const Value* x) { return from_data.contains(x); })) {
      from_data.insert(node.outputs.begin(), node.outputs.end());
      continue;
    }
    const Value* x = node.output();
    const auto is_matrix = [](const Value* y) {
      return y->type.is_ranked_tensor() && y->rank() >= 2 && !y->dim(-1).is_constant() && !y->dim(-2).is_constant();
    };
    const bool compares = node.as<Binary>() != nullptr && x->dtype() == DType::kBool;
    const bool cuts_table = node.as<Slice>() != nullptr && !is_matrix(node.inputs[0]);
    if (is_matrix(x) && (compares || cuts_table || node.as<BandPart>() != nullptr)) return true;
  }
  return false;
}

}  // namespace

DecoderInfo::Batching find_batching(const Graph& graph, const DecoderInputs& inputs) {
  using enum DecoderInfo::Batching;
  return works_by_token(graph, inputs) ? kRagged : (works_by_row(graph, inputs) ? kPadded : kNone);
}

DecoderInfo::Chunking find_chunking(const Graph& graph, const DecoderInputs& inputs) {
  using enum DecoderInfo::Chunking;
  if (!has_causal_mask(graph, inputs)) return kNever;
  if (passes_guards(graph, inputs, 2, 5) || !passes_guards(graph, inputs, 1, 5)) return kAlways;
  return passes_guards(graph, inputs, 2, 2) ? kIfEmpty : kNever;
}

int64_t count_positions(const Graph& graph, const DecoderInputs& inputs) {
  const Shape past{inputs.longest() - inputs.tokens->dim(1)};
  std::map<const Value*, int64_t> offsets{{inputs.positions, 0}};  // Of the values that are positions plus a constant.
  int64_t count = kInt64Max;
  for (const Node& node : graph.nodes()) {
    if (node.as<Range>() != nullptr && node.inputs[0]->elements == past) offsets[node.output()] = 0;
    const auto index = std::ranges::find_if(node.inputs, [&](const Value* x) { return offsets.contains(x); });
    if (index == node.inputs.end()) continue;
    const int64_t offset = offsets[*index];
    if (node.as<Reshape>() != nullptr || node.as<Cast>() != nullptr || node.as<Broadcast>() != nullptr)
      offsets[node.output()] = offset;
    if (const auto* op = node.as<Binary>(); op != nullptr && op->kind == BinaryKind::kAdd) {
      const std::optional<double> added = known_scalar(node.inputs[1]);
      if (added && std::abs(*added) < INT32_MAX) offsets[node.output()] = offset + static_cast<int64_t>(*added);
    }
    const Value* table = nullptr;
    if (node.as<Rotary>() != nullptr) table = node.inputs[Rotary::kCosines];
    if (const auto* op = node.as<Gather>(); op != nullptr && op->addressing.axis == 0) table = node.inputs[0];
    while (table != nullptr && !has_fixed_size(table) && table->made_by<Slice>() != nullptr)
      table = table->producer->inputs[0];
    if (table != nullptr && has_fixed_size(table)) count = std::min(count, table->dim(0).constant() - offset);
  }
  return count;
}

}  // namespace redpoll::onnx
