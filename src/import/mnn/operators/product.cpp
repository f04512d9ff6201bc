// Matrix products, and what is made of them.
#include "import/mnn/operators/shared.hpp"
#include "import/mnn/operators/tables.hpp"
#include "ops/composite/heads.hpp"
#include "ops/core/attention.hpp"
#include "ops/core/determinant.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/fourier.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

template <class Options>
Lowering read_product(Operation& n) {
  const auto& options = n.options<Options>();
  return [left = options.transpose_left(), right = options.transpose_right()](Builder& b, const Operands& x) {
    const auto factor = [&](size_t i, bool transposed) {
      return transposed && x[i]->rank() > 1 ? transpose_matrices(b, x[i]) : x[i];
    };
    Value* y = matmul(b, factor(0, left), factor(1, right));
    return x.optional(2) != nullptr ? add(b, y, reshape(b, x[2], {product(x[2]->shape())})) : y;
  };
}

Lowering read_inner_product(Operation& n) {
  const auto& options = n.options<fb::InnerProduct>();
  if (options.coded() != nullptr) fail<UnsupportedError>("coded weights");
  if (options.transposed()) fail<UnsupportedError>("transposed weights");
  if (options.axis() != 0 && options.axis() != 1) fail<UnsupportedError>("the axis {}", options.axis());
  return [weights = n.storage.floats(options.weights()), bias = n.storage.floats(options.bias()),
          filters = options.filters()](Builder& b, const Operands& x) {
    Value* y = matmul(b, flatten(b, x[0], x[0]->axis(1)),
                      transpose_matrices(b, reshape_inferring(b, b.constant(weights), {filters, -1})));
    Shape shape = y->shape();
    shape.resize(x[0]->rank(), 1);
    return reshape(b, bias.size() > 0 ? add(b, y, b.constant(bias)) : y, shape);
  };
}

// Operands: queries, keys and values as [batch, positions, heads, size], a mask, and sinks. Packed values and results
// are [batch * positions, heads * size, 1, 1].
Lowering read_attention(Operation& n) {
  const auto& options = n.options<fb::Attention>();
  if (options.shared_cache() >= 0) fail<UnsupportedError>("keys and values from another layer's cache");
  if (options.gives_image()) n.set_format(Format::NC4HW4);
  return [scale = options.scale(), gives_image = options.gives_image(), is_packed = n.format(2) == Format::NC4HW4](
             Builder& b, const Operands& x) {
    AttentionOperands operands{swap_heads(b, x[0]), swap_heads(b, x[1]),
                               swap_heads(b, is_packed ? reshape(b, x[2], x[1]->shape()) : x[2])};
    if (x.optional(4) != nullptr) operands.sinks = reshape(b, x[4], {product(x[4]->shape())});
    AttentionOptions rules;
    if (scale != 0) rules.scale = scale;
    // No mask, or a scalar in its place, stands for the causal one.
    if (x.optional(3) == nullptr || x[3]->rank() == 0) {
      rules.after = 0;
      rules.offset = x[1]->dim(1) - x[0]->dim(1);
    } else if (is_float(x[3]->dtype())) {
      operands.masks = {{x[3]}};
    } else {
      operands.masks = {{truth(b, x[3]), {MaskRule::Kind::kKeep}}};
    }
    Value* y = merge_heads(b, attention(b, operands, rules));
    return gives_image ? unsqueeze(b, flatten(b, y, 2), {2, 3}) : y;
  };
}

Results lower_determinant(Builder& b, const Operands& x) { return determinant(b, x[0]); }

// Operands: signals as [batch, samples, 1 or 2], the step between frames, and the window.
Lowering read_stft(Operation& n) {
  return [one_sided = n.options<fb::Stft>().one_sided()](Builder& b, const Operands& x) {
    Value* signal = x[0]->rank() == 2 ? unsqueeze(b, x[0], {2}) : x[0];
    const Dim length = x[2]->dim(0);
    Value* starts =
        range(b, b.from_dim(0), b.from_dim(signal->dim(1) - length + 1), b.from_dim(first_integer(b, x[1])));
    Value* frames = gather(b, signal, add(b, unsqueeze(b, starts, {1}), iota(b, length)), 1);
    Value* spectra = fourier(b, frames, 2, length, false, x[2]);
    return slice_axis(b, spectra, 2, 0, one_sided ? floor_div(length, 2) + 1 : length);
  };
}

constexpr OperatorEntry kProductTable[] = {
    {OpType::Attention, read_attention},        {OpType::BatchMatMul, read_product<fb::BatchMatMul>},
    {OpType::Det, plain<lower_determinant>},    {OpType::InnerProduct, read_inner_product},
    {OpType::MatMul, read_product<fb::MatMul>}, {OpType::Stft, read_stft},
};

}  // namespace

OperatorTable product_operators() { return kProductTable; }

}  // namespace redpoll::mnn
