// Small codes to and from streams of bits.
#include "import/onnx/operators/tables.hpp"
#include "ops/core/movement.hpp"
#include "ops/special/code_packing.hpp"

namespace redpoll::onnx {
namespace {

CodeGroups code_groups_of(const Operation& n) {
  if (!n.has("bits")) return {n.integer("radix"), n.integer("group_size")};
  validate(!n.has("radix") && !n.has("group_size"), "bits excludes radix and group_size");
  const int64_t bits = n.integer("bits");
  validate(bits >= 1 && bits <= 8, "a code cannot have {} bits", bits);
  return {int64_t{1} << bits, 1};
}

Values lower_pack(Builder& b, const Operation& n) {
  const int64_t axis = n.integer("axis", -1);
  Value* words = pack_codes(b, move_axis(b, n[0], axis, -1), code_groups_of(n), n.dtype("output_type", DType::kUInt8));
  return {move_axis(b, words, -1, axis)};
}

Values lower_unpack(Builder& b, const Operation& n) {
  const int64_t axis = n.integer("axis", -1);
  return {move_axis(b, unpack_codes(b, move_axis(b, n[0], axis, -1), code_groups_of(n), b.dim(n[1])), -1, axis)};
}

constexpr OperatorEntry kPackingTable[] = {
    {"Pack", lower_pack, "axis bits group_size output_type radix"},
    {"Unpack", lower_unpack, "axis bits group_size radix"},
};

}  // namespace

OperatorTable packing_operators() { return kPackingTable; }

}  // namespace redpoll::onnx
