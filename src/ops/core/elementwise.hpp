// Operators that compute each element from the same position of their operands, which broadcast as in numpy.
#pragma once

#include "ops/builder/builder.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {

/// The attributes of these operators say nothing about axes, so the same one serves in any layout.
struct Elementwise : Operator {};

struct Unary final : Elementwise {
  explicit Unary(UnaryFunction f) : function(f) {}
  std::string_view name() const override { return "Unary"; }
  void evaluate(const Call& call) const override;

  UnaryFunction function;
};

struct Binary final : Elementwise {
  explicit Binary(BinaryKind k) : kind(k) {}
  std::string_view name() const override { return "Binary"; }
  void evaluate(const Call& call) const override;

  BinaryKind kind;
};

/// Inputs: a bool condition, the value where it holds, the value elsewhere.
struct Select final : Elementwise {
  std::string_view name() const override { return "Select"; }
  void evaluate(const Call& call) const override;
};

struct Cast final : Elementwise {
  explicit Cast(bool saturating, bool explicitly = false) : saturate(saturating), is_explicit(explicitly) {}
  std::string_view name() const override { return "Cast"; }
  bool depends_on_width() const override { return is_explicit; }
  void evaluate(const Call& call) const override;

  bool saturate;     ///< Whether an 8-bit float takes its largest value in place of one out of its range.
  bool is_explicit;  ///< Whether the file asks for this rounding to a 16-bit float.
};

/// The shape that two shapes broadcast to, with guards for what cannot be proved.
Shape broadcast_shapes(Builder& b, const Shape& x, const Shape& y);

Value* unary(Builder& b, UnaryFunction function, Value* x);
inline Value* unary(Builder& b, UnaryKind kind, Value* x) { return unary(b, UnaryFunction{kind}, x); }

Value* binary(Builder& b, BinaryKind kind, Value* x, Value* y);

/// With a number of x's type on the right.
Value* binary(Builder& b, BinaryKind kind, Value* x, double y);

/// An operand that is a value, or a number that takes the type of the other operand.
template <class Y>
Value* add(Builder& b, Value* x, Y y) {
  return binary(b, BinaryKind::kAdd, x, y);
}
template <class Y>
Value* sub(Builder& b, Value* x, Y y) {
  return binary(b, BinaryKind::kSub, x, y);
}
template <class Y>
Value* mul(Builder& b, Value* x, Y y) {
  return binary(b, BinaryKind::kMul, x, y);
}
template <class Y>
Value* div(Builder& b, Value* x, Y y) {
  return binary(b, BinaryKind::kDiv, x, y);
}
inline Value* square(Builder& b, Value* x) { return mul(b, x, x); }

Value* select(Builder& b, Value* condition, Value* if_true, Value* if_false);

/// A cast to a 16-bit float only declares the type: operators that read the result may get the unrounded value.
Value* cast(Builder& b, Value* x, DType to, bool saturate = false);

/// The file's own Cast, which always rounds.
Value* explicit_cast(Builder& b, Value* x, DType to, bool saturate = false);

/// Either bound may be null. Where low exceeds high, high wins.
Value* clamp(Builder& b, Value* x, Value* low, Value* high);
Value* relu(Builder& b, Value* x);

/// `x` in float32 if it is a narrower float, for a composite that mixes it with float32 values or exact constants.
Value* at_least_float32(Builder& b, Value* x);

}  // namespace redpoll
