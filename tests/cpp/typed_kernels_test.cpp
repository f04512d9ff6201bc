// Elementwise operators, reductions and products in every common type. None may fall back on the plain evaluation.
#include <cmath>
#include "harness.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/search.hpp"

namespace redpoll::test {
namespace {

using TypedMicrokernels = Seeded;
using enum DType;

constexpr std::array kIntegers{kInt8, kUInt8, kInt16, kUInt16, kInt32, kUInt32, kInt64};

// The ends of the type's range, what lies around those of the narrower types, and the special floats.
Tensor edges_of(DType dtype, const Sizes& shape, bool has_zero = true) {
  std::vector<double> edges{1,       -1,         2,          -7,          31,     32,     63,         64,
                            127,     -128,       255,        32767,       -32768, 65535,  0x1p24 + 1, 0x1p31 - 1,
                            -0x1p31, 0x1p31 + 1, 0x1p40 + 3, -0x1p52 + 1, 0x1p63, -0x1p63};
  if (has_zero) edges.push_back(0);
  if (is_float(dtype)) edges.insert(edges.end(), {-0.0, 0.5, -2.5, 1e30, NAN, INFINITY, -INFINITY});
  std::vector<double> values(checked_count(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = edges[i % edges.size()];
  Tensor tensor = tensor_of(dtype, shape, values);
  for (int64_t i = 0; !has_zero && i < std::ssize(values); ++i) {
    if (TensorRef(tensor).get<double>(i) == 0) TensorRef(tensor).set(i, 3.0);
  }
  return tensor;
}

// Doubles would hide the low bits of an int64.
void expect_same_bits(const Function& function, const Tensors& inputs) {
  expect_kernels_match_plain(function, inputs, 0);
  const Tensor want = evaluate(function, inputs);
  for (const Isa isa : runnable_isas()) {
    const Tensor got = Compiled(function, inputs, isa)(inputs);
    EXPECT_TRUE(is_float(want.dtype()) || TensorRef(got).to_vector<int64_t>() == TensorRef(want).to_vector<int64_t>());
  }
}

TEST_F(TypedMicrokernels, IntegerFunctionsWrapAndDivideAsThePlainOnesDo) {
  using enum BinaryKind;
  for (const DType dtype : kIntegers) {
    for (const BinaryKind kind : {kAdd, kSub, kMul, kDiv, kMin, kMax, kFloorMod, kTruncMod, kAnd, kOr, kXor, kShiftLeft,
                                  kShiftRight, kEqual, kLess, kLessEqual}) {
      SCOPED_TRACE(text("{} {}", name_of(dtype), static_cast<int>(kind)));
      expect_same_bits([=](Builder& b, const Values& x) { return binary(b, kind, x[0], x[1]); },
                       {edges_of(dtype, {23, 1}), edges_of(dtype, {any({23, 131})}, false)});
    }
    for (const UnaryKind kind : {UnaryKind::kAbs, UnaryKind::kNeg, UnaryKind::kSign, UnaryKind::kNot})
      expect_same_bits([=](Builder& b, const Values& x) { return unary(b, kind, x[0]); }, {edges_of(dtype, {77})});
  }
}

TEST_F(TypedMicrokernels, DividingAnIntegerByZeroIsAnError) {
  for (const Isa isa : runnable_isas()) {
    for (const DType dtype : {kInt32, kInt64}) {
      const Tensors inputs{edges_of(dtype, {50})};
      const Compiled divide([](Builder& b, const Values& x) { return div(b, x[0], x[0]); }, inputs, isa);
      EXPECT_TRUE(mentions(error_of<InputError>([&] { divide(inputs); }), {"divided by zero"}));
    }
  }
}

TEST_F(TypedMicrokernels, AnyByteButZeroIsTrue) {
  using enum BinaryKind;
  Tensors inputs{Tensor(kBool, {70}), Tensor(kBool, {70})};
  for (int i = 0; i < 140; ++i) TensorRef(inputs[i % 2]).as<std::uint8_t>()[i / 2] = any({0, 0, 1, 2, 255});
  for (const BinaryKind kind : {kAnd, kOr, kXor, kEqual, kLess})
    expect_same_bits([=](Builder& b, const Values& x) { return binary(b, kind, x[0], x[1]); }, inputs);
}

TEST_F(TypedMicrokernels, CastsBetweenAllCommonTypes) {
  std::vector<DType> types(kIntegers.begin(), kIntegers.end());
  types.insert(types.end(), {kBool, kFloat16, kFloat32, kFloat64});
  for (const DType from : types) {
    for (const DType to : types) {
      if (from == to || (from == kFloat64 && to == kFloat16)) continue;
      SCOPED_TRACE(text("{} to {}", name_of(from), name_of(to)));
      const Function function = [=](Builder& b, const Values& x) { return explicit_cast(b, x[0], to); };
      expect_same_bits(function, {edges_of(from, {101})});
      expect_same_bits(function, {random_tensor({67}, 1, from, from == kBool ? 0 : -100, 100)});
    }
  }
}

TEST_F(TypedMicrokernels, FunctionsOfFloat64KeepItsPrecision) {
  using enum UnaryKind;
  for (const Tensor& x : {edges_of(kFloat64, {45}), random_tensor({203}, 1, kFloat64, -30, 30)}) {
    for (const UnaryKind kind : {kAbs, kNeg, kSign, kClamp, kFloor, kCeil, kRound, kSqrt, kReciprocal, kExp, kLog, kSin,
                                 kCos, kAtan, kTanh, kSigmoid}) {
      SCOPED_TRACE(static_cast<int>(kind));
      expect_kernels_match_plain(
          [=](Builder& b, const Values& in) {
            return unary(b, {kind, -1, 2}, in[0]);
          },
          {x}, 1e-14);
    }
  }
  for (const BinaryKind kind :
       {BinaryKind::kSub, BinaryKind::kDiv, BinaryKind::kMin, BinaryKind::kMax, BinaryKind::kLess}) {
    expect_same_bits([=](Builder& b, const Values& x) { return binary(b, kind, x[0], x[1]); },
                     {edges_of(kFloat64, {30, 1}), edges_of(kFloat64, {30})});
  }
  expect_kernels_match_plain([](Builder& b, const Values& x) { return softmax(b, x[0], 1); },
                             {random_tensor({3, 21, 5}, 1, kFloat64)}, 1e-14);
}

TEST_F(TypedMicrokernels, PowersAndRemaindersOfFloats) {
  for (const BinaryKind kind : {BinaryKind::kPow, BinaryKind::kFloorMod, BinaryKind::kTruncMod}) {
    const Function function = [=](Builder& b, const Values& x) { return binary(b, kind, x[0], x[1]); };
    const double tolerance = kind == BinaryKind::kPow ? 2e-7 : 0;
    expect_kernels_match_plain(function, {edges_of(kFloat32, {30, 1}), edges_of(kFloat32, {30})}, tolerance);
    for (const double y : {0.5, -1.0, 1.5, 0.7}) {
      expect_kernels_match_plain(function, {edges_of(kFloat32, {70}), floats({}, {y})}, tolerance);
      expect_kernels_match_plain(function, {random_tensor({150}, 1, kFloat32, -9, 50), floats({}, {y})}, tolerance);
    }
  }
}

TEST_F(TypedMicrokernels, AChainMixesTypesAndBroadcasts) {
  for (int round = 0; round < 30; ++round) {
    const Sizes full{any({1, 3}), any({1, 5, 70}), any({1, 3, 17, 600})};
    const auto part = [&] { return Sizes{any({1, full[0]}), any({1, full[1]}), any({1, full[2]})}; };
    expect_matches_plain(
        [](Builder& b, const Values& x) {
          Value* chosen = select(b, binary(b, BinaryKind::kLess, x[0], x[1]), cast(b, x[0], kFloat32), x[2]);
          return quantize(b, mul(b, sub(b, chosen, x[2]), 0.25), {b.scalar(kFloat32, 0.5), b.scalar(kInt8, 3)});
        },
        {random_tensor(full, round, kInt64, -99, 99), random_tensor(part(), 1, kInt64, -99, 99), random(part())}, 0,
        {"Chain"});
  }
}

TEST_F(TypedMicrokernels, Reductions) {
  for (int round = 0; round < 90; ++round) {
    const DType dtype = std::array{kInt32, kInt64, kFloat64, kUInt8, kInt16, kFloat32}[round % 6];
    const auto kind = static_cast<ReduceKind>(round % 5);
    const bool is_long = round % 9 == 0;
    const Sizes shape{any({1, 3}), is_long ? 12000 : any({2, 9, 300}), is_long ? any({1, 3, 17}) : any({1, 5, 16, 70})};
    const Sizes axes{any({0, 1, 2}), any({1, 2})};
    expect_kernels_match_plain([&](Builder& b, const Values& x) { return reduce(b, kind, x[0], axes); },
                               {is_float(dtype) ? random_tensor(shape, round, dtype, 0.999, 1.001)
                                                : random_tensor(shape, round, dtype, 1, 99)},
                               is_float(dtype) ? 1e-4 : 0);
  }
}

TEST_F(TypedMicrokernels, ArgReduceAndTopKAgreeOnTiesAndNaN) {
  for (int round = 0; round < 72; ++round) {
    const DType dtype = std::array{kFloat32, kFloat32, kInt64, kUInt8, kFloat64, kInt32}[round % 6];
    const Sizes shape{any({1, 3}), any({1, 7, 40, 700}), any({1, 1, 3, 21})};
    const Tensor x =
        tensor_of(dtype, shape, values_of(random_tensor(shape, round, kInt32, 0, static_cast<double>(any({3, 250})))));
    for (int i = 0; is_float(dtype) && i < round % 4; ++i) TensorRef(x).set(i * 37 % x.size(), i == 1 ? -0.0 : NAN);
    const bool greatest = any({0, 1}) == 1;
    const bool last = any({0, 1}) == 1;
    expect_same_bits(
        [&](Builder& b, const Values& in) {
          return arg_reduce(b, greatest ? ReduceKind::kMax : ReduceKind::kMin, in[0], 1, true, last);
        },
        {x});
    const int64_t count = std::min(shape[1], any({1, 5, 600}));
    for (const size_t output : {0, 1})
      expect_same_bits([&](Builder& b, const Values& in) { return top_k(b, in[0], 1, count, greatest)[output]; }, {x});
  }
}

TEST_F(TypedMicrokernels, RunningTotalsAndRanges) {
  for (int round = 0; round < 48; ++round) {
    const DType dtype = std::array{kFloat32, kInt64, kFloat64, kInt32}[round % 4];
    const ReduceKind kind = round % 3 == 0 ? ReduceKind::kProd : ReduceKind::kSum;
    const bool exclusive = any({0, 1}) == 1;
    const bool reverse = any({0, 1}) == 1;
    expect_kernels_match_plain(
        [&](Builder& b, const Values& x) { return cumulate(b, kind, x[0], 1, exclusive, reverse); },
        {random_tensor({any({1, 3}), any({1, 2, 30}), any({1, 5, 17, 1030})}, round, dtype, 1, 2)});
  }
  for (const DType dtype : {kFloat32, kFloat64, kInt32, kInt64}) {
    expect_same_bits(
        [](Builder& b, const Values& x) { return b.add(std::make_shared<Range>(), x, x[0]->dtype(), {37}); },
        {tensor_of(dtype, {}, {5}), tensor_of(dtype, {}, {-3.1})});
  }
}

TEST_F(TypedMicrokernels, Products) {
  for (int round = 0; round < 24; ++round) {
    const DType dtype = std::array{kFloat64, kInt32, kInt64}[round % 3];
    const int64_t depth = any({0, 1, 9, 270});
    expect_kernels_match_plain([](Builder& b, const Values& x) { return matmul(b, x[0], x[1]); },
                               {random_tensor({any({1, 2}), any({1, 7, 67}), depth}, 1, dtype, -99999, 99999),
                                random_tensor({any({1, 2}), depth, any({1, 8, 35})}, 2, dtype, -99999, 99999)},
                               dtype == kFloat64 ? 1e-13 : 0);
  }
}

}  // namespace
}  // namespace redpoll::test
