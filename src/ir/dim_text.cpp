// Dims as people read them.
#include "base/error.hpp"
#include "ir/dim.hpp"

namespace redpoll {
namespace {

using Kind = DimExpr::Kind;

// Operands are shared, so the full text of a deep expression can be exponentially long.
constexpr int kMaxPrintedDepth = 5;
constexpr size_t kMaxPrintedLength = 200;  // After which a list of operands is cut short.

std::string print(const Dim& dim, int depth);

std::string print_factor(const Dim& dim, int depth) {
  const bool binds_loosely =
      !dim.is_constant() && (dim.expr()->kind == Kind::kSum || dim.expr()->kind == Kind::kFloorDiv);
  return binds_loosely ? "(" + print(dim, depth) + ")" : print(dim, depth);
}

std::string print_sum(const DimExpr& sum, int depth) {
  std::string result;
  for (size_t i = sum.operands.size(); i-- > 0;) {  // Backwards puts the constant last.
    if (result.size() > kMaxPrintedLength) return result + " + ...";
    const bool negative = sum.weights[i] < 0;
    const std::string weight = std::to_string(sum.weights[i]).substr(negative ? 1 : 0);
    if (!result.empty()) result += negative ? " - " : " + ";
    if (result.empty() && negative) result += "-";
    if (sum.operands[i] == 1) {
      result += weight;
    } else {
      result += (weight == "1" ? "" : weight + "*") + print_factor(sum.operands[i], depth);
    }
  }
  return result;
}

std::string print(const Dim& dim, int depth) {
  if (dim.is_constant()) return std::to_string(dim.constant());
  const DimExpr& expr = *dim.expr();
  if (expr.kind == Kind::kSymbol) return expr.name;
  if (++depth > kMaxPrintedDepth) return "...";
  if (expr.kind == Kind::kSum) return print_sum(expr, depth);
  const bool infix = expr.kind == Kind::kProduct || expr.kind == Kind::kFloorDiv;
  std::vector<std::string> operands;
  for (size_t length = 0; const Dim& operand : expr.operands) {
    const bool is_cut = length > kMaxPrintedLength;
    length += operands.emplace_back(is_cut ? "..." : (infix ? print_factor : print)(operand, depth)).size();
    if (is_cut) break;
  }
  switch (expr.kind) {
    case Kind::kProduct:
      return join(operands, "*");
    case Kind::kFloorDiv:
      return join(operands, "//");
    case Kind::kIsZero:
      return text("({} == 0)", operands[0]);
    case Kind::kIsNegative:
      return text("({} < 0)", operands[0]);
    case Kind::kMin:
      return text("min({})", join(operands));
    case Kind::kMax:
      return text("max({})", join(operands));
    case Kind::kSelect:
      return text("select({})", join(operands));
    default:
      return text("broadcast({})", join(operands));
  }
}

}  // namespace

std::string to_string(const Dim& dim) { return print(dim, 0); }

std::string to_string(const Shape& shape) {
  std::vector<std::string> parts;
  for (const Dim& dim : shape) parts.push_back(to_string(dim));
  return "[" + join(parts) + "]";
}

}  // namespace redpoll
