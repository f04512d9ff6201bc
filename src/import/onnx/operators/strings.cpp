// Operators on strings and their tokens.
#include <algorithm>

#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"
#include "ops/special/find_keys.hpp"
#include "ops/special/ngrams.hpp"
#include "ops/special/text.hpp"
#include "ops/special/tokens.hpp"

namespace redpoll::onnx {
namespace {

Values lower_string_concat(Builder& b, const Operation& n) { return {join_strings(b, n[0], n[1])}; }

Values lower_string_split(Builder& b, const Operation& n) {
  return split_strings(b, n[0], n.has("delimiter") ? n.text("delimiter") : "", n.integer("maxsplit", -1));
}

Values lower_regex_full_match(Builder& b, const Operation& n) { return {matches_whole(b, n[0], n.text("pattern"))}; }

Values lower_string_normalizer(Builder& b, const Operation& n) {
  const std::string locale = n.has("locale") ? n.text("locale") : "";
  // Of all locales, only these have case mappings of their own.
  for (const std::string_view language : {"tr_", "tr-", "az_", "az-"}) {
    if (locale.starts_with(language)) fail<UnsupportedError>("the locale '{}'", printable(locale));
  }
  validate_strings(n[0]);
  validate(n[0]->rank() == 1 || n[0]->rank() == 2, "the operand cannot be {}", to_string(n[0]->type));
  Value* words = n[0]->rank() == 2 ? squeeze(b, n[0], {0}) : n[0];
  if (!n.texts("stopwords").empty()) {
    const auto compared = [&](Value* x) { return n.flag("is_case_sensitive") ? x : change_case(b, x, false); };
    Value* stop_words = n.text_tensor(b, "stopwords");
    Value* found = find_keys(b, compared(words), compared(stop_words), Repeats::kFirstWins);
    Value* stays = binary(b, BinaryKind::kEqual, found, b.from_dim(stop_words->dim(0)));
    words = gather(b, words, squeeze(b, nonzero(b, stays), {1}), 0);
  }
  const auto to_upper =
      n.choice<std::optional<bool>>("case_change_action", {{"NONE", {}}, {"LOWER", false}, {"UPPER", true}});
  if (to_upper) words = change_case(b, words, *to_upper);
  // If no word is left, there is one empty string.
  Value* padded = concat(b, {words, b.constant(Tensor(DType::kString, {1}))}, 0);
  return {raise_rank(b, slice_axis(b, padded, 0, 0, max(words->dim(0), 1)), n[0]->rank())};
}

Values lower_tokenizer(Builder& b, const Operation& n) {
  Tokenizing how{.separators = n.texts("separators"),
                 .min_characters = n.integer("mincharnum"),
                 .has_marks = n.flag("mark"),
                 .padding = n.text("pad_value")};
  if (!n.has("separators") && n.text("tokenexp") != ".") how.token = n.text("tokenexp");
  if (how.separators.size() == 1 && how.separators[0].empty()) how.separators.clear();
  return {tokenize(b, n[0], how)};
}

Values lower_murmur_hash(Builder& b, const Operation& n) {
  const auto seed = static_cast<std::uint32_t>(n.integer("seed", 0));
  return {murmur_hash(b, n[0], seed, n.flag("positive", true) ? DType::kUInt32 : DType::kInt32)};
}

// The pool holds all the n-grams of one token, then those of two, and so on. A weight belongs to a place in the pool.
std::vector<Ngram> ngrams_of(const Operation& n, const std::vector<int64_t>& pool, const std::vector<float>& weights) {
  const std::vector<int64_t> columns = n.integers("ngram_indexes");
  std::vector<int64_t> starts = n.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  validate(starts[0] >= 0 && std::ranges::is_sorted(starts), "ngram_counts does not divide the pool");
  validate(weights.empty() || weights.size() == columns.size(), "there are {} weights for {} n-grams", weights.size(),
           columns.size());
  const int64_t shortest = n.integer("min_gram_length");
  const int64_t longest = n.integer("max_gram_length");
  std::vector<Ngram> ngrams;
  size_t place = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    validate((starts[length] - starts[length - 1]) % length == 0, "the pool holds a part of a {}-gram", length);
    for (int64_t first = starts[length - 1]; first < starts[length]; first += length, ++place) {
      if (length < shortest || length > longest) continue;
      validate(place < columns.size(), "ngram_indexes has too few entries");
      ngrams.push_back({{pool.begin() + first, pool.begin() + first + length},
                        columns[place],
                        weights.empty() ? 1 : weights[place]});
    }
  }
  return ngrams;
}

Values lower_tf_idf(Builder& b, const Operation& n) {
  Value* tokens = flatten(b, n[0], n[0]->axis(-1));
  std::vector<int64_t> pool = n.integers("pool_int64s");
  if (tokens->dtype() == DType::kString) {
    // A word's number is its first place in the pool.
    std::map<std::string_view, int64_t> numbers;
    Value* words = n.text_tensor(b, "pool_strings");
    pool.clear();
    for (const std::string_view word : words->constant->strings())
      pool.push_back(numbers.try_emplace(word, std::ssize(pool)).first->second);
    tokens = find_keys(b, tokens, words, Repeats::kFirstWins);
  } else {
    validate_integer(tokens, "a token");
    validate(n.has("pool_int64s"), "the tokens are integers, and the pool is not");
    tokens = cast(b, tokens, DType::kInt64);
  }
  const std::vector<int64_t> columns = n.integers("ngram_indexes");
  validate(!columns.empty(), "there are no n-grams");
  const int64_t width = checked_add(std::ranges::max(columns), 1);
  const bool is_weighted = n.choice<bool>("mode", {{"TF", false}, {"IDF", true}, {"TFIDF", true}});
  const std::vector<Ngram> ngrams = ngrams_of(n, pool, is_weighted ? n.reals("weights") : std::vector<float>());
  Shape shape = n[0]->shape();
  shape.back() = width;
  return {
      reshape(b, count_ngrams(b, tokens, ngrams, width, n.integer("max_skip_count"), n.text("mode") == "IDF"), shape)};
}

constexpr OperatorEntry kStringTable[] = {
    {"RegexFullMatch", lower_regex_full_match, "pattern"},
    {"StringConcat", lower_string_concat},
    {"StringNormalizer", lower_string_normalizer, "case_change_action is_case_sensitive locale stopwords"},
    {"StringSplit", lower_string_split, "delimiter maxsplit"},
    {"TfIdfVectorizer", lower_tf_idf,
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s pool_strings "
     "weights"},
    {"com.microsoft.MurmurHash3", lower_murmur_hash, "positive seed"},
    {"com.microsoft.Tokenizer", lower_tokenizer, "mark mincharnum pad_value separators tokenexp"},
};

}  // namespace

OperatorTable string_operators() { return kStringTable; }

}  // namespace redpoll::onnx
