// The end of most shaders: elementwise operators on each value, and then its store.
//
// The program is in specialization constants, so the driver's compiler keeps only the functions that it names.
#include "math.glsl"

layout(constant_id = kAccessId) const int kAccess = 0;
layout(constant_id = kLengthId) const int kLength = 0;
layout(constant_id = kFirstInstructionId) const int kInstruction0 = 0;
layout(constant_id = kFirstInstructionId + 1) const int kInstruction1 = 0;
layout(constant_id = kFirstInstructionId + 2) const int kInstruction2 = 0;
layout(constant_id = kFirstInstructionId + 3) const int kInstruction3 = 0;
layout(constant_id = kFirstInstructionId + 4) const int kInstruction4 = 0;
layout(constant_id = kFirstInstructionId + 5) const int kInstruction5 = 0;
layout(constant_id = kFirstInstructionId + 6) const int kInstruction6 = 0;
layout(constant_id = kFirstInstructionId + 7) const int kInstruction7 = 0;

REALS(kFirstChainBinding, operand0)
REALS(kFirstChainBinding + 1, operand1)
REALS(kFirstChainBinding + 2, operand2)
REALS(kFirstChainBinding + 3, operand3)
LOCATOR(locate_operands, shared_part.operands)

vec4 apply(int function, vec4 x, vec4 y, vec4 z, float alpha, float beta) {
  switch (function) {
    case kAbs:         return abs(x);
    case kNeg:         return -x;
    case kSign:        return keep_nan(x, choose(equals(x, 0), x, sign(x)));
    case kClamp:       return clamped(x, alpha, beta);
    case kNot:         return 1 - x;
    case kFloor:       return floor(x);
    case kCeil:        return ceil(x);
    case kRound:       return roundEven(x);
    case kSqrt:        return choose(below(x, 0), vec4(NAN), sqrt(x));
    case kReciprocal:  return 1 / x;
    case kExp:         return exponential(x);
    case kLog:         return logarithm(x);
    case kSin:
    case kCos:         return sine(x, function == kCos);
    case kTanh:        return hyperbolic_tangent(x);
    case kErf:         return erf(x);
    case kSigmoid:     return sigmoid(x);
    case kSoftplus:    return max(x, 0) + small_log1p(exponential(-abs(x)));
    case kSilu:        return x * sigmoid(x);
    case kGelu:        return x * normal_share(x * (1 + alpha));
    case kGeluTanh:    return x * sigmoid(1.59576912 * x * (1 + alpha + (1 + beta) * 0.044715 * x * x));
    case kHardSigmoid: return clamped(alpha * x + beta, 0, 1);
    case kHardSwish:   return x * clamped(alpha * x + beta, 0, 1);
    case kLeakyRelu:   return choose(below(x, 0), alpha * x, x);
    case kElu:         return choose(below(x, 0), alpha * expm1(x), x);
    case kSoftsign:    return x / (1 + abs(x));
    case kAffine:      return alpha * x + beta;
    case kScaledTanh:  return alpha * hyperbolic_tangent(beta * x);
    case kThreshold:   return choose(greaterThan(x, vec4(alpha)), x, vec4(0));
    case kToBool:      return vec4(notEqual(floatBitsToUint(x) << 1, uvec4(0)));
    case kToHalf:      return to_half(x);
    case kAdd:         return x + y;
    case kSub:         return x - y;
    case kMul:         return x * y;
    case kDiv:         return x / y;
    case kPow:         return power(x, y);
    case kMin:         return least(x, y);
    case kMax:         return greatest(x, y);
    case kPRelu:       return choose(below(x, 0), x * y, x);
    case kXor:         return abs(x - y);
    case kEqual:       return choose(is_nan(greatest(x, y)), vec4(0), vec4(equal(x, y)));
    case kLess:        return choose(is_nan(greatest(x, y)), vec4(0), vec4(lessThan(x, y)));
    case kLessEqual:   return choose(is_nan(greatest(x, y)), vec4(0), vec4(lessThanEqual(x, y)));
    case kSelect:      return choose(equals(x, 0), z, y);
  }
  return x;
}

#define FETCH(i)                                                                                             \
  if ((kAccess >> 2 * i & 3) == kByNest) {                                                                   \
    registers[kFirstOperand + i] = operand##i##_run(offsets[i], shared_part.operands.strides[0][i], count);  \
  } else if ((kAccess >> 2 * i & 3) != kAbsent) {                                                            \
    const int at = (kAccess >> 2 * i & 3) == kByColumn ? column : index;                                     \
    registers[kFirstOperand + i] = kQuads ? operand##i##_quad(at) : operand##i##_run(at, 1, count);          \
  }

// Finishes the first `count` of four values, which are neighbours in a row of the result. With kQuads, that is all four.
void finish_at(int index, int column, int count, vec4 value) {
  if (kQuads) count = 4;
  vec4 registers[kFirstComputed + kChainInstructions];
  registers[kOwnValue] = value;
  const bool has_nest = (kAccess & kAccess >> 1 & 0x55) != 0;
  const ivec4 offsets = has_nest ? locate_operands(index) : ivec4(0);
  FETCH(0) FETCH(1) FETCH(2) FETCH(3)
  const int instructions[] = int[](kInstruction0, kInstruction1, kInstruction2, kInstruction3, kInstruction4,
                                   kInstruction5, kInstruction6, kInstruction7);
  // Drivers inline a call before they look at its constants, so the whole of `apply` has just this one.
  [[unroll]] for (int i = 0; i < kLength; ++i) {
    const int instruction = instructions[i];
    const float alpha = shared_part.immediates[i / 2][i % 2 * 2];
    const float beta = shared_part.immediates[i / 2][i % 2 * 2 + 1];
    registers[kFirstImmediate] = vec4(alpha);
    registers[kFirstImmediate + 1] = vec4(beta);
    value = apply(instruction & 0xFF, registers[instruction >> 8 & 15], registers[instruction >> 12 & 15],
                  registers[instruction >> 16 & 15], alpha, beta);
    registers[kFirstComputed + i] = value;
  }
  if (kQuads) {
    store_quad(index, value);
  } else {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      if (i < count) store(index + i, value[i]);
    }
  }
}

// For a shader that makes one value at a time, or with kQuads four.
const int kWidth = kQuads ? 4 : 1;
void finish(int index, vec4 value) { finish_at(index, remainder(index, shared_part.columns), kWidth, value); }
