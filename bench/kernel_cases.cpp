#include "kernel_cases.hpp"

#include <cstring>
#include <random>

#include "ops/core/attention.hpp"
#include "ops/core/cache.hpp"
#include "ops/core/cached_attention.hpp"
#include "ops/core/conv.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/expert_matmul.hpp"
#include "ops/core/fourier.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/grid_sample.hpp"
#include "ops/core/matmul.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/pool.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/range.hpp"
#include "ops/core/recurrent.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/resize.hpp"
#include "ops/core/rotary.hpp"
#include "ops/core/search.hpp"
#include "ops/core/tree_ensemble.hpp"
#include "ops/special/detection.hpp"

namespace redpoll::bench {
namespace {

// Between -0.1 and 0.1.
Value* weights(Builder& b, std::vector<int64_t> shape) {
  Tensor tensor(DType::kFloat32, std::move(shape));
  unsigned phase = 0;
  for (float& value : tensor.values<float>()) value = static_cast<float>((phase += 77) % 201) / 1000 - 0.1F;
  return b.constant(tensor);
}

Window square(int64_t taps, int64_t stride) {
  Window window({taps, taps});
  window.stride = {stride, stride};
  window.pad_begin = window.pad_end = Shape(2, taps / 2);
  return window;
}

struct Layer {
  int64_t filters;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t groups = 1;
};

// Bytes have the zero point of a rectifier's results.
Value* apply(Builder& b, Value* x, const Layer& layer) {
  Value* w = weights(b, {layer.filters, layer.taps, layer.taps, x->dim(-1).constant() / layer.groups});
  const Window window = square(layer.taps, layer.stride);
  if (is_float(x->dtype())) return relu(b, conv(b, x, w, weights(b, {layer.filters}), window, layer.groups));
  const Scaling image{b.scalar(DType::kFloat32, 0.02), b.scalar(DType::kInt8, -128)};
  const Scaling symmetric{b.scalar(DType::kFloat32, 0.001), b.scalar(DType::kInt8, 0)};
  w = dequantize(b, quantize(b, w, symmetric), symmetric);
  return quantize(b, conv(b, dequantize(b, x, image), w, nullptr, window, layer.groups), image);
}

KernelCase layers(std::string_view kernel, int64_t size, int64_t channels, const std::vector<Layer>& list) {
  std::string name = text("{}px/{}", size, channels);
  for (const Layer& layer : list) name += text("/{0}x{0}s{1}to{2}", layer.taps, layer.stride, layer.filters);
  const auto build = [=](Builder& b, Value* x) {
    for (const Layer& layer : list) x = apply(b, x, layer);
    return x;
  };
  return {
      kernel, name, {1, size, size, channels}, build, kernel.starts_with("quantized") ? DType::kInt8 : DType::kFloat32};
}

KernelCase product(std::string_view kernel, int64_t rows, int64_t depth, int64_t columns) {
  return {kernel, text("{}x{}x{}", rows, depth, columns), {1, rows, depth}, [=](Builder& b, Value* x) {
            return matmul(b, x, weights(b, {depth, columns}));
          }};
}

// [n, k], in blocks of 32 if they are integers.
Value* stored_rows(Builder& b, DType dtype, int64_t n, int64_t k) {
  Tensor stored(dtype, {n, k});
  for (int64_t i = 0; i < n * k; ++i)
    TensorRef(stored).set(i, static_cast<double>(i * 77 % 201 - 100) / (is_float(dtype) ? 1000 : 1));
  if (is_float(dtype)) return cast(b, b.constant(stored), DType::kFloat32);
  return dequantize_blocks(b, b.constant(stored), weights(b, {n, k / 32}), nullptr, 1, 32);
}

KernelCase compressed(DType dtype, int64_t m, int64_t k, int64_t n, bool takes_int8 = false) {
  const auto build = [=](Builder& b, Value* x) {
    Value* rows = stored_rows(b, dtype, n, k);
    return matmul(b, takes_int8 ? round_for(b, x, rows) : x, transpose_matrices(b, rows));
  };
  return {
      takes_int8 ? "quantize_groups" : "packed_matmul", text("{}/{}x{}x{}", name_of(dtype), m, k, n), {1, m, k}, build};
}

KernelCase stored(const BlockType& type, int64_t m, int64_t k, int64_t n) {
  const auto build = [=, &type](Builder& b, Value* x) {
    Value* rows = decompress(b, b.constant(random_blocks(type, n, k)), type);
    return matmul(b, round_for(b, x, rows), transpose_matrices(b, rows));
  };
  return {"packed_matmul", text("{}/{}x{}x{}", type.name, m, k, n), {1, m, k}, build};
}

// Each expert gets four rows.
Value* mix_experts(Builder& b, Value* x) {
  const BlockType& type = *find_block_type("Q4_K");
  Value* rows = decompress(b, b.constant(random_blocks(type, 8 * 128, 512)), type);
  Value* choices = div(b, iota(b, x->dim(1)), b.from_dim(4));
  return expert_matmul(b, round_for(b, flatten(b, x, 2), rows), rows, choices, 8);
}

KernelCase cached(int64_t tokens, int64_t past) {
  const CacheLayer layer{DType::kFloat16, 5, 64, 64};
  const auto build = [=](Builder& b, Value* x) {
    Value* heads = transpose(b, x, {0, 2, 1, 3});
    Value* shared = slice_axis(b, heads, 1, 0, layer.heads);
    return cached_attention(b, {heads, shared, shared}, {.after = 0}, layer, past + x->dim(1));
  };
  return {"cached_attention",
          text("15on5x64/{}after{}", tokens, past),
          {1, tokens, 15, 64},
          build,
          DType::kFloat32,
          layer,
          past};
}

Value* next_embedding(Builder& b, Value* x) {
  Value* table = stored_rows(b, DType::kInt4, 512, 256);
  return gather(b, table, arg_reduce(b, ReduceKind::kMax, matmul(b, x, transpose_matrices(b, table)), -1, false), 0);
}

Value* own_product(Builder& b, Value* x) { return matmul(b, x, transpose_matrices(b, x)); }
Value* attend(Builder& b, Value* x) { return matmul(b, softmax(b, matmul(b, x, transpose_matrices(b, x)), -1), x); }
Value* attend_causally(Builder& b, Value* x) { return attention(b, {x, x, x}, {.after = 0}); }
Value* decode(Builder& b, Value* x) { return attention(b, {weights(b, {1, 15, 1, 64}), x, x}); }
Value* turn(Builder& b, Value* x) { return rotary(b, {x, weights(b, {32}), weights(b, {32})}, Pairing::kHalves, 32); }
Value* append(Builder& b, Value* x) {
  return append_to_cache(b, x, slice_axis(b, x, 2, 0, 1), b.from_dims({x->dim(2)}), x->dim(2) + 1,
                         AppendToCache::Rest::kZeros);
}
Value* gate(Builder& b, Value* x) { return apply(b, mul(b, x, reduce(b, ReduceKind::kMax, x, {1, 2})), {24}); }
Value* branch(Builder& b, Value* x) { return concat(b, {apply(b, x, {64}), apply(b, x, {64, 3})}, -1); }
Value* gelu(Builder& b, Value* x) { return unary(b, UnaryKind::kGelu, x); }
Value* max_pool(Builder& b, Value* x) { return pool(b, PoolKind::kMax, x, square(3, 2)); }
Value* mean(Builder& b, Value* x) { return reduce(b, ReduceKind::kMean, x, {1, 2}); }
Value* enlarge(Builder& b, Value* x) { return resize(b, x, 1, x->dim(1) * 2, {Interpolation::Filter::kLinear}); }
Value* weigh(Builder& b, Value* x) { return softmax(b, x, -1); }
Value* normalize(Builder& b, Value* x) { return norm(b, x, -1, 1e-5F); }
Value* lstm(Builder& b, Value* x) { return recurrent(b, {Cell::Kind::kLstm}, {x, weights(b, {512, 128})})[0]; }

// A hundred full trees of depth 6, on the last axis.
Value* boosted_trees(Builder& b, Value* x) {
  constexpr int kBranches = 63;
  Forest forest{.targets = 1};
  std::minstd_rand engine(kBranches);
  for (int tree = 0; tree < 100; ++tree) {
    const int root = forest.roots.emplace_back(static_cast<int>(forest.nodes.size()));
    for (int i = 0; i <= 2 * kBranches; ++i) {
      const double number = std::uniform_real_distribution(-1.0, 1.0)(engine);
      const int votes = static_cast<int>(forest.votes.size());
      if (i < kBranches) {
        const auto feature = static_cast<int>(engine() % x->dim(-1).constant());
        forest.nodes.push_back({Forest::Test::kLess, false, feature, root + 2 * i + 1, root + 2 * i + 2, 0, 0, number});
      } else {
        forest.nodes.push_back({.first = votes, .last = votes + 1});
        forest.votes.push_back({0, number});
      }
    }
  }
  return tree_ensemble(b, flatten(b, x, 2), std::move(forest), ReduceKind::kSum);
}

Value* wide_product(Builder& b, Value* x) { return matmul(b, x, cast(b, weights(b, {384, 384}), x->dtype())); }
Value* best_class(Builder& b, Value* x) { return arg_reduce(b, ReduceKind::kMax, x, -1, false); }
Value* best_classes(Builder& b, Value* x) { return top_k(b, x, -1, 5)[1]; }
Value* running_sums(Builder& b, Value* x) { return cumulate(b, ReduceKind::kSum, x, 1); }
Value* positions(Builder& b, Value* x) { return iota(b, product(x->shape())); }
Value* embed(Builder& b, Value* x) { return gather(b, weights(b, {256, 384}), cast(b, x, DType::kInt32), 0); }
Value* warp(Builder& b, Value* x) { return grid_sample(b, weights(b, {1, 64, 64, 32}), x, {}); }

Value* count_bytes(Builder& b, Value* x) {
  Value* places = cast(b, flatten(b, x, 1), DType::kInt32);
  return scatter_elements(b, weights(b, {1, 256}), places, cast(b, places, DType::kFloat32), 1, BinaryKind::kAdd);
}

Value* normalize_instances(Builder& b, Value* x) {
  return to_channels_last(b, norm(b, to_channels_first(b, x), 2, 1e-5F));
}

Value* align_regions(Builder& b, Value* x) {
  return pool_regions(b, weights(b, {1, 50, 50, 256}), mul(b, unary(b, UnaryKind::kAbs, x), 50.0),
                      filled(b, DType::kInt64, {x->dim(1)}, 0), {RoiSampling::Mode::kMean, 7, 7, 2, 2});
}

Value* mix_parts(Builder& b, Value* x) { return apply(b, concat(b, {x, x, x}, -1), {128}); }
Value* to_planes(Builder& b, Value* x) { return transpose(b, apply(b, x, {64}), {0, 3, 1, 2}); }
Value* spectra(Builder& b, Value* x) { return fourier(b, x, 2, x->dim(2)); }
Value* roll(Builder& b, Value* x) { return concat(b, {slice_axis(b, x, 2, 3, 53), slice_axis(b, x, 2, 0, 3)}, 2); }

Value* squash_bytes(Builder& b, Value* x) {
  const Scaling scaling{b.scalar(DType::kFloat32, 0.02), b.scalar(DType::kInt8, 0)};
  return quantize(b, unary(b, UnaryKind::kSilu, dequantize(b, x, scaling)), scaling);
}

std::vector<KernelCase> all_cases() {
  const std::vector<Layer> block{{144}, {144, 3, 1, 144}, {24}};
  return {layers("conv", 224, 3, {{32, 3, 2}}),
          layers("conv", 224, 3, {{64, 7, 2}}),
          layers("conv", 56, 64, {{256}}),
          layers("conv", 14, 1024, {{256}}),
          layers("conv", 56, 144, {{24}}),
          layers("winograd", 28, 32, {{64, 3}}),
          layers("winograd", 56, 64, {{64, 3}}),
          layers("winograd", 14, 256, {{256, 3}}),
          layers("depthwise", 14, 576, {{576, 3, 1, 576}}),
          layers("depthwise", 14, 672, {{672, 5, 1, 672}}),
          layers("depthwise", 112, 96, {{96, 3, 2, 96}}),
          layers("small_groups", 56, 128, {{128, 3, 1, 64}}),
          layers("small_groups", 56, 128, {{128, 3, 1, 32}}),
          layers("thin_conv", 128, 64, {{3, 3}}),
          layers("bottleneck", 56, 24, block),
          layers("quantized_bottleneck", 56, 24, block),
          layers("quantized_dot_depthwise", 14, 576, {{576, 3, 1, 576}}),
          layers("quantized_depthwise", 14, 576, {{576, 3, 1, 576}}),
          layers("quantized_gemm", 14, 256, {{64}}),
          layers("quantized_gemm", 224, 3, {{64, 7, 2}}),
          layers("quantized_winograd", 28, 64, {{64, 3}}),
          product("packed_matmul", 128, 384, 1536),
          product("packed_matmul", 128, 1536, 384),
          product("packed_matmul", 16, 384, 1536),
          product("packed_matmul", 1, 2048, 1000),
          compressed(DType::kFloat16, 1, 1024, 1024),
          compressed(DType::kFloat16, 128, 384, 1536),
          compressed(DType::kInt8, 1, 1024, 1024),
          compressed(DType::kInt4, 1, 1024, 1024),
          compressed(DType::kInt4, 128, 384, 1536),
          compressed(DType::kInt4, 1, 1024, 256, true),
          compressed(DType::kInt4, 128, 384, 1536, true),
          compressed(DType::kInt8, 1, 1024, 256, true),
          compressed(DType::kInt8, 128, 384, 1536, true),
          {"packed_gather", "int4/16x256", {1, 16, 256}, next_embedding},
          {"packed_experts", "Q4_K/32x512x128", {1, 32, 512}, mix_experts},
          cached(1, 300),
          cached(1, 4096),
          cached(256, 2048),
          {"matmul", "4x128x64", {4, 128, 64}, own_product},
          product("bf16_gemm", 128, 384, 1536),
          {"gated_conv", "56px/144to24", {1, 56, 56, 144}, gate},
          {"joined_convs", "55px/16to128", {1, 55, 55, 16}, branch},
          {"attention", "12x128x32", {12, 128, 32}, attend},
          {"attention", "causal/12x512x64", {1, 12, 512, 64}, attend_causally},
          {"attention", "decoding/15on5x1024x64", {1, 5, 1024, 64}, decode},
          {"rotary", "256x20x64", {1, 256, 20, 64}, turn},
          {"append_to_cache", "5x1024x64", {1, 5, 1024, 64}, append},
          {"chain", "gelu", {1, 128, 1536}, gelu},
          {"pool", "112px/64", {1, 112, 112, 64}, max_pool},
          {"reduce", "56px/144", {1, 56, 56, 144}, mean},
          {"resize", "40px/128", {1, 40, 40, 128}, enlarge},
          {"softmax", "1536x128", {12, 128, 128}, weigh},
          {"norm", "128x384", {1, 128, 384}, normalize},
          {"group_norm", "64px/128", {1, 64, 64, 128}, normalize_instances},
          {"wide_matmul", "128x384x384", {1, 128, 384}, wide_product, DType::kFloat64},
          {"arg_reduce", "80x6625", {1, 80, 6625}, best_class},
          {"top_k", "64x1000", {1, 64, 1000}, best_classes},
          {"cumulate", "512x1024", {1, 512, 1024}, running_sums},
          {"range", "65536", {1, 65536}, positions},
          {"gather", "512x384", {1, 512}, embed, DType::kUInt8},
          {"scatter", "65536", {1, 65536}, count_bytes, DType::kUInt8},
          {"grid_sample", "64px/32", {1, 64, 64, 2}, warp},
          {"regions", "100x7x7/256", {1, 100, 4}, align_regions},
          {"conv_of_parts", "40px/3x32to128", {1, 40, 40, 32}, mix_parts},
          {"planar_conv", "128px/16to64", {1, 128, 128, 16}, to_planes},
          {"batches", "dft/200x400", {1, 200, 400, 1}, spectra},
          {"concat_of_views", "56px/96", {1, 56, 56, 96}, roll},
          {"look_up", "80px/64", {1, 80, 80, 64}, squash_bytes, DType::kInt8},
          {"recurrent", "32x128", {32, 1, 512}, lstm},
          {"trees", "100x6/1", {1, 1, 32}, boosted_trees},
          {"trees", "100x6/1000", {1, 1000, 32}, boosted_trees},
          {"movement", "transpose", {1, 64, 3136}, transpose_matrices}};
}

}  // namespace

CaseSequence::CaseSequence(const KernelCase& subject, int64_t tokens) {
  if (!subject.cache) return;
  CacheLayout layout;
  layout.add(*subject.cache);
  cache_.reserve(subject.past + tokens, layout, MemoryBudget(0));
  for (const auto& page : cache_.extend(subject.past).pages) std::memset(page.get(), 0, layout.page_bytes());
  segments_.push_back(cache_.extend(tokens));
}

// Random bytes are a block, if its scales happen to be moderate. A few hundred are found, and then drawn from.
Tensor random_blocks(const BlockType& type, int64_t rows, int64_t k) {
  constexpr int64_t kDistinct = 251;
  std::minstd_rand engine(type.bytes);
  std::vector<std::uint8_t> distinct(kDistinct * type.bytes);
  std::vector<float> decoded(type.weights);
  for (int64_t found = 0; found < kDistinct;) {
    std::uint8_t* block = &distinct[found * type.bytes];
    std::generate_n(block, type.bytes, [&] { return engine() >> 8; });
    type.decode(block, decoded.data());
    const auto within = [](float bound) { return [=](float weight) { return std::abs(weight) < bound; }; };
    if (std::ranges::all_of(decoded, within(4)) && !std::ranges::all_of(decoded, within(0.25F))) ++found;
  }
  Tensor bytes(DType::kUInt8, {rows, k / type.weights * type.bytes});
  const std::span all = bytes.values<std::uint8_t>();
  for (size_t at = 0; at < all.size(); at += type.bytes)
    std::copy_n(&distinct[engine() % kDistinct * type.bytes], type.bytes, &all[at]);
  return bytes;
}

std::vector<KernelCase> cases_for(std::string_view kernel) {
  std::vector<KernelCase> cases = all_cases();
  for (const BlockType& type : block_types()) {
    for (const int64_t m : {1, 8, 128}) cases.push_back(stored(type, m, 1024, 256));
  }
  std::erase_if(cases, [&](const KernelCase& subject) { return subject.kernel != kernel; });
  return cases;
}

}  // namespace redpoll::bench
