#include "ops/special/ngrams.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/allowance.hpp"

namespace redpoll {
namespace {

/// The n-grams are a trie, whose node 0 is the root.
struct CountNgrams final : Operator {
  using Edge = std::pair<int64_t, int64_t>;  // A node, and the next token.
  struct End {
    int64_t column = -1;  // Or -1 where no n-gram ends.
    float weight = 0;
  };
  struct EdgeHash {
    size_t operator()(const Edge& edge) const {
      return static_cast<uint64_t>(edge.first) * 0x9E3779B97F4A7C15U + static_cast<uint64_t>(edge.second);
    }
  };

  std::string_view name() const override { return "CountNgrams"; }

  void evaluate(const Call& call) const override {
    const TensorRef& in = call.input(0);
    const TensorRef& out = call.output();
    const int64_t length = in.shape[1];
    fill_bytes(out.data, 0, out.bytes());
    for (int64_t row = 0; row < in.shape[0]; ++row) {
      const std::span tokens(in.as<const int64_t>() + row * length, length);
      for (int64_t skip = 0; skip <= std::min(max_skip, length); ++skip) {
        for (int64_t start = 0; start < length; ++start)
          count_from(tokens.subspan(start), skip, out.as<float>() + row * out.shape[1]);
      }
    }
  }

  void count_from(std::span<const int64_t> tokens, int64_t skip, float* counts) const {
    for (int64_t i = 0, node = 0; i < std::ssize(tokens); i += skip + 1) {
      count_work(32);
      const auto found = edges.find({node, tokens[i]});
      if (found == edges.end()) return;
      node = found->second;
      const bool is_repeat = i == 0 && skip > 0;  // A single token is the same whatever is skipped.
      const auto [column, weight] = ends[node];
      if (column >= 0 && !is_repeat) counts[column] = (once ? 0 : counts[column]) + weight;
    }
  }

  std::unordered_map<Edge, int64_t, EdgeHash> edges;
  std::vector<End> ends{End{}};  // For each node.
  bool once = false;
  int64_t max_skip = 0;
};

}  // namespace

Value* count_ngrams(Builder& b, Value* tokens, const std::vector<Ngram>& ngrams, int64_t columns, int64_t max_skip,
                    bool once) {
  constexpr size_t kBytesPerEdge = 64;
  validate(tokens->dtype() == DType::kInt64 && tokens->rank() == 2, "the tokens cannot be {}", to_string(tokens->type));
  validate(max_skip >= 0, "an n-gram cannot skip {} tokens", max_skip);
  auto op = std::make_shared<CountNgrams>();
  op->max_skip = max_skip;
  op->once = once;
  for (const Ngram& ngram : ngrams) {
    validate(ngram.column >= 0 && ngram.column < columns, "an n-gram cannot have the column {}", ngram.column);
    int64_t node = 0;
    for (const int64_t token : ngram.tokens) {
      const auto [edge, is_new] = op->edges.try_emplace({node, token}, std::ssize(op->ends));
      count_structure(is_new ? kBytesPerEdge : 0);
      if (is_new) op->ends.emplace_back();
      node = edge->second;
    }
    validate(std::exchange(op->ends[node], {ngram.column, ngram.weight}).column < 0, "an n-gram is listed twice");
  }
  return b.add(std::move(op), {tokens}, DType::kFloat32, {tokens->dim(0), columns});
}

}  // namespace redpoll
