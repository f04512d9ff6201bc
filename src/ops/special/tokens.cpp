#include "ops/special/tokens.hpp"

#include <algorithm>
#include <functional>

#include "base/function_ref.hpp"
#include "base/regex.hpp"
#include "base/strings.hpp"
#include "ops/special/text.hpp"

namespace redpoll {
namespace {

using TokenSink = FunctionRef<void(std::string_view token)>;

struct Tokenize final : DynamicOperator {
  using Divide = std::function<void(std::string_view string, std::span<Regex::Matcher> matchers, TokenSink emit)>;

  std::string_view name() const override { return "Tokenize"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const TensorRef in(inputs[0].tensor());
    Tensor counts = host.memory().tensor(DType::kInt64, in.shape.to_vector());
    std::vector<Regex::Matcher> matchers(patterns.begin(), patterns.end());
    Reservation working(host.memory());
    std::vector<std::string_view> tokens;
    int64_t width = 0;
    for (int64_t i = 0; int64_t & count : counts.values<int64_t>()) {
      count = 0;
      divide(string_at(in, i++), matchers, [&](std::string_view token) {
        if (tokens.size() == tokens.capacity()) working.grow(2 * std::ssize(tokens) * kViewBytes);
        tokens.push_back(token);
        ++count;
      });
      width = std::max(width, count);
    }

    const bool marks = has_marks && width > 0;
    std::vector<int64_t> shape = in.shape.to_vector();
    shape.push_back(width + (marks ? 2 : 0));
    working.grow(checked_mul(checked_count(shape), kViewBytes));
    std::vector<std::string_view> table;
    table.reserve(checked_count(shape));
    for (auto next = tokens.begin(); const int64_t count : counts.values<int64_t>()) {
      if (marks) table.emplace_back("\x02");
      table.insert(table.end(), next, next + count);
      if (marks) table.emplace_back("\x03");
      table.insert(table.end(), width - count, padding);
      next += count;
    }
    return {host.memory().strings(table, shape), counts};
  }

  static constexpr int64_t kViewBytes = sizeof(std::string_view);

  Divide divide;
  std::vector<Regex> patterns;
  bool has_marks = false;
  std::string padding;
};

/// Input: the words.
struct SkipGrams final : DynamicOperator {
  SkipGrams(int64_t words, int64_t skip, bool shorter) : size(words), max_skip(skip), includes_shorter(shorter) {}
  std::string_view name() const override { return "SkipGrams"; }

  std::vector<Data> evaluate(std::span<const Data> inputs, const Host& host) const override {
    const std::vector<std::string_view> words = inputs[0].tensor().strings();
    Reservation working(host.memory());
    std::vector<std::string> grams;
    for (size_t first = 0; first < words.size() && std::ssize(words) >= size; ++first) {
      extend(std::string(words[first]), 1, std::span(words).subspan(first + 1), [&](std::string_view gram) {
        working.grow(std::ssize(gram) + 3 * int64_t{sizeof(std::string)});
        grams.emplace_back(gram);
      });
    }
    const std::vector<std::string_view> views(grams.begin(), grams.end());
    return {host.memory().strings(views, {std::ssize(views)})};
  }

  void extend(const std::string& gram, int64_t count, std::span<const std::string_view> rest, TokenSink emit) const {
    count_work(64 + std::ssize(gram));
    for (int64_t skip = 0; count < size && skip <= max_skip && skip < std::ssize(rest); ++skip)
      extend(text("{} {}", gram, rest[skip]), count + 1, rest.subspan(skip + 1), emit);
    if (count == size || includes_shorter) emit(gram);
  }

  int64_t size;
  int64_t max_skip;
  bool includes_shorter;
};

Values add_tokenize(Builder& b, Value* x, std::shared_ptr<Tokenize> op) {
  validate_strings(x);
  Shape shape = x->shape();
  shape.push_back(b.new_extent());
  check_rank(shape.size());
  return b.add_dynamic(std::move(op), {x},
                       {Type::tensor(DType::kString, shape), Type::tensor(DType::kInt64, x->shape())});
}

void split_at_spaces(std::string_view rest, int64_t splits, TokenSink emit) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  rest = rest.substr(0, rest.find_last_not_of(kSpace) + 1);
  while (!rest.empty()) {
    rest.remove_prefix(rest.find_first_not_of(kSpace));
    const std::string_view token = rest.substr(0, splits-- == 0 ? rest.size() : rest.find_first_of(kSpace));
    emit(token);
    rest.remove_prefix(token.size());
  }
}

void split_at(std::string_view rest, std::string_view delimiter, int64_t splits, TokenSink emit) {
  if (rest.empty()) return;
  for (size_t end = 0; splits-- != 0 && (end = rest.find(delimiter)) != std::string_view::npos;) {
    emit(rest.substr(0, end));
    rest.remove_prefix(end + delimiter.size());
  }
  emit(rest);
}

// Without a matcher, each character matches.
void find_tokens(std::string_view string, Regex::Matcher* matcher, int64_t min_characters, TokenSink emit) {
  for (size_t start = 0; start < string.size();) {
    const size_t character = character_size(string.substr(start));
    const size_t size = matcher != nullptr ? std::max<int64_t>(matcher->longest(string, start), 0) : character;
    const bool counts = count_characters(string.substr(start, size)) >= min_characters;
    if (counts) emit(string.substr(start, size));
    start += counts ? size : character;
  }
}

void separate_tokens(std::string_view string, std::span<Regex::Matcher> separators, int64_t min_characters,
                     TokenSink emit) {
  if (count_characters(string) < min_characters) return;
  if (separators.empty()) return emit(string);
  size_t first = 0;
  for (size_t start = 0; start < string.size();) {
    const int64_t size = separators[0].longest(string, start);
    if (size >= 0) separate_tokens(string.substr(first, start - first), separators.subspan(1), min_characters, emit);
    start += size > 0 ? size : character_size(string.substr(start));
    if (size >= 0) first = start;
  }
  separate_tokens(string.substr(first), separators.subspan(1), min_characters, emit);
}

}  // namespace

Values split_strings(Builder& b, Value* x, const std::string& delimiter, int64_t max_splits) {
  auto op = std::make_shared<Tokenize>();
  op->divide = [delimiter, splits = std::max<int64_t>(max_splits, -1)](std::string_view string, auto, TokenSink emit) {
    delimiter.empty() ? split_at_spaces(string, splits, emit) : split_at(string, delimiter, splits, emit);
  };
  return add_tokenize(b, x, std::move(op));
}

Value* tokenize(Builder& b, Value* x, const Tokenizing& how) {
  constexpr size_t kMaxSeparators = 256;  // Each is a level of recursion.
  validate(how.min_characters > 0, "a token cannot have {} characters", how.min_characters);
  if (how.separators.size() > kMaxSeparators) fail<UnsupportedError>("more than {} separators", kMaxSeparators);
  auto op = std::make_shared<Tokenize>();
  for (const std::string& separator : how.separators) op->patterns.emplace_back(separator);
  if (how.separators.empty() && !how.token.empty()) op->patterns.emplace_back(how.token);
  op->has_marks = how.has_marks;
  op->padding = how.padding;
  op->divide = [separates = !how.separators.empty(), least = how.min_characters](
                   std::string_view string, std::span<Regex::Matcher> matchers, TokenSink emit) {
    if (separates) return separate_tokens(string, matchers, least, emit);
    count_characters(string);
    find_tokens(string, matchers.empty() ? nullptr : matchers.data(), least, emit);
  };
  return add_tokenize(b, x, std::move(op))[0];
}

Value* skip_grams(Builder& b, Value* sentence, int64_t size, int64_t max_skip, bool includes_shorter) {
  constexpr int64_t kMaxSize = 64;  // Each word is a level of recursion.
  validate(size > 0 && size <= kMaxSize && max_skip >= 0, "a skip-gram cannot have {} words and skip {}", size,
           max_skip);
  auto op = std::make_shared<SkipGrams>(size, max_skip, includes_shorter);
  Value* words = split_strings(b, sentence, "", -1)[0];
  return b.add_dynamic(std::move(op), {words}, {Type::tensor(DType::kString, Shape{b.new_extent()})})[0];
}

}  // namespace redpoll
