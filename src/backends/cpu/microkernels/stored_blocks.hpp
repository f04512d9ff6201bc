// GGUF's quantized blocks, decoded for kLanes columns at once. ops/core/block_types.cpp says what their bytes mean.
//
// Each type has `decode(block, body)`, which calls `body` with each Group of one block in turn.
#pragma once

#include "backends/cpu/microkernels/groups.hpp"
#include "backends/cpu/microkernels/stored_columns.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET::blocks {

/// `bits` bits of each byte from bit `from` on, moved to bit `to`.
HWY_INLINE IntVec byte_fields(IntVec bytes, int from, int bits, int to = 0) {
  const auto moved = hn::BitCast(Narrow<std::uint32_t>(), bytes);
  return hn::And(
      hn::BitCast(kInts, from >= to ? hn::ShiftRightSame(moved, from - to) : hn::ShiftLeftSame(moved, to - from)),
      hn::Set(kInts, static_cast<std::int32_t>(((1U << bits) - 1) * 0x01010101U << to)));
}

/// `bits` bits of each word, from bit `from` on.
HWY_INLINE IntVec word_field(IntVec words, int from, int bits) {
  return hn::And(hn::ShiftRightSame(words, from), hn::Set(kInts, (1 << bits) - 1));
}

/// Each bit of `mask` changes places with the one `distance` above it.
HWY_INLINE IntVec exchange_bits(IntVec words, std::int32_t mask, int distance) {
  const IntVec differences = hn::And(hn::Xor(words, hn::ShiftRightSame(words, distance)), hn::Set(kInts, mask));
  return hn::Xor(words, hn::Xor(differences, hn::ShiftLeftSame(differences, distance)));
}

HWY_INLINE Vec real(IntVec whole) { return hn::ConvertTo(kFloats, whole); }

/// The 32 codes that sixteen bytes hold: the low halves first.
HWY_INLINE void read_nibbles(const ColumnsAt& block, int offset, IntVec* codes) {
  FourWords words;
  block.read(offset, words);
  REDPOLL_UNROLL
  for (int i = 0; i < 8; ++i) codes[i] = byte_fields(words[i % 4], i / 4 * 4, 4);
}

HWY_INLINE IntVec non_linear(IntVec nibbles) {
#if HWY_TARGET == HWY_SCALAR
  auto bytes = std::bit_cast<std::array<signed char, 4>>(hn::GetLane(nibbles));
  for (signed char& byte : bytes) byte = kNonLinearLevels[static_cast<unsigned char>(byte)];
  return codes_of_signed(hn::Set(kInts, std::bit_cast<std::int32_t>(bytes)));
#else
  const IntVec levels = hn::BitCast(kInts, hn::LoadDup128(hn::ScalableTag<std::int8_t>(), kNonLinearLevels));
  return hn::TableLookupBytes(codes_of_signed(levels), nibbles);
#endif
}

/// The Reader of groups.hpp for one Type.
template <class Type>
struct Stored : Type {
  static constexpr int kVectors = 1;
  static constexpr int64_t kGroupBytes = div_up(Type::kBytes * Type::Group::kSize, Type::kWeights);

  static int64_t column_bytes(const PanelLayout& /*layout*/, int64_t k) { return k / Type::kWeights * Type::kBytes; }

  template <class Body>
  static HWY_INLINE void visit(const std::byte* panel, const PanelLayout& layout, int vector, int64_t first,
                               int64_t last, const Body& body) {
    const int64_t stride = column_bytes(layout, layout.k);
    ColumnsAt block(panel + vector * kLanes * stride + column_bytes(layout, first), stride);
    for (int64_t count = (last - first) / Type::kWeights; count > 0; --count, block.advance(Type::kBytes))
      Type::decode(block, [&](const typename Type::Group& group) HWY_ATTR { body(0, group); });
  }
};

template <int kBlockWeights, int kBlockBytes, int kCodeBits, int kCodeZero, class G>
struct Traits {
  using Group = G;
  static constexpr int kWeights = kBlockWeights;
  static constexpr int kBytes = kBlockBytes;
  static constexpr int kBits = kCodeBits;
  static constexpr int kZero = kCodeZero;
};

struct Q8 : Traits<32, 34, 8, kByteZero, Group<32, false>> {
  template <class Body>
  static HWY_INLINE void decode(const ColumnsAt& block, const Body& body) {
    Group group;
    group.scale = block.float16(0);
    block.read(2, group.codes);
    block.read(18, group.codes + 4);
    REDPOLL_UNROLL
    for (IntVec& word : group.codes) word = codes_of_signed(word);
    body(group);
  }
};

/// Q4_0, Q4_1, Q5_0 and Q5_1.
template <int kCodeBits, bool kHasMinimum, int kHeader = kHasMinimum ? 4 : 2>
struct Small
    : Traits<32, kHeader + 4 * kCodeBits, kCodeBits, kHasMinimum ? 0 : 1 << (kCodeBits - 1), Group<32, kHasMinimum>> {
  template <class Body>
  static HWY_INLINE void decode(const ColumnsAt& block, const Body& body) {
    typename Small::Group group;
    group.scale = block.float16(0);
    if (kHasMinimum) group.minimum = hn::Neg(block.float16(2));
    read_nibbles(block, Small::kBytes - 16, group.codes);
    if (kCodeBits == 5) {
      FourWords fifth_bits;
      block.read(kHeader, fifth_bits);
      // Bit 4 * i + j belongs to byte j of word i. Two exchanges bring it into byte j, at bit i / 2 + i % 2 * 4.
      const IntVec bits = exchange_bits(exchange_bits(fifth_bits[0], 0x00AA00AA, 7), 0x0000CCCC, 14);
      REDPOLL_UNROLL
      for (int i = 0; i < 8; ++i) group.codes[i] = hn::Or(group.codes[i], byte_fields(bits, i / 2 + i % 2 * 4, 1, 4));
    }
    body(group);
  }
};

struct IQ4NL : Traits<32, 18, 8, kByteZero, Group<32, false>> {
  template <class Body>
  static HWY_INLINE void decode(const ColumnsAt& block, const Body& body) {
    offer(block, 2, block.float16(0), body);
  }

  template <class Body>
  static HWY_INLINE void offer(const ColumnsAt& block, int offset, Vec scale, const Body& body) {
    Group group;
    group.scale = scale;
    read_nibbles(block, offset, group.codes);
    REDPOLL_UNROLL
    for (IntVec& word : group.codes) word = non_linear(word);
    body(group);
  }
};

struct IQ4XS : Traits<256, 136, 8, kByteZero, Group<32, false>> {
  template <class Body>
  static HWY_INLINE void decode(const ColumnsAt& block, const Body& body) {
    constexpr int kCodes = 8;
    const Vec scale = block.float16(0);
    FourWords header;
    block.read(0, header);
    for (int i = 0; i < 8; ++i) {
      const IntVec own =
          hn::Or(hn::ShiftLeft<4>(word_field(header[0], 16 + 2 * i, 2)), word_field(header[1], 4 * i, 4));
      IQ4NL::offer(block, kCodes + 16 * i, scale * real(own - hn::Set(kInts, 32)), body);
    }
  }
};

/// One of a block's small integers, of which these words have a byte for each group.
HWY_INLINE IntVec group_byte(const IntVec* words, int group) { return word_field(words[group / 4], group % 4 * 8, 8); }

struct Q2K : Traits<256, 84, 2, 0, Group<16, true>> {
  template <class Body>
  static HWY_INLINE void decode(const ColumnsAt& block, const Body& body) {
    constexpr int kCodes = 16, kScale = 80, kMinimum = 82;
    const Vec scale = block.float16(kScale);
    const Vec minimum = block.float16(kMinimum);
    FourWords pairs;
    block.read(0, pairs);
    FourWords runs[4];
    for (int i = 0; i < 4; ++i) block.read(kCodes + 16 * i, runs[i]);
    for (int i = 0; i < 16; ++i) {
      Group group;
      group.scale = scale * real(word_field(group_byte(pairs, i), 0, 4));
      group.minimum = minimum * real(hn::ShiftRight<4>(group_byte(pairs, i)));
      REDPOLL_UNROLL
      for (int j = 0; j < 4; ++j) group.codes[j] = byte_fields(runs[i / 8 * 2 + i % 2][j], i % 8 / 2 * 2, 2);
      body(group);
    }
  }
};

struct Q3K : Traits<256, 110, 3, 4, Group<16, false>> {
  template <class Body>
  static HWY_INLINE void decode(const ColumnsAt& block, const Body& body) {
    constexpr int kCodes = 32, kScales = 96, kScale = 108;
    const Vec scale = block.float16(kScale);
    FourWords packed;
    block.read(kScales - 4, packed);  // The scales take twelve bytes, and the block ends soon after them.
    FourWords scales;
    REDPOLL_UNROLL
    for (int i = 0; i < 4; ++i)
      scales[i] = hn::Or(byte_fields(packed[1 + i % 2], i / 2 * 4, 4), byte_fields(packed[3], 2 * i, 2, 4));
    FourWords runs[6];
    for (int i = 0; i < 6; ++i) block.read(16 * i, runs[i]);
    for (int i = 0; i < 16; ++i) {
      Group group;
      group.scale = scale * real(group_byte(scales, i) - hn::Set(kInts, 32));
      const FourWords& low = runs[kCodes / 16 + i / 8 * 2 + i % 2];
      REDPOLL_UNROLL
      for (int j = 0; j < 4; ++j) {
        group.codes[j] =
            hn::Or(byte_fields(low[j], i % 8 / 2 * 2, 2), hn::ShiftLeft<2>(byte_fields(runs[i % 2][j], i / 2, 1)));
      }
      body(group);
    }
  }
};

/// Q4_K and Q5_K.
template <int kCodeBits>
struct Medium : Traits<256, 16 + 32 * kCodeBits, kCodeBits, 0, Group<32, true>> {
  template <class Body>
  static HWY_INLINE void decode(const ColumnsAt& block, const Body& body) {
    constexpr int kFifthBits = 16, kCodes = Medium::kBytes - 128;
    const Vec scale = block.float16(0);
    const Vec minimum = block.float16(2);
    FourWords header;
    block.read(0, header);
    const auto last_four = [&](int which) HWY_ATTR {
      return hn::Or(byte_fields(header[3], 4 * which, 4), byte_fields(header[1 + which], 6, 2, 4));
    };
    const IntVec scales[] = {byte_fields(header[1], 0, 6), last_four(0)};
    const IntVec minimums[] = {byte_fields(header[2], 0, 6), last_four(1)};
    IntVec fifth_bits[8];
    if (kCodeBits == 5) {
      block.read(kFifthBits, fifth_bits);
      block.read(kFifthBits + 16, fifth_bits + 4);
    }
    for (int pair = 0; pair < 4; ++pair) {
      IntVec bytes[8];
      block.read(kCodes + 32 * pair, bytes);
      block.read(kCodes + 32 * pair + 16, bytes + 4);
      REDPOLL_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int i = 2 * pair + half;
        typename Medium::Group group;
        group.scale = scale * real(group_byte(scales, i));
        group.minimum = minimum * real(group_byte(minimums, i));
        REDPOLL_UNROLL
        for (int j = 0; j < 8; ++j) {
          group.codes[j] = byte_fields(bytes[j], 4 * half, 4);
          if (kCodeBits == 5)
            group.codes[j] = hn::Or(group.codes[j], hn::ShiftLeft<4>(byte_fields(fifth_bits[j], i, 1)));
        }
        body(group);
      }
    }
  }
};

struct Q6K : Traits<256, 210, 6, 32, Group<16, false>> {
  template <class Body>
  static HWY_INLINE void decode(const ColumnsAt& block, const Body& body) {
    constexpr int kHighBits = 128, kScales = 192, kScale = 208;
    const Vec scale = block.float16(kScale);
    FourWords scales;
    block.read(kScales, scales);
    for (int half = 0; half < 2; ++half) {
      FourWords low[4];
      FourWords high[2];
      REDPOLL_UNROLL
      for (int i = 0; i < 8; ++i) {
        if (i < 4) block.read(64 * half + 16 * i, low[i]);
        if (i < 2) block.read(kHighBits + 32 * half + 16 * i, high[i]);
        Group group;
        group.scale = scale * real(hn::ShiftRight<24>(hn::ShiftLeftSame(scales[2 * half + i / 4], 24 - i % 4 * 8)));
        REDPOLL_UNROLL
        for (int j = 0; j < 4; ++j)
          group.codes[j] =
              hn::Or(byte_fields(low[i % 4][j], i / 4 * 4, 4), byte_fields(high[i % 2][j], i / 2 * 2, 2, 4));
        body(group);
      }
    }
  }
};

}  // namespace redpoll::cpu::REDPOLL_TARGET::blocks
HWY_AFTER_NAMESPACE();
