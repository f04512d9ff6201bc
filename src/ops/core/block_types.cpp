// Each decoder gives a weight by its number within the block. A field's offset in bytes is named where it is read.
#include "ops/core/block_types.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/small_float.hpp"
#include "ops/core/functions.hpp"

namespace redpoll {
namespace {
namespace block_layouts {

using Block = const std::uint8_t*;

template <class T>
T read(Block at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

float half(Block at) { return decode_float16(read<std::uint16_t>(at)); }

// Field i of `bits` each. A run of `width` bytes holds its first `width` fields in the lowest bits, the next `width`
// above those, and so on. Then the next run follows.
int field(Block bytes, int i, int bits, int width) {
  const int per_run = width * 8 / bits;
  return bytes[i / per_run * width + i % width] >> (i % per_run / width * bits) & ((1 << bits) - 1);
}

float scaled(float scale, int code) { return scale * static_cast<float>(code); }

float f32(Block block, int /*i*/) { return read<float>(block); }
float f16(Block block, int /*i*/) { return half(block); }
float bf16(Block block, int /*i*/) { return decode_bfloat16(read<std::uint16_t>(block)); }

// These have a float16 scale, perhaps a float16 minimum, perhaps a word of fifth bits, and then the codes.
int five_bits(Block bits, int i) { return field(bits, i, 1, 1) << 4 | field(bits + 4, i, 4, 16); }

float q8_0(Block block, int i) { return scaled(half(block), read<std::int8_t>(block + 2 + i)); }
float q4_0(Block block, int i) { return scaled(half(block), field(block + 2, i, 4, 16) - 8); }
float q4_1(Block block, int i) { return scaled(half(block), field(block + 4, i, 4, 16)) + half(block + 2); }
float q5_0(Block block, int i) { return scaled(half(block), five_bits(block + 2, i) - 16); }
float q5_1(Block block, int i) { return scaled(half(block), five_bits(block + 4, i)) + half(block + 2); }
float iq4_nl(Block block, int i) { return scaled(half(block), kNonLinearLevels[field(block + 2, i, 4, 16)]); }

// In the others, each group's scale is a small integer times a float16 of the whole block.
float q2_k(Block block, int i) {
  constexpr int kCodes = 16, kScale = 80, kMinimum = 82;
  const int pair = block[i / 16];
  return scaled(scaled(half(block + kScale), pair & 15), field(block + kCodes, i, 2, 32)) -
         scaled(half(block + kMinimum), pair >> 4);
}

float q3_k(Block block, int i) {
  constexpr int kCodes = 32, kLowScales = 96, kHighScales = 104, kScale = 108;
  const int scale = field(block + kHighScales, i / 16, 2, 4) << 4 | field(block + kLowScales, i / 16, 4, 8);
  const int code = field(block, i, 1, 32) << 2 | field(block + kCodes, i, 2, 32);
  return scaled(scaled(half(block + kScale), scale - 32), code - 4);
}

// Twelve bytes hold eight scales and eight minimums of six bits.
float with_six_bit_scales(Block block, int i, int code) {
  constexpr int kMinimum = 2, kScales = 4;
  const int group = i / 32;
  const auto six_bits = [&](int which) {
    const int first = block[kScales + 4 * which + group % 4];
    return group < 4 ? first & 63 : first >> 6 << 4 | field(block + kScales + 8, 4 * which + group % 4, 4, 4);
  };
  return scaled(scaled(half(block), six_bits(0)), code) - scaled(half(block + kMinimum), six_bits(1));
}

float q4_k(Block block, int i) {
  constexpr int kCodes = 16;
  return with_six_bit_scales(block, i, field(block + kCodes, i, 4, 32));
}

float q5_k(Block block, int i) {
  constexpr int kHighBits = 16, kCodes = 48;
  return with_six_bit_scales(block, i, field(block + kHighBits, i, 1, 32) << 4 | field(block + kCodes, i, 4, 32));
}

float q6_k(Block block, int i) {
  constexpr int kHighBits = 128, kScales = 192, kScale = 208;
  const int code = field(block + kHighBits, i, 2, 32) << 4 | field(block, i, 4, 64);
  return scaled(scaled(half(block + kScale), read<std::int8_t>(block + kScales + i / 16)), code - 32);
}

float iq4_xs(Block block, int i) {
  constexpr int kHighScales = 2, kLowScales = 4, kCodes = 8;
  const int scale = field(block + kHighScales, i / 32, 2, 1) << 4 | field(block + kLowScales, i / 32, 4, 1);
  return scaled(scaled(half(block), scale - 32), kNonLinearLevels[field(block + kCodes, i, 4, 16)]);
}

float q8_1(Block block, int i) { return scaled(half(block), read<std::int8_t>(block + 4 + i)); }
float q8_k(Block block, int i) { return scaled(read<float>(block), read<std::int8_t>(block + 4 + i)); }
float q1_0(Block block, int i) { return scaled(half(block), 2 * field(block + 2, i, 1, 1) - 1); }
float q2_0(Block block, int i) { return scaled(half(block), field(block + 2, i, 2, 1) - 1); }
float tq2_0(Block block, int i) { return scaled(half(block + 64), field(block, i, 2, 32) - 1); }

// A byte is a fraction of 256, whose first digits in base three are the codes. The runs have 32, 16 and 4 bytes.
float tq1_0(Block block, int i) {
  constexpr int kDigits = 5, kScale = 52;
  const auto [first, width] =
      i < 32 * kDigits ? std::pair(0, 32) : (i < 48 * kDigits ? std::pair(32, 16) : std::pair(48, 4));
  i -= first * kDigits;
  int fraction = block[first + i % width];
  for (int digit = 0; digit < i / width; ++digit) fraction = fraction * 3 % 256;
  return scaled(half(block + kScale), fraction * 3 / 256 - 1);
}

// These have floats of four bits. Doubled, those are whole numbers, and the scale is halved to match.
int doubled(int code) { return static_cast<int>(2 * decode_small_float(DType::kFloat4E2M1, code)); }

float mxfp4(Block block, int i) {
  return scaled(std::ldexp(1.0F, block[0] - 128), doubled(field(block + 1, i, 4, 16)));
}

float nvfp4(Block block, int i) {
  constexpr int kCodes = 4, kNotANumber = 0x7F;
  const int bits = block[i / 16];
  // The scale has no sign. The pattern of NaN counts as zero, or with the top bit set as the number that it spells.
  const double scale =
      bits % 128 == kNotANumber ? (bits < 128 ? 0 : 480) : decode_small_float(DType::kFloat8E4M3FN, bits % 128);
  return scaled(static_cast<float>(scale / 2), doubled(field(block + kCodes, i, 4, 8)));
}

template <float (*kWeight)(Block, int), int kWeights>
constexpr BlockType type(std::string_view name, int bytes, int group) {
  const auto decode = [](Block block, float* weights) {
    for (int i = 0; i < kWeights; ++i) weights[i] = kWeight(block, i);
  };
  return {name, kWeights, bytes, group, decode};
}

constexpr std::array kTypes{
    type<f32, 1>("F32", 4, 0),        type<f16, 1>("F16", 2, 0),          type<bf16, 1>("BF16", 2, 0),
    type<q8_0, 32>("Q8_0", 34, 32),   type<q4_0, 32>("Q4_0", 18, 32),     type<q4_1, 32>("Q4_1", 20, 32),
    type<q5_0, 32>("Q5_0", 22, 32),   type<q5_1, 32>("Q5_1", 24, 32),     type<q2_k, 256>("Q2_K", 84, 16),
    type<q3_k, 256>("Q3_K", 110, 16), type<q4_k, 256>("Q4_K", 144, 32),   type<q5_k, 256>("Q5_K", 176, 32),
    type<q6_k, 256>("Q6_K", 210, 16), type<iq4_nl, 32>("IQ4_NL", 18, 32), type<iq4_xs, 256>("IQ4_XS", 136, 32),
};

constexpr std::array kRareTypes{
    type<q8_1, 32>("Q8_1", 36, 32),   type<q8_k, 256>("Q8_K", 292, 256),  type<q1_0, 128>("Q1_0", 18, 128),
    type<q2_0, 64>("Q2_0", 18, 64),   type<tq1_0, 256>("TQ1_0", 54, 256), type<tq2_0, 256>("TQ2_0", 66, 256),
    type<mxfp4, 32>("MXFP4", 17, 32), type<nvfp4, 64>("NVFP4", 36, 16),
};

}  // namespace block_layouts
}  // namespace

std::span<const BlockType> block_types() { return block_layouts::kTypes; }

std::span<const BlockType> rare_block_types() { return block_layouts::kRareTypes; }

const BlockType* find_block_type(std::string_view name) {
  const auto found = std::ranges::find(block_types(), name, &BlockType::name);
  return found != block_types().end() ? &*found : nullptr;
}

}  // namespace redpoll
