#include "passes/pattern.hpp"

#include <algorithm>

#include "base/watch.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace pattern {

struct Term {
  enum class Kind { kAny, kOp, kCondition, kEither, kBoth, kBehind, kOptional, kRest };

  Kind kind = Kind::kAny;
  std::vector<Pattern> parts;
  std::function<bool(const Op&)> accepts;
  bool commutes = false;
  std::function<bool(const Value*)> holds_of_value;
  std::function<bool(const Match&)> holds_of_match;
  std::string_view reason;
};

using enum Term::Kind;

// A depth-first search. Each step is given what remains to be matched as `then`, so when that fails the step can
// make its next choice.
class Search {
 public:
  static Match run(const Pattern& pattern, const Value* value, FunctionRef<bool(const Match&)> accept) {
    Search search;
    Match& match = search.match_;
    // The caller owns the graph, and builds on the captures.
    match.found_ = search.visit(pattern, const_cast<Value*>(value), [&] {
      if (search.broken_.empty()) return accept(match);
      if (match.why_.empty()) match.why_ = search.broken_;
      return false;
    });
    if (match.found_) match.why_ = {};
    return std::move(match);
  }

 private:
  using Then = FunctionRef<bool()>;

  bool visit(const Pattern& pattern, Value* value, Then then) {
    if (const Value* earlier = match_[pattern]) return earlier == value && then();
    return visit_term(*pattern.term_, value, [&] {
      constexpr size_t kUsualCaptures = 16;
      match_.captures_.reserve(kUsualCaptures);
      match_.captures_.emplace_back(pattern.term_.get(), value);
      if (then()) return true;
      match_.captures_.pop_back();
      return false;
    });
  }

  bool visit_term(const Term& term, Value* value, Then then) {
    const std::vector<Pattern>& parts = term.parts;
    switch (term.kind) {
      case kAny:
        return then();
      case kOp:
        return value->producer != nullptr && term.accepts(*value->producer->op) &&
               visit_node(term, value->producer->inputs, then);
      case kCondition:
        return visit(parts[0], value, [&] { return check(term, value, then); });
      case kEither:
        return visit(parts[0], value, then) || visit(parts[1], value, then);
      case kBoth:
        return visit(parts[0], value, [&] { return visit(parts[1], value, then); });
      case kBehind:
        return visit_behind(term, value, 0, then);
      case kOptional:
      case kRest:
        return visit(parts[0], value, then);
    }
    return false;
  }

  bool visit_node(const Term& term, const Values& inputs, Then then) {
    count_work(32);
    if (visit_operands(term.parts, inputs, then)) return true;
    if (!term.commutes || inputs[0] == inputs[1]) return false;
    Value* const swapped[] = {inputs[1], inputs[0]};
    return visit_operands(term.parts, swapped, then);
  }

  bool visit_operands(std::span<const Pattern> parts, std::span<Value* const> inputs, Then then) {
    if (parts.empty()) return inputs.empty() && then();
    const Term& first = *parts[0].term_;
    if (first.kind == kRest)
      return std::ranges::all_of(inputs, [&](Value* input) { return fits(first.parts[0], input); }) && then();
    if (inputs.empty()) return first.kind == kOptional && visit_operands(parts.subspan(1), inputs, then);
    return visit(parts[0], inputs[0], [&] { return visit_operands(parts.subspan(1), inputs.subspan(1), then); });
  }

  bool visit_behind(const Term& term, Value* value, int depth, Then then) {
    constexpr int kMaxDepth = 8;
    const bool passes = depth < kMaxDepth && value->producer != nullptr && !value->producer->inputs.empty() &&
                        fits(term.parts[0], value);
    return (passes && visit_behind(term, value->producer->inputs[0], depth + 1, then)) ||
           visit(term.parts[1], value, then);
  }

  // Matches without keeping the captures.
  bool fits(const Pattern& pattern, Value* value) {
    const size_t captures = match_.captures_.size();
    const std::string_view broken = broken_;
    const bool result = visit(pattern, value, [&] { return broken_ == broken; });
    match_.captures_.resize(captures);
    broken_ = broken;
    return result;
  }

  // After a condition with a reason fails, the search goes on only to see whether the rest has the right form. Later
  // conditions may rely on earlier ones, so they are not asked.
  bool check(const Term& term, const Value* value, Then then) {
    if (!broken_.empty() || (term.holds_of_value ? term.holds_of_value(value) : term.holds_of_match(match_)))
      return then();
    if (term.reason.empty()) return false;
    broken_ = term.reason;
    const bool result = then();
    broken_ = {};
    return result;
  }

  Match match_;
  std::string_view broken_;
};

Pattern constant() {
  return Pattern().where([](const Value* value) { return value->constant.has_value(); });
}

Pattern scalar() {
  return Pattern().where([](const Value* value) { return known_scalar(value).has_value(); });
}

Pattern unary(UnaryKind kind, const Pattern& x) {
  return op<Unary>({x}, [kind](const Unary& op) { return op.function.kind == kind; });
}

Pattern binary(BinaryKind kind, const Pattern& x, const Pattern& y) {
  using enum BinaryKind;
  const auto accepts = [kind](const Op& op) { return op_as<Binary>(op) != nullptr && op_as<Binary>(op)->kind == kind; };
  constexpr BinaryKind kCommuting[] = {kAdd, kMul, kMin, kMax, kEqual, kAnd, kOr, kXor};
  return Pattern(
      Term{.kind = kOp, .parts = {x, y}, .accepts = accepts, .commutes = std::ranges::count(kCommuting, kind) > 0});
}

Pattern optional(const Pattern& operand) { return Pattern(Term{.kind = kOptional, .parts = {operand}}); }

Pattern rest(const Pattern& each) { return Pattern(Term{.kind = kRest, .parts = {each}}); }

Pattern op_if(std::function<bool(const Op&)> accepts, std::vector<Pattern> operands) {
  return Pattern(Term{.kind = kOp, .parts = std::move(operands), .accepts = std::move(accepts)});
}

Pattern behind(const Pattern& wrapper, const Pattern& inner) {
  return Pattern(Term{.kind = kBehind, .parts = {wrapper, inner}});
}

Pattern view() {
  return (op<Reshape>() | op<Transpose>()).where([](const Value* value) {
    Shape from = value->producer->inputs[0]->shape();
    if (const auto* op = value->made_by<Transpose>()) return keeps_order(op->permutation, from);
    Shape to = value->shape();
    std::erase(from, 1);
    std::erase(to, 1);
    return from == to;
  });
}

}  // namespace pattern

Pattern::Pattern() : Pattern(pattern::Term{}) {}

Pattern::Pattern(double number)
    : Pattern(Pattern().where([number](const Value* value) {
        return known_scalar(value) == (value->dtype() == DType::kFloat32 ? static_cast<float>(number) : number);
      })) {}

Pattern::Pattern(pattern::Term term) : term_(std::make_shared<const pattern::Term>(std::move(term))) {}

Pattern Pattern::where(std::function<bool(const Value*)> holds, std::string_view reason) const {
  return Pattern(pattern::Term{
      .kind = pattern::kCondition, .parts = {*this}, .holds_of_value = std::move(holds), .reason = reason});
}

Pattern Pattern::where(std::function<bool(const Match&)> holds, std::string_view reason) const {
  return Pattern(pattern::Term{
      .kind = pattern::kCondition, .parts = {*this}, .holds_of_match = std::move(holds), .reason = reason});
}

Pattern Pattern::used_once(std::string_view reason) const {
  return where([](const Value* value) { return value->has_one_use(); }, reason);
}

Match Pattern::match(const Value* value) const {
  return pattern::Search::run(*this, value, [](const Match&) { return true; });
}

Value* Pattern::apply(const Value* value, FunctionRef<Value*(const Match&)> build) const {
  Value* result = nullptr;
  pattern::Search::run(*this, value, [&](const Match& match) { return (result = build(match)) != nullptr; });
  return result;
}

Value* Match::operator[](const Pattern& part) const {
  for (const auto& [term, value] : captures_) {
    if (term == part.term_.get()) return value;
  }
  return nullptr;
}

double Match::number(const Pattern& part) const { return known_scalar((*this)[part]).value(); }

Pattern operator|(const Pattern& first, const Pattern& second) {
  return Pattern(pattern::Term{.kind = pattern::kEither, .parts = {first, second}});
}

Pattern operator&(const Pattern& first, const Pattern& second) {
  return Pattern(pattern::Term{.kind = pattern::kBoth, .parts = {first, second}});
}

Pattern operator+(const Pattern& x, const Pattern& y) { return pattern::binary(BinaryKind::kAdd, x, y); }
Pattern operator-(const Pattern& x, const Pattern& y) { return pattern::binary(BinaryKind::kSub, x, y); }
Pattern operator*(const Pattern& x, const Pattern& y) { return pattern::binary(BinaryKind::kMul, x, y); }
Pattern operator/(const Pattern& x, const Pattern& y) { return pattern::binary(BinaryKind::kDiv, x, y); }

}  // namespace redpoll
