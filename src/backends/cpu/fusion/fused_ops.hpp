// The operators that the CPU backend's rewrites bring in. They have kernels but no plain evaluation.
#pragma once

#include <algorithm>
#include <optional>
#include <variant>
#include <vector>

#include "backends/cpu/gemm/epilogue.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/pool.hpp"

namespace redpoll::cpu {

/// A convolution or a matrix product with an epilogue, whose operands are the last inputs.
struct GemmOp : Op {
  virtual std::shared_ptr<GemmOp> copy() const = 0;

  Epilogue epilogue;
};

/// Inputs: the image and the weights.
struct FusedConv final : GemmOp {
  explicit FusedConv(Conv base) : conv(std::move(base)) {}
  std::string_view name() const override { return "FusedConv"; }
  std::shared_ptr<GemmOp> copy() const override { return std::make_shared<FusedConv>(*this); }

  Conv conv;
  int64_t first_channel = 0;  ///< Where in the output's channels its filters go. See JoinedConvs.
};

/// A pointwise convolution of an image times a factor for each channel, as squeeze-and-excite has it. The factors go
/// into the weights, which are fewer than the image's elements. Inputs: the convolution's, and the factors.
struct GatedConv final : Op {
  GatedConv(FusedConv ungated, size_t factors_input) : conv(std::move(ungated)), factors(factors_input) {}
  std::string_view name() const override { return "GatedConv"; }

  FusedConv conv;
  size_t factors;
};

/// A pointwise convolution of a concatenation of equal parts, which it reads where they lie. Inputs: the convolution's,
/// with the first part as its image, and then the other parts.
struct ConvOfParts final : Op {
  static constexpr size_t kMaxParts = 16;

  ConvOfParts(FusedConv whole, size_t second_part_input) : conv(std::move(whole)), second_part(second_part_input) {}
  std::string_view name() const override { return "ConvOfParts"; }

  FusedConv conv;
  size_t second_part;
};

/// A dense convolution whose result is channels-first.
struct PlanarConv final : Op {
  explicit PlanarConv(FusedConv channels_last) : conv(std::move(channels_last)) {}
  std::string_view name() const override { return "PlanarConv"; }

  FusedConv conv;
};

/// A concatenation of channels, into which dense convolutions write. Inputs: each part's in turn.
struct JoinedConvs final : Op {
  struct Part {
    std::shared_ptr<const FusedConv> conv;  ///< Null for a tensor that is copied.
    int64_t first_channel;
    size_t inputs;
  };

  std::string_view name() const override { return "JoinedConvs"; }

  std::vector<Part> parts;
};

/// A constant right operand, K by N, as the graph stores it. The inputs of `form` follow the node's first.
struct StoredMatrix {
  int64_t k() const { return shape[has_columns_as_rows ? 1 : 0]; }
  int64_t n() const { return shape[has_columns_as_rows ? 0 : 1]; }

  Decompress form;
  Extents shape;
  bool has_columns_as_rows;
  int64_t part_columns = 0;  ///< If it is several matrices side by side, the columns of each.
};

inline bool keeps_last_axis(const Permutation& order) { return order.back() == std::ssize(order) - 1; }

/// transpose(transpose(x, left) times transpose(y, right), result), with the transposes done by strides.
/// `left` and `result` leave the last axis in place.
struct FusedMatMul final : GemmOp {
  std::string_view name() const override { return "FusedMatMul"; }
  std::shared_ptr<GemmOp> copy() const override { return std::make_shared<FusedMatMul>(*this); }

  Permutation left;
  Permutation right;
  Permutation result;
  std::optional<StoredMatrix> weights;  ///< If y is one constant matrix.
  bool takes_int8 = false;              ///< Whether x comes from QuantizeGroups.
};

/// Rows of floats as the bytes that WeightFormat::gemm_s8 takes. They stand for the result of FakeQuantize.
struct QuantizeGroups final : Op {
  QuantizeGroups(int64_t group_size, int64_t scale_span) : group(group_size), span(scale_span) {}
  std::string_view name() const override { return "QuantizeGroups"; }

  int64_t group;
  int64_t span;  ///< So many share a scale.
};

/// Rows of a table that a product reads too, taken from that product's panels. The first input is the indices.
struct PackedGather final : Op {
  explicit PackedGather(StoredMatrix matrix) : table(std::move(matrix)) {}
  std::string_view name() const override { return "Gather"; }

  StoredMatrix table;
};

/// ExpertMatMul over compressed weights. Inputs: x, which may come from QuantizeGroups; those of the weights' form; the
/// choices.
struct PackedExperts final : Op {
  explicit PackedExperts(StoredMatrix matrix) : weights(std::move(matrix)) {}
  std::string_view name() const override { return "ExpertMatMul"; }

  StoredMatrix weights;
};

/// A depthwise convolution or a max pooling with the dense convolution before it, the pointwise one after it, or both,
/// run on bands of rows so that what passes between them stays in the cache. The convolutions are all FusedConv or all
/// QuantizedGemm. Inputs: the image, then each stage's others in turn.
struct Bottleneck final : Op {
  struct Stage {
    explicit operator bool() const { return op != nullptr; }
    template <class T>
    const T* as() const {
      return dynamic_cast<const T*>(op.get());
    }

    /// Its inputs as it would have them by itself, except for the first.
    std::span<Value* const> inputs_within(const Node& node) const {
      return std::span(node.inputs).subspan(first, count);
    }
    Call call_within(const Call& call) const { return {call.inputs.subspan(first, count), call.outputs, call.dims}; }

    std::shared_ptr<const Op> op;  ///< Null if there is no such stage.
    size_t first = 0;
    size_t count = 0;
  };

  std::string_view name() const override { return "Bottleneck"; }

  Stage expand;
  Stage filter;
  Stage project;
  Shape expanded;  ///< The filter's input and output.
  Shape filtered;
};

/// A convolution or a matrix product of centered integers. Its sums are int32.
struct QuantizedGemm final : GemmOp {
  enum Input : size_t { kX, kXZero, kWeights, kWeightZero };

  std::string_view name() const override { return "IntegerProduct"; }
  std::shared_ptr<GemmOp> copy() const override { return std::make_shared<QuantizedGemm>(*this); }

  std::optional<Conv> conv;
  bool has_columns_as_rows = false;  ///< Of a product, whose weights are then one constant matrix.
};

/// Elementwise operators of any types in one pass over memory.
struct Chain final : Op {
  static constexpr size_t kMaxInputs = LoopNest::kMaxOperands;
  static constexpr size_t kMaxInstructions = 24;

  /// The functions that have no kind of their own.
  enum class Move {
    kSelect,
    kCast,      ///< To the instruction's type, as Microkernels::find_cast does it.
    kSaturate,  ///< The same, as Microkernels::from_floats does.
  };
  using Function = std::variant<UnaryFunction, BinaryKind, TernaryKind, Move>;

  /// Operands are numbered: the inputs from 0, and the result of each instruction from kMaxInputs. The last result is
  /// the output.
  struct Instruction {
    Function function;
    DType dtype;  ///< Of the result.
    std::vector<size_t> operands;
  };

  std::string_view name() const override { return "Chain"; }

  std::vector<Instruction> instructions;
};

/// Adds a node of one of these operators, whose result has the type of `like`.
inline Value* add_fused(Builder& b, std::shared_ptr<const Op> op, Values inputs, const Value* like) {
  return b.add_unfolded(std::move(op), std::move(inputs), {like->type}).output();
}

}  // namespace redpoll::cpu
