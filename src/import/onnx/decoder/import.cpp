#include "import/onnx/decoder/import.hpp"

#include "import/onnx/decoder/caches.hpp"
#include "import/onnx/decoder/head.hpp"
#include "import/onnx/decoder/limits.hpp"
#include "import/onnx/decoder/table_switch.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

constexpr std::string_view kGroupQuery = "com.microsoft.GroupQueryAttention";

std::optional<int64_t> fixed_extent(const TensorInfo& info, size_t axis) {
  const bool is_fixed = info.shape && axis < info.shape->size() && (*info.shape)[axis].index() == 0;
  return is_fixed ? std::optional(std::get<int64_t>((*info.shape)[axis])) : std::nullopt;
}

// Other kinds of model are told by what they take and give, before anything is built.
const TensorInfo& declared_tokens(const GraphProto& graph) {
  const TensorInfo* tokens = nullptr;
  for (const DeclaredType& input : graph.inputs) {
    const std::string& name = input.info.name;
    if (name.find("encoder") != std::string::npos)
      fail<UnsupportedError>("the model takes '{}', so it is half of an encoder-decoder, not a language model", name);
    if (name == "inputs_embeds") fail<UnsupportedError>("the model takes embeddings, '{}', and not just tokens", name);
    if (name == "input_ids") tokens = &input.info;
  }
  if (tokens == nullptr) fail<UnsupportedError>("the model has no input named 'input_ids', so it is no language model");
  if (fixed_extent(*tokens, 0).value_or(1) != 1 || fixed_extent(*tokens, 1))
    fail<UnsupportedError>("the model's 'input_ids' has a fixed size; export it with dynamic axes");
  return *tokens;
}

size_t logits_index(const GraphProto& graph) {
  const auto found = std::ranges::find(graph.outputs, "logits", [](const DeclaredType& x) { return x.info.name; });
  if (found == graph.outputs.end())
    fail<UnsupportedError>("the model has no output named 'logits', so it is no language model");
  return found - graph.outputs.begin();
}

DecoderInputs add_inputs(Builder& b, const TensorInfo& tokens) {
  DecoderInputs inputs = DecoderInputs::add_to(b.graph());
  if (!fixed_extent(tokens, 0)) return inputs;
  for (Value** input : {&inputs.tokens, &inputs.positions, &inputs.mask})
    *input = reshape(b, *input, {1, (*input)->dim(1)});
  return inputs;
}

// What one of the file's inputs is given. Those of integers have the names that Hugging Face's models give them.
Value* bind_input(Builder& b, const DecoderInputs& inputs, Caches& caches, TensorInfo& info) {
  validate(info.dtype.has_value(), "the input '{}' has no type", info.name);
  const bool is_tensor = !info.is_sequence && !info.is_optional;
  const int rank = info.shape ? static_cast<int>(info.shape->size()) : -1;
  if (is_tensor && rank == 4 && is_float(*info.dtype) && info.name != "attention_mask") return caches.add_past(info);

  const Dim tokens = inputs.tokens->dim(1);
  Value* value = nullptr;
  if (info.name == "input_ids") value = inputs.tokens;
  if (info.name == "position_ids") value = inputs.positions;
  if (info.name == "attention_mask") value = inputs.mask;
  if (info.name == "cache_position")
    value = range(b, b.from_dim(inputs.longest() - tokens), b.from_dim(inputs.longest()), b.from_dim(1));
  if (info.name == "use_cache_branch") value = raise_rank(b, b.scalar(DType::kBool, 1), std::min(rank, 1));
  if (info.name.ends_with("logits_to_keep")) value = raise_rank(b, b.from_dim(0), std::min(rank, 1));  // All of them.
  if (value == nullptr || !is_tensor) {
    fail<UnsupportedError>(
        "the model takes '{}', but a language model is given only tokens, their positions, a mask, "
        "and past keys and values of [batch, heads, past, size]",
        info.name);
  }
  if (rank >= 0 && rank != value->rank())
    fail<UnsupportedError>("the model's '{}' has {} axes, where {} are usual", info.name, rank, value->rank());
  const bool is_index = value == inputs.tokens || value == inputs.positions;
  if (is_index && info.dtype != DType::kInt32 && info.dtype != DType::kInt64)
    fail<UnsupportedError>("the model's '{}' is {}, not int32 or int64", info.name, name_of(*info.dtype));
  return cast(b, value, *info.dtype);
}

// Returns nothing if the declarations have become more precise, and it must be called again.
std::optional<DecoderInfo> build_decoder(GraphProto& proto, const ModelSource& source, Graph& graph) {
  Builder b(graph, source.memory);
  const auto own_origin = std::make_shared<Origin>(Origin{"LanguageModel", "inputs and logits"});
  b.set_origin(own_origin);
  const DecoderInputs inputs = add_inputs(b, declared_tokens(proto));
  const size_t logits = logits_index(proto);
  Caches caches(b, inputs);
  Scope scope;
  for (DeclaredType& input : proto.inputs) {
    validate(!scope.contains(input.info.name), "two inputs have the name '{}'", input.info.name);
    scope[input.info.name] = input.missing.empty() ? bind_input(b, inputs, caches, input.info) : graph.add_value({});
  }

  TableSwitch table_switch(inputs.longest(), source.decoder->context);
  const Values outputs = lower_model(b, proto, std::move(scope), [&](const NodeProto& node, const Operation& n) {
    if (node.op == "If") return table_switch.lower_if(b, n);
    return node.op == kGroupQuery ? caches.lower_group_query(n) : Values();
  });
  caches.find_presents(outputs);
  if (caches.complete_declarations()) return std::nullopt;
  b.set_origin(own_origin);
  add_logits(b, inputs, outputs[logits]);
  const CacheLayout layout = caches.connect();
  keep_wanted_tokens(b, inputs);

  const int64_t positions = count_positions(graph, inputs);
  validate(positions > 0, "the model's table of positions is empty");
  const int64_t context = std::min(positions, table_switch.short_context());
  return DecoderInfo{find_batching(graph, inputs),      layout,    graph.outputs()[0]->dim(1).constant(),
                     context < kInt64Max ? context : 0, positions, find_chunking(graph, inputs)};
}

}  // namespace

void import_decoder(GraphProto& graph, const ModelSource& source, ImportedModel& result) {
  while (!result.decoder) {
    result.graph = std::make_unique<Graph>();
    result.decoder = build_decoder(graph, source, *result.graph);
  }
}

}  // namespace redpoll::onnx
