#include "ops/core/look_up.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

namespace redpoll {
namespace {

using std::uint8_t;

struct ByteSoftmax final : Operator {
  explicit ByteSoftmax(double scale) {
    for (int i = 0; i < 256; ++i) weights[i] = std::llround(std::ldexp(std::exp(-scale * i), 30));
  }
  std::string_view name() const override { return "ByteSoftmax"; }
  int item_rank() const override { return 1; }

  void evaluate(const Call& call) const override {
    const TensorRef& in = call.input(0);
    const int flip = in.dtype == DType::kInt8 ? 0x80 : 0;  // Signed bytes are then in order as unsigned ones.
    const int64_t length = in.shape.back();
    auto* next = call.output().as<float>();
    for (int64_t first = 0; first < in.count(); first += length) {
      const std::span row(in.as<const uint8_t>() + first, length);
      int highest = 0;
      int64_t sum = 0;
      for (const uint8_t x : row) highest = std::max(highest, x ^ flip);
      for (const uint8_t x : row) sum += weights[highest - (x ^ flip)];
      const double share = 1 / static_cast<double>(sum);
      for (const uint8_t x : row)
        *next++ = static_cast<float>(static_cast<double>(weights[highest - (x ^ flip)]) * share);
    }
  }

  std::array<int64_t, 256> weights{};  // Of an element that lies so far below its row's highest. Integers add exactly.
};

}  // namespace

Value* all_bytes(Builder& b, DType dtype) {
  const Tensor tensor = b.memory().tensor(dtype, {256});
  std::iota(TensorRef(tensor).as<uint8_t>(), TensorRef(tensor).as<uint8_t>() + 256, uint8_t{0});
  return b.constant(tensor);
}

Value* look_up(Builder& b, Value* x, const Tensor& table) {
  auto op = std::make_shared<LookUp>();
  std::memcpy(op->table.data(), table.data(), op->table.size());
  return b.add(std::move(op), {x}, table.dtype(), x->shape());
}

void LookUp::evaluate(const Call& call) const {
  const auto* in = call.input(0).as<const uint8_t>();
  std::transform(in, in + call.input(0).count(), call.output().as<uint8_t>(), [this](uint8_t x) { return table[x]; });
}

Value* softmax_of_bytes(Builder& b, Value* x, double scale) {
  return b.add(std::make_shared<ByteSoftmax>(scale), {x}, DType::kFloat32, x->shape());
}

}  // namespace redpoll
