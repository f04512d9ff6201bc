#include "import/mnn/weights.hpp"

#include <bit>
#include <cmath>

#include "ops/core/decompress.hpp"
#include "ops/core/quantize.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::mnn {
namespace {

// The order of a coded convolution's arrays in the weights file.
enum External : size_t { kData, kScales, kBias, kPositions };

/// Numbers of up to 8 bits, the highest bit first.
struct PackedNumbers {
  unsigned operator[](int64_t index) const {
    const auto byte = [&](int64_t i) { return i < std::ssize(bytes) ? static_cast<std::uint8_t>(bytes[i]) : 0U; };
    const int64_t start = index * bits;
    return (byte(start / 8) << 8 | byte(start / 8 + 1)) >> (16 - bits - start % 8) & ((1U << bits) - 1);
  }

  std::string_view bytes;
  int bits;
};

/// A header of extents, then numbers that are positions in a sorted palette of int8 values.
class CodedStream {
 public:
  explicit CodedStream(std::string_view bytes) : rest_(bytes) {}

  int64_t number(int bytes) {
    int64_t value = 0;
    for (int shift = 0; const char byte : take(bytes)) {
      value |= int64_t{static_cast<std::uint8_t>(byte)} << std::exchange(shift, shift + 8);
    }
    return value;
  }

  int64_t element_count(bool wide_extents) {
    int64_t count = 1;
    for (int64_t axes = number(1); axes > 0; --axes) count = checked_mul(count, number(wide_extents ? 4 : 2));
    return count;
  }

  PackedNumbers packed(int64_t count, int64_t bits) {
    validate(bits >= 1 && bits <= 8, "coded weights cannot have {} bits", bits);
    return {take(div_up(checked_mul(count, bits), 8)), static_cast<int>(bits)};
  }

  Tensor values(int64_t count, const MemoryBudget& memory) {
    const int64_t size = number(1);
    const std::string_view stored = take(size == 0 ? 256 : size);
    std::vector<std::int8_t> palette(stored.begin(), stored.end());
    std::ranges::sort(palette);
    const PackedNumbers entries = packed(count, std::max<int64_t>(std::bit_width(palette.size() - 1), 1));
    Tensor result = memory.tensor(DType::kInt8, {count});
    for (int64_t i = 0; std::int8_t & value : result.values<std::int8_t>()) {
      const unsigned entry = entries[i++];
      if (entry >= palette.size()) fail<ModelError>("a weight is entry {} of a palette of {}", entry, palette.size());
      value = palette[entry];
    }
    return result;
  }

 private:
  std::string_view take(int64_t bytes) {
    validate(bytes <= std::ssize(rest_), "the coded weights end too early");
    return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
  }

  std::string_view rest_;
};

// The weights that are left out are each block's nearest to zero.
Tensor decode_sparse(CodedStream stream, const fb::CodedWeights& coded, const Weights& weights,
                     const MemoryBudget& memory) {
  const int64_t count = stream.element_count(coded.wide_extents());
  const int64_t listed = stream.number(4);
  const PackedNumbers gaps = stream.packed(listed, stream.number(1));
  const Tensor values = stream.values(listed, memory);

  Tensor result = memory.tensor(DType::kInt8, {count});
  const std::span elements = result.values<std::int8_t>();
  std::ranges::fill(elements, 0);
  for (size_t block = 0; block < weights.offsets.size(); ++block) {
    const size_t size = elements.size() / weights.offsets.size();
    const float zero = std::round(-weights.offsets[block] / weights.scales[block]);
    std::ranges::fill(elements.subspan(block * size, size),
                      static_cast<std::int8_t>(std::isnan(zero) ? 0 : std::clamp<float>(zero, INT8_MIN, INT8_MAX)));
  }
  for (int64_t i = 0, position = 0; const std::int8_t value : values.values<std::int8_t>()) {
    position += gaps[i++];
    validate(position < count, "a sparse weight lies beyond the {} that there are", count);
    elements[position] = value;
  }
  return result;
}

Tensor spread_floats(const Tensor& values, const Tensor& positions, int64_t count, const MemoryBudget& memory) {
  validate(values.size() == positions.size(), "{} sparse weights have {} positions", values.size(), positions.size());
  Tensor result = memory.tensor(DType::kFloat32, {count});
  std::ranges::fill(result.values<float>(), 0);
  for (int64_t i = 0; const std::uint32_t position : positions.values<std::uint32_t>()) {
    validate(position < count, "a sparse weight lies beyond the {} that there are", count);
    result.values<float>()[position] = TensorRef(values).get<double>(i++);
  }
  return result;
}

// With offsets, the numbers are pairs: the real value of the lowest integer, and the scale.
void read_scales(const fb::CodedWeights& coded, const Tensor& stored, Weights& weights) {
  // The first files with plain bytes always had offsets, and did not say so.
  const bool is_early = coded.coding() == fb::Coding::Bytes && coded.lowest() == 0 && coded.factor() == 0;
  const double factor = is_early || coded.ignores_factor() ? 1 : coded.factor();
  const double lowest = coded.lowest() == 0 ? INT8_MIN : std::min(coded.lowest(), 0);
  const size_t step = is_early || coded.has_offsets() != 0 ? 2 : 1;
  const std::vector<double> numbers = TensorRef(stored).to_vector<double>();
  for (size_t i = 0; i + step <= numbers.size(); i += step) {
    weights.scales.push_back(static_cast<float>(numbers[i + step - 1] * factor));
    if (step == 2) weights.offsets.push_back(static_cast<float>((numbers[i] - lowest * numbers[i + 1]) * factor));
  }
}

Weights read_coded(Storage& storage, const fb::Conv2D& conv, const fb::CodedWeights& coded) {
  const auto array = [&](DType dtype, const auto* own, External index) {
    return storage.vector(dtype, storage.locate(bytes_of(own), conv.external(), index));
  };
  Weights weights{.bias = array(DType::kFloat32, conv.bias(), kBias)};
  const Tensor scales = coded.has_half_scales() ? array(DType::kFloat16, coded.half_scales(), kScales)
                                                : array(DType::kFloat32, coded.scales(), kScales);
  if (const Tensor positions = array(DType::kUInt32, coded.positions(), kPositions); positions.size() > 0) {
    weights.elements = spread_floats(scales, positions, coded.count(), storage.memory());
    return weights;
  }
  if (coded.coding() == fb::Coding::Half) {
    weights.elements = array(DType::kFloat16, coded.data(), kData);
    return weights;
  }

  read_scales(coded, scales, weights);
  weights.elements = array(DType::kInt8, coded.data(), kData);
  CodedStream stream({static_cast<const char*>(weights.elements.data()), weights.elements.size()});
  if (weights.elements.size() == 0) return weights;
  if (coded.coding() == fb::Coding::Dense) {
    weights.elements = stream.values(stream.element_count(coded.wide_extents()), storage.memory());
  } else if (coded.coding() == fb::Coding::Sparse) {
    weights.elements = decode_sparse(stream, coded, weights, storage.memory());
  } else if (coded.coding() != fb::Coding::Bytes) {
    fail<UnsupportedError>("the weight coding {}", static_cast<int>(coded.coding()));
  }
  return weights;
}

// The zero points that the offsets amount to, if all are int8 values, as those from a quantized source model are.
std::optional<std::vector<std::int8_t>> zero_points_of(const Weights& weights) {
  constexpr float kTolerance = 1e-4F;  // Several roundings of a float32 near 128.
  std::vector<std::int8_t> zeros(weights.scales.size());
  for (size_t i = 0; i < weights.offsets.size(); ++i) {
    const float exact = -weights.offsets[i] / weights.scales[i];
    const float zero = std::round(exact);
    if (!(std::abs(exact - zero) <= kTolerance) || zero < INT8_MIN || zero > INT8_MAX) return std::nullopt;
    zeros[i] = static_cast<std::int8_t>(zero);
  }
  return zeros;
}

}  // namespace

Weights read_weights(Storage& storage, const fb::Conv2D& conv) {
  const auto floats = [&](const List<float>* own, size_t index) {
    return storage.vector(DType::kFloat32, storage.locate(bytes_of(own), conv.external(), index));
  };
  Weights weights = conv.coded() != nullptr ? read_coded(storage, conv, *conv.coded())
                                            : Weights{floats(conv.weights(), 0), {}, {}, floats(conv.bias(), 1)};
  if (weights.elements.size() > 0) return weights;
  if (conv.int8() != nullptr && conv.int8()->weights() != nullptr) {
    weights.elements = storage.vector(DType::kInt8, bytes_of(conv.int8()->weights()));
    if (conv.int8()->multipliers() != nullptr) weights.scales = items_of(conv.int8()->multipliers());
  } else {
    weights.elements = storage.floats(conv.weights());
  }
  return weights;
}

Value* Weights::build(Builder& b, const Shape& shape) const {
  Value* stored = reshape(b, b.constant(elements), shape);
  if (is_float(elements.dtype())) return cast(b, stored, DType::kFloat32);
  const int64_t blocks = std::ssize(scales);
  validate(blocks > 0 && elements.size() % blocks == 0, "{} weights have {} scales", elements.size(), blocks);
  const std::optional<std::vector<std::int8_t>> zeros = zero_points_of(*this);
  const auto constant = [&](const auto& numbers) {
    return b.constant(b.memory().copy(Tensor::view(numbers, {blocks})));
  };
  // In this form the weights can also meet int8 activations.
  if (zeros && shape[0] == blocks)
    return dequantize(
        b, stored,
        {along_axis(b, constant(scales), 0, stored->rank()), along_axis(b, constant(*zeros), 0, stored->rank())});

  const int64_t rows = shape[0].constant() > 0 && blocks % shape[0].constant() == 0 ? shape[0].constant() : blocks;
  const int64_t size = static_cast<int64_t>(elements.size()) / blocks;
  std::vector<float> steps = scales;
  std::vector<float> zero_points(blocks);
  Tensor codes = elements;
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    zero_points[i] = zeros ? (*zeros)[i] : -offsets[i] / scales[i];
    if (std::isfinite(zero_points[i])) continue;
    // A block of equal weights has no scale, and is all in its offset.
    if (codes.data() == elements.data()) codes = b.memory().copy(elements);
    std::ranges::fill(codes.values<std::int8_t>().subspan(i * size, size), 1);
    zero_points[i] = 0;
    steps[i] = offsets[i];
  }
  const auto by_rows = [&](Value* x) { return reshape_inferring(b, x, {rows, -1}); };
  return reshape(b,
                 dequantize_blocks(b, by_rows(b.constant(codes)), by_rows(constant(steps)),
                                   by_rows(constant(zero_points)), 1, size),
                 shape);
}

}  // namespace redpoll::mnn
