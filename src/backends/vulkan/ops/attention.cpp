// Attention, over tensors or over the pages of caches. The host lists the work as Items, so that a run may have any
// mixture of sequences without new commands.
#include <cstring>

#include "backends/vulkan/ops/families.hpp"
#include "ops/core/cached_attention.hpp"
#include "passes/pattern.hpp"

namespace redpoll::vulkan {
namespace {

static_assert(glsl::kPagePositions == kPageTokens && glsl::kMasks == Attention::kMaxMasks &&
              sizeof(glsl::Item) == glsl::kItemWords * sizeof(int));

// Fewer queries would leave most of a tile idle, so each then has a workgroup to itself.
constexpr int64_t kLeastTileQueries = 4;

// The lists of pages have room for a multiple of this many tokens, so that decoding seldom prepares anew.
constexpr int64_t kListedTokens = 1024;

const Attention& attention_of(const Op& op) {
  const auto* cached = pattern::op_as<CachedAttention>(op);
  return cached != nullptr ? cached->attention : static_cast<const Attention&>(op);
}

// The first axis is the batch, and any others end at the heads.
glsl::Heads heads_of(const StridedOperand& operand, const Extents& result) {
  glsl::Heads heads{{{0, 0, 0, to_int(operand.offset)}},
                    {{1, 1, 1, 1}},
                    to_int(operand.row_stride()),
                    to_int(operand.strides.back())};
  for (int axis = 0, leading = result.size() - 2; axis < leading; ++axis) {
    const int place = axis == 0 ? 0 : axis + 3 - leading;
    heads.strides[place] = to_int(operand.strides[axis]);
    heads.sharing[place] = to_int(result[axis] / operand.shape[axis]);
  }
  return heads;
}

// The queries from `first` on, of which there are `count`. `band` is that of the first.
glsl::Item item_of(int64_t batch, int64_t first, int64_t count, const KeyBand& band) {
  const auto bounded = [&](int64_t key) { return static_cast<int>(std::clamp<int64_t>(key, -count, band.length)); };
  return {static_cast<int>(batch), static_cast<int>(first), static_cast<int>(count),
          bounded(band.from),      bounded(band.to),        static_cast<int>(band.length)};
}

int* write_item(int* words, const glsl::Item& item) {
  std::memcpy(words, &item, sizeof item);
  return words + glsl::kItemWords;
}

// Where the parts of a table for caches begin.
struct PagedTable {
  PagedTable(int64_t tokens, int64_t pages_per_sequence)
      : tiles(tokens * glsl::kItemWords),
        positions(tiles + tokens / kLeastTileQueries * glsl::kItemWords),
        pages(positions + tokens),
        end(pages + tokens * pages_per_sequence) {}

  int64_t tiles;  // The items of single queries come before them.
  int64_t positions;
  int64_t pages;
  int64_t end;
};

// Each row of the batch has `length` tokens. An item lies within one row and one sequence.
void list_paged_items(const CachedAttention& op, const Call& call, int64_t length, const PagedTable& table,
                      int* words) {
  const int64_t longest = call.dims(op.longest);
  std::fill_n(words, table.positions, 0);
  int* next_row = words;
  int* next_tile = words + table.tiles;
  int64_t next_page = table.pages;
  int64_t token = 0;
  for (const Segment& segment : CachedAttention::segments(call, table.pages - table.positions, longest)) {
    if (segment.count == 0) continue;
    const auto page_at = [&](int64_t position) {
      return PagePool::number_of(segment.pages[position / kPageTokens].get());
    };
    for (int64_t i = 0, position = segment.start; position < segment.end(); ++i, ++position)
      words[table.positions + token + i] = static_cast<int>(page_at(position) * kPageTokens + position % kPageTokens);
    for (int64_t position = segment.start; position < segment.end();) {
      int64_t count = std::min<int64_t>({segment.end() - position, length - token % length, glsl::kTileQueries});
      if (count < kLeastTileQueries) count = 1;
      glsl::Item item = item_of(token / length, token % length, count, op.attention.band_at(position, segment.end()));
      item.pages = static_cast<int>(next_page);
      item.mask_shift = static_cast<int>(longest - segment.end());
      int*& next = count == 1 ? next_row : next_tile;
      next = write_item(next, item);
      position += count;
      token += count;
    }
    for (int64_t position = 0; position < segment.end(); position += kPageTokens)
      words[next_page++] = page_at(position);
  }
}

class Attending {
 public:
  /// The result is transposed by `order`.
  Attending(const Node& node, Permutation order, Lowering& lowering)
      : op_(node.op), cached_(node.as<CachedAttention>()), queries_(node.output()->dim(-2)), order_(std::move(order)) {
    for (Value* operand : node.inputs) {
      const auto suits = [](const StridedView& view) { return is_dense_along(view, 1) || view.strides.back() == 0; };
      Traced traced = has_device_type(operand) ? lowering.trace(operand, suits) : whole_view(operand);
      inputs.push_back(traced.source);
      views_.push_back(std::move(traced.view));
    }
    if (cached_ == nullptr) return;
    cache = {cached_->layer, lowering.pages.add(cached_->layer)};
    listed_pages_ = ceil_div(cached_->longest, kListedTokens) * (kListedTokens / kPageTokens);
  }

  std::vector<Pass> passes() const;
  Work operator()(const Call& call) const;

  Values inputs;
  std::optional<DeviceOp::Cache> cache;

 private:
  const Attention& op() const { return attention_of(*op_); }
  int value_size() const { return to_int(views_[Attention::kValues].shape.back().constant()); }
  bool has_row_pass() const { return cached_ != nullptr || queries_.lower() < kLeastTileQueries; }
  size_t row_pass() const { return cached_ != nullptr ? 1 : 0; }
  size_t tile_pass() const { return row_pass() + (has_row_pass() ? 1 : 0); }

  glsl::AttentionParameters parameters(const Call& call, const StridedOperand& result) const;
  void add_items(Work& work, const glsl::AttentionParameters& p, bool are_tiles, int64_t count, int64_t keys) const;
  void attend_to_tensors(Work& work, const Call& call, const Extents& shape, const glsl::AttentionParameters& p) const;
  void attend_to_caches(Work& work, const Call& call, const Extents& shape, glsl::AttentionParameters p) const;

  std::shared_ptr<const Op> op_;
  const CachedAttention* cached_;
  Dim queries_;
  Permutation order_;
  std::vector<StridedView> views_;
  Dim listed_pages_;
};

std::vector<Pass> Attending::passes() const {
  using enum AttentionOptions::Undefined;
  const AttentionOptions& options = op().options;
  const Binding table{Binding::Kind::kTable};
  const Binding pages{Binding::Kind::kCache};
  std::vector<Pass> all;
  std::vector<Binding> operands{table, input(Attention::kQueries), input(Attention::kKeys), input(Attention::kValues)};
  bool has_quads = is_in_quads_along(views_[Attention::kQueries], 1);
  if (cache) {
    all.push_back({"append",
                   {cache->is_half || cache->layer.dtype == DType::kFloat16},
                   {table, operands[2], operands[3]},
                   false,
                   pages});
    operands[2] = operands[3] = pages;
    has_quads = has_quads && cache->layer.value_size % 4 == 0;
  } else {
    has_quads =
        has_quads && is_in_quads_along(views_[Attention::kKeys], 1) && is_in_quads_along(views_[Attention::kValues], 1);
  }
  operands.push_back(op().sinks ? input(*op().sinks) : Binding{});
  int rules = 0;
  for (int shift = 0; const auto& [mask, rule] : op().masks) {
    operands.push_back(input(mask));
    const int kept = rule.kind == MaskRule::Kind::kKeep ? glsl::kKeepMask : glsl::kHideMask;
    rules |= (rule.kind == MaskRule::Kind::kAdd ? glsl::kAddMask : kept) << std::exchange(shift, shift + 2);
  }
  int undefined = options.undefined == kZero ? glsl::kZeroIfUndefined : glsl::kNaNIfUndefined;
  if (options.undefined == kZeroIfHidden) undefined = glsl::kZeroIfHidden;
  const std::vector<int> constants{value_size(),      rules,    undefined, options.cap != 0, op().sinks.has_value(),
                                   cache.has_value(), has_quads};
  if (has_row_pass()) all.push_back({"attention_row", constants, operands});
  if (cache || queries_.upper() >= kLeastTileQueries) all.push_back({"attention_tiles", constants, operands});
  return all;
}

Work Attending::operator()(const Call& call) const {
  const StridedOperand result(call.output(), order_);
  Work work;
  if (cache) {
    attend_to_caches(work, call, result.shape, parameters(call, result));
  } else {
    attend_to_tensors(work, call, result.shape, parameters(call, result));
  }
  return work;
}

glsl::AttentionParameters Attending::parameters(const Call& call, const StridedOperand& result) const {
  const Extents& shape = result.shape;
  const int rank = shape.size();
  const auto heads = [&](size_t i) { return heads_of({call.input(i), views_[i], rank, call.dims}, shape); };
  const glsl::Heads absent{.sharing = {{1, 1, 1, 1}}};
  const int size = to_int(call.dims(views_[Attention::kQueries].shape.back()));
  glsl::AttentionParameters p{.queries = heads(Attention::kQueries),
                              .keys = heads(Attention::kKeys),
                              .values = heads(Attention::kValues),
                              .masks = {absent, absent, absent, absent},
                              .sinks = op().sinks ? heads(*op().sinks) : absent,
                              .result = heads_of(result, shape),
                              .groups = rank > 4 ? to_int(shape[1]) : 1,
                              .heads = rank > 3 ? to_int(shape[rank - 3]) : 1,
                              .size = size,
                              .scale = op().options.scale.value_or(1 / std::sqrt(static_cast<float>(size))),
                              .cap = op().options.cap};
  for (int i = 0; i < std::ssize(op().masks); ++i) {
    p.masks[i] = heads(op().masks[i].input);
    p.fills[i] = op().masks[i].rule.fill;
  }
  return p;
}

void Attending::add_items(Work& work, const glsl::AttentionParameters& p, bool are_tiles, int64_t count,
                          int64_t keys) const {
  const int64_t sizes = p.size + value_size();
  const int64_t trips_per_block = are_tiles ? 32 + sizes * 3 / 8 : 72 + sizes / 4;
  work.method = are_tiles ? "tiles" : "rows";
  work.add(are_tiles ? tile_pass() : row_pass(), count * p.groups * p.heads, p,
           keys / (are_tiles ? glsl::kTileQueries : glsl::kThreads) * trips_per_block);
}

void Attending::attend_to_tensors(Work& work, const Call& call, const Extents& shape,
                                  const glsl::AttentionParameters& p) const {
  const int64_t batch = shape.size() > 2 ? shape[0] : 1;
  const int64_t queries = shape.end()[-2];
  const int64_t keys = to_int(call.dims(views_[Attention::kValues].shape.end()[-2]));
  const int64_t step = queries >= kLeastTileQueries ? glsl::kTileQueries : 1;
  const int64_t count = batch * div_up(queries, step);
  add_items(work, p, step > 1, count, keys);
  work.float_operations =
      2.0 * static_cast<double>(shape.product(0, shape.size() - 1) * keys) * (p.size + value_size());
  work.table = {count * glsl::kItemWords, [=, this, &call](int* words) {
                  for (int64_t row = 0; row < batch; ++row) {
                    KeyBand band = op().band(call, row, keys);
                    for (int64_t first = 0; first < queries; first += step, band.from += step, band.to += step)
                      words = write_item(words, item_of(row, first, std::min(step, queries - first), band));
                  }
                }};
}

void Attending::attend_to_caches(Work& work, const Call& call, const Extents& shape,
                                 glsl::AttentionParameters p) const {
  const CacheLayer& layer = cached_->layer;
  const int64_t length = shape[2];
  const int64_t tokens = shape[0] * length;
  const int64_t pages = call.dims(listed_pages_);
  const PagedTable table(tokens, pages);
  const int64_t both_sizes = layer.key_size + layer.value_size;
  const glsl::AppendParameters append{p.keys,
                                      p.values,
                                      to_int(tokens * layer.heads * both_sizes),
                                      to_int(table.positions),
                                      to_int(length),
                                      to_int(layer.heads),
                                      to_int(layer.key_size),
                                      to_int(layer.value_size)};
  work.add(0, groups_for(append.count), append);

  const int head_stride = to_int(both_sizes * kPageTokens);
  const glsl::ivec4 sharing{{1, 1, to_int(shape[1] / layer.heads), 1}};
  p.keys = {{{0, 0, head_stride, 0}}, sharing, 1, glsl::kPagePositions};
  p.values = {{{0, 0, head_stride, to_int(layer.key_size * kPageTokens)}}, sharing, append.value_size, 1};
  p.page_stride = to_int(layer.heads * head_stride);
  add_items(work, p, false, tokens, pages * kPageTokens);
  p.first_item = to_int(table.tiles);
  if (tokens >= kLeastTileQueries) add_items(work, p, true, tokens / kLeastTileQueries, pages * kPageTokens);

  const AttentionOptions& options = op().options;
  work.table = {table.end, [=, this, &call](int* words) { list_paged_items(*cached_, call, length, table, words); },
                text("{} of {} in {}, {} to {}", length, tokens, to_string(cached_->longest),
                     options.before.value_or(kInt64Max), options.after.value_or(kInt64Max))};
}

Value* add_attention(Builder& b, const Node& node, Permutation order, const Type& result, Lowering& lowering) {
  const Attending attending(node, std::move(order), lowering);
  DeviceOp op(node.op->name(), attending.passes(), attending, std::nullopt);
  op.cache = attending.cache;
  return add_device_op(b, std::move(op), attending.inputs, result);
}

Value* lower_attention(Builder& b, const Node& node, Lowering& lowering) {
  return add_attention(b, node, identity_permutation(node.output()->rank()), node.output()->type, lowering);
}

std::string_view refuse_attention(const Node& node) {
  const Value* out = node.output();
  if (attention_of(*node.op).options.result != AttentionOptions::Result::kSums) return "it gives its scores";
  if (out->rank() > 5) return "it has more than five axes";
  if (std::ranges::any_of(node.inputs, [](const Value* x) { return is_float(x->dtype()) && !has_device_type(x); }))
    return "its masks or sinks are not float32";
  const Dim& size = node.inputs[Attention::kValues]->dim(-1);
  if (!size.is_constant()) return "the size of its values varies";
  return size.constant() < 1 || size.constant() > 4 * glsl::kThreads ? "its values are too large for the shader" : "";
}

}  // namespace

Value* lower_transposed_attention(Builder& b, const Node& node, Lowering& lowering) {
  static const Pattern attended = (pattern::op<Attention>() | pattern::op<CachedAttention>()).used_once();
  static const Pattern transposed = pattern::op<Transpose>(
      {attended}, [](const Transpose& op) { return op.permutation.back() == std::ssize(op.permutation) - 1; });
  const Match m = transposed.match(node.output());
  if (!m || !m.node(attended).fallback.empty()) return nullptr;
  b.set_origin(m.node(attended).origin);
  return add_attention(b, m.node(attended), m.op<Transpose>(transposed).permutation, node.output()->type, lowering);
}

const Family kAttention{Family::Gain::kMuch, lower_attention, refuse_attention, Attention::kValues + 1};

}  // namespace redpoll::vulkan
