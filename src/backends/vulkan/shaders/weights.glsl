// The compressed forms of a product's right operand. src/ops/core/block_types.cpp is the plain account of each.

layout(constant_id = kFirstOwnId) const int kFormat = kReals;
layout(constant_id = kFirstOwnId + 1) const int kBlockSize = 1;  // Bytes of a block, or how many kCodes share a scale.
layout(constant_id = kFirstOwnId + 2) const int kCodeBits = 4;
layout(constant_id = kFirstOwnId + 3) const bool kHasZeroPoints = false;

ARRAY(kFirstOwnBinding + 1, readonly, uint, words);
ARRAY(kFirstOwnBinding + 2, readonly, float, scales);
ARRAY(kFirstOwnBinding + 3, readonly, float, zero_points);

// These take offsets in bytes. Every buffer has some to spare, so the word after its last may be read.
int word_at(int at) {
  const int shift = (at & 3) * 8;
  return int(words[at >> 2] >> shift | words[(at >> 2) + 1] << 1 << 31 - shift);
}
int byte_at(int at) { return int(words[at >> 2] >> (at & 3) * 8 & 0xFFu); }
uint short_at(int at) { return words[at >> 2] >> (at & 2) * 8; }
float half_at(int at) { return unpackHalf2x16(short_at(at)).x; }

// A field of each of four neighbouring bytes.
ivec4 fields(int at, int shift, int bits) { return ivec4(word_at(at)) >> ivec4(0, 8, 16, 24) + shift & (1 << bits) - 1; }
ivec4 nibbles(int at, int i) { return fields(at + i % 16, i / 16 * 4, 4); }
ivec4 five_bits(int at, int i) { return (ivec4(word_at(at)) >> ivec4(0, 1, 2, 3) + i & 1) << 4 | nibbles(at + 4, i); }
ivec4 signed_bytes(ivec4 bytes) { return bytes << 24 >> 24; }

// The numbers that IQ4's codes stand for, a byte each.
vec4 levels(ivec4 codes) {
  const ivec4 low = mix(ivec4(0xBFAD9881), ivec4(0xF6EADDCF), notEqual(codes & 4, ivec4(0)));
  const ivec4 high = mix(ivec4(0x26190D01), ivec4(0x71594535), notEqual(codes & 4, ivec4(0)));
  return vec4(signed_bytes(mix(low, high, notEqual(codes & 8, ivec4(0))) >> (codes & 3) * 8));
}

int six_bits(int at, int group, int which) {
  const int first = byte_at(at + 4 + 4 * which + (group & 3));
  return group < 4 ? first & 63 : first >> 6 << 4 | byte_at(at + 12 + (group & 3)) >> 4 * which & 15;
}

vec4 with_six_bit_scales(int at, int group, ivec4 codes) {
  return half_at(at) * six_bits(at, group, 0) * vec4(codes) - half_at(at + 2) * six_bits(at, group, 1);
}

// Weights i to i + 3 of a block of 32.
vec4 decode_block(int at, int i) {
  const float scale = half_at(at);
  switch (kFormat) {
    case kQ8_0: return scale * vec4(signed_bytes(fields(at + 2 + i, 0, 8)));
    case kQ4_0: return scale * vec4(nibbles(at + 2, i) - 8);
    case kQ4_1: return scale * vec4(nibbles(at + 4, i)) + half_at(at + 2);
    case kQ5_0: return scale * vec4(five_bits(at + 2, i) - 16);
    case kQ5_1: return scale * vec4(five_bits(at + 4, i)) + half_at(at + 2);
  }
  return scale * levels(nibbles(at + 2, i));
}

// The same of one of the eight groups of 32 in a block of 256.
vec4 decode_group(int at, int group, int i) {
  const int sixteenth = 2 * group + i / 16;
  const int two_bit_byte = (group >> 2) * 32 + i, two_bit_shift = (group & 3) * 2;
  const int four_bit_byte = (group >> 1) * 32 + i, four_bit_shift = (group & 1) * 4;
  switch (kFormat) {
    case kQ2K: {
      const int pair = byte_at(at + sixteenth);
      return half_at(at + 80) * (pair & 15) * vec4(fields(at + 16 + two_bit_byte, two_bit_shift, 2)) -
             half_at(at + 82) * (pair >> 4);
    }
    case kQ3K: {
      const int scale = (byte_at(at + 104 + (sixteenth & 3)) >> (sixteenth >> 2) * 2 & 3) << 4 |
                        byte_at(at + 96 + (sixteenth & 7)) >> (sixteenth >> 3) * 4 & 15;
      const ivec4 codes = fields(at + i, group, 1) << 2 | fields(at + 32 + two_bit_byte, two_bit_shift, 2);
      return half_at(at + 108) * (scale - 32) * vec4(codes - 4);
    }
    case kQ4K:
      return with_six_bit_scales(at, group, fields(at + 16 + four_bit_byte, four_bit_shift, 4));
    case kQ5K:
      return with_six_bit_scales(
          at, group, fields(at + 16 + i, group, 1) << 4 | fields(at + 48 + four_bit_byte, four_bit_shift, 4));
    case kQ6K: {
      const ivec4 codes = fields(at + 128 + two_bit_byte, two_bit_shift, 2) << 4 |
                          fields(at + (group >> 2) * 64 + (group & 1) * 32 + i, (group & 2) * 2, 4);
      return half_at(at + 208) * (byte_at(at + 192 + sixteenth) << 24 >> 24) * vec4(codes - 32);
    }
  }
  const int scale = (byte_at(at + 2 + (group >> 2)) >> two_bit_shift & 3) << 4 |
                    byte_at(at + 4 + (group >> 1)) >> four_bit_shift & 15;
  return half_at(at) * (scale - 32) * levels(nibbles(at + 8 + 16 * group, i));
}

// Weights i to i + 3 of a group of 32 in a row. What a group's calls have in common does not depend on i, so an unrolled
// loop reads it once.
vec4 decode(int row, int group, int i) {
  const int start = row * p.right_column_stride;
  if (kFormat >= kQ2K) return decode_group(start + (group >> 3) * kBlockSize, group & 7, i);
  if (kFormat != kCodes) return decode_block(start + group * kBlockSize, i);
  const int parameter = row * p.scales_per_row + quotient(32 * group + (kBlockSize % 32 == 0 ? 0 : i), kBlockSize);
  const int bit = i * kCodeBits;
  const int word = word_at(start + 4 * kCodeBits * group + bit / 32 * 4);
  const ivec4 codes = ivec4(word) >> ivec4(0, 1, 2, 3) * kCodeBits + bit % 32 & (1 << kCodeBits) - 1;
  return (vec4(codes) - (kHasZeroPoints ? zero_points[parameter] : 1 << kCodeBits - 1)) * scales[parameter];
}
