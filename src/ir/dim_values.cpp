#include "ir/dim_values.hpp"

#include "base/error.hpp"

namespace redpoll {

using Kind = DimExpr::Kind;

bool DimValues::bind(const Dim& symbol, int64_t value) {
  Entry& entry = entries_[symbol.expr()->id];
  if (entry.value == value) return false;
  entry.value = value;
  ++epoch_;
  return true;
}

Extents DimValues::operator()(const Shape& shape) {
  Extents extents;
  for (const Dim& dim : shape) extents.push_back((*this)(dim));
  return extents;
}

int64_t DimValues::read(const Dim& dim) {
  if (reads_ != nullptr) reads_->push_back(dim);
  return value_of(dim);
}

int64_t DimValues::value_of(const Dim& dim) {
  if (dim.is_constant()) return dim.constant();
  const DimExpr& expr = *dim.expr();
  Entry& entry = entries_[expr.id];
  if (expr.kind != Kind::kSymbol && entry.epoch != epoch_) entry = {compute(expr), epoch_};
  return entry.value;
}

int64_t DimValues::compute(const DimExpr& expr) {
  const auto operand = [&](size_t i) { return value_of(expr.operands[i]); };
  const size_t count = expr.operands.size();
  int64_t result = expr.kind == Kind::kSum ? 0 : 1;
  switch (expr.kind) {
    case Kind::kSum:
      for (size_t i = 0; i < count; ++i) result = checked_add(result, checked_mul(operand(i), expr.weights[i]));
      break;
    case Kind::kProduct:
      for (size_t i = 0; i < count; ++i) result = checked_mul(result, operand(i));
      break;
    case Kind::kBroadcast:
      for (size_t i = 0; i < count && result == 1; ++i) result = operand(i);
      break;
    case Kind::kFloorDiv:
      if (operand(1) == 0) fail<InputError>("a size is divided by zero");
      return operand(1) == -1 ? checked_mul(operand(0), -1) : div_down(operand(0), operand(1));
    case Kind::kMin:
      return std::min(operand(0), operand(1));
    case Kind::kMax:
      return std::max(operand(0), operand(1));
    case Kind::kIsZero:
      return operand(0) == 0 ? 1 : 0;
    case Kind::kIsNegative:
      return operand(0) < 0 ? 1 : 0;
    case Kind::kSelect:
      return operand(operand(0) != 0 ? 1 : 2);
    case Kind::kSymbol:
      break;
  }
  return result;
}

}  // namespace redpoll
