// The scalar functions that elementwise operators apply, and the ways to reduce. Kernels share these names.
#pragma once

namespace redpoll {

enum class UnaryKind {
  // For every number type.
  kAbs,
  kNeg,
  kSign,
  kClamp,  // To [alpha, beta]. NaN stays NaN.
  // For integers and bool.
  kNot,
  // For floats.
  kFloor,
  kCeil,
  kRound,  // Ties to even.
  kSqrt,
  kReciprocal,
  kExp,
  kLog,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kTanh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kSigmoid,
  kSoftplus,
  kSilu,
  kGelu,         // The argument of erf is multiplied by 1 + alpha, for files that hold its constant in 16 bits.
  kGeluTanh,     // Likewise the linear term by 1 + alpha, and the cubic term by 1 + beta.
  kHardSigmoid,  // clamp(alpha * x + beta, 0, 1)
  kHardSwish,    // x * clamp(alpha * x + beta, 0, 1)
  kLeakyRelu,    // x < 0 ? alpha * x : x
  kElu,          // x < 0 ? alpha * (exp(x) - 1) : x
  kSoftsign,     // x / (1 + |x|)
  kAffine,       // alpha * x + beta
  kScaledTanh,   // alpha * tanh(beta * x)
  kThreshold,    // x > alpha ? x : 0
};

struct UnaryFunction {
  UnaryKind kind;
  float alpha = 0;
  float beta = 0;
};

enum class BinaryKind {
  // For every number type. Integers wrap.
  kAdd,
  kSub,
  kMul,
  kDiv,  // Integers truncate.
  kPow,
  kMin,       // NaN wins.
  kMax,       // NaN wins.
  kFloorMod,  // The sign is the divisor's.
  kTruncMod,  // The sign is the dividend's.
  kPRelu,     // a < 0 ? a * b : a
  // For integers and bool.
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  // For every type, giving bool.
  kEqual,
  kLess,
  kLessEqual,
};

/// See FakeQuantize. A group with nothing larger than this becomes zeros: 127 over it could overflow.
inline constexpr float kSmallestInt8Group = 1e-30F;

/// The numbers that the sixteen codes of IQ4_NL and IQ4_XS stand for.
alignas(16) inline constexpr signed char kNonLinearLevels[16]{-127, -104, -83, -65, -49, -35, -22, -10,
                                                              1,    13,   25,  38,  53,  69,  89,  113};

enum class ReduceKind { kSum, kMean, kProd, kMin, kMax };

}  // namespace redpoll
