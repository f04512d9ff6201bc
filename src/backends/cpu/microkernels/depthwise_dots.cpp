// Depthwise convolution by dot products of bytes. Four rows of the image are first interleaved, so that a word holds
// one channel of a column of the window. A window of 3 by 3 then takes three instructions for a vector of results.
#include "backends/cpu/microkernels/dots.hpp"
#include "backends/cpu/microkernels/rounding.hpp"

#if REDPOLL_HAS_DOTS && HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

using std::uint8_t;

constexpr int64_t kVectorBytes = kLanes * kWordBytes;

// A row of the image, or one vector of its border that serves all along.
struct Line {
  const uint8_t* at(int64_t i) const { return bytes + (i & mask); }

  const uint8_t* bytes;
  int64_t mask;
};

HWY_INLINE void interleave(const std::array<Line, 4> lines, int64_t count, uint8_t flip, uint8_t* words) {
  if (count < kVectorBytes) {
    for (int64_t i = 0; i < 4 * count; ++i) words[i] = *lines[i % 4].at(i / 4) ^ flip;
    return;
  }
  for (int64_t next = 0; next < count; next += kVectorBytes) {
    const int64_t i = std::min(next, count - kVectorBytes);
    const auto part = [&](int line)
                          HWY_ATTR { return hn::Xor(hn::LoadU(kOctets, lines[line].at(i)), hn::Set(kOctets, flip)); };
    hn::StoreInterleaved4(part(0), part(1), part(2), part(3), kOctets, words + 4 * i);
  }
}

HWY_INLINE void fill_words(Word* words, int64_t count, Vec filler) {
  for_each_vector(count, [&](int64_t i, auto n) HWY_ATTR { store(filler, reinterpret_cast<float*>(words + i), n); });
}

// Channels [first, first + count) of all the pixels. Two pixels at a time share the loads of their weights.
template <int kVectors>
HWY_NOINLINE void multiply_channels(const WindowRow row, const DotWindow window, int64_t first, int64_t count,
                                    const Requantization& to) {
  const int64_t channels = row.channels * kWordBytes;
  const int64_t pixels = row.last - row.first;
  const int64_t line = window.columns(row, pixels) * channels;
  const int64_t weight_step = round_up(channels, kLanes);
  const int64_t tap_step = row.dilation * channels;
  const int64_t pixel_step = row.stride * channels;
  const ByteWriter write(to.bounds, to.zero);
  IntVec bias[kVectors];
  Vec multiplier[kVectors];
  REDPOLL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    bias[v] = hn::LoadU(kInts, to.bias + first + v * kLanes);
    multiplier[v] = load(to.multiplier + first + v * kLanes);
  }
  uint8_t* const c = static_cast<uint8_t*>(to.c) + row.first * channels + first;
  for (int64_t x = 0; x < pixels; x += 2) {
    const int64_t apart = x + 1 < pixels ? 1 : 0;
    IntVec sums[2][kVectors];
    REDPOLL_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[0][v] = sums[1][v] = bias[v];
    const Word* weights = window.weights + first;
    const Word* start = window.buffer + x * pixel_step + first;
    for (int64_t rows = 0; rows < window.rows; rows += 4, start += line) {
      const Word* left = start;
      const Word* right = start + apart * pixel_step;
      for (int64_t tap = 0; tap < row.taps; ++tap, left += tap_step, right += tap_step, weights += weight_step) {
        REDPOLL_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const IntVec weight = load_words(weights + v * kLanes, kLanes);
          sums[0][v] = dot_bytes(sums[0][v], load_words(left + v * kLanes, kLanes), weight);
          sums[1][v] = dot_bytes(sums[1][v], load_words(right + v * kLanes, kLanes), weight);
        }
      }
    }
    REDPOLL_UNROLL
    for (int i = 0; i < 2; ++i) {
      Vec scaled[kVectors];
      REDPOLL_UNROLL
      for (int v = 0; v < kVectors; ++v) scaled[v] = hn::ConvertTo(kFloats, sums[i][v]) * multiplier[v];
      write(scaled, c + (x + i * apart) * channels, count);
    }
  }
}

}  // namespace

void depthwise_u8s8(const WindowRow& row, const DotWindow& window, const Requantization& requantization) {
  const int64_t channels = row.channels * kWordBytes;
  const int64_t columns = window.columns(row, row.last - row.first);
  const int64_t start = row.first * row.stride - row.pad;
  const int64_t before = std::clamp<int64_t>(-start, 0, columns);
  const int64_t inside = std::clamp<int64_t>(row.width - start - before, 0, columns - before);
  std::array<uint8_t, kVectorBytes> border;
  hn::StoreU(hn::Set(kOctets, window.zero), kOctets, border.data());
  const Vec filler = hn::BitCast(kFloats, hn::Set(kOctets, window.zero ^ window.flip));
  Word* words = window.buffer;
  for (int64_t top = 0; top < window.rows; top += 4, words += columns * channels) {
    std::array<Line, 4> lines;
    for (int64_t i = 0, y = top - window.first_row; i < 4; ++i, ++y) {
      lines[i] = {border.data(), 0};
      if (y >= 0 && y < row.rows && inside > 0)
        lines[i] = {reinterpret_cast<const uint8_t*>(row.input + y * row.row_step + (start + before) * row.channels),
                    -1};
    }
    fill_words(words, before * channels, filler);
    interleave(lines, inside * channels, window.flip, reinterpret_cast<uint8_t*>(words + before * channels));
    fill_words(words + (before + inside) * channels, (columns - before - inside) * channels, filler);
  }
  int64_t first = 0;
  for (; first + 4 * kLanes <= channels; first += 4 * kLanes)
    multiply_channels<4>(row, window, first, 4 * kLanes, requantization);
  for (; first + kLanes < channels; first += 2 * kLanes)
    multiply_channels<2>(row, window, first, std::min(2 * kLanes, channels - first), requantization);
  if (first < channels) multiply_channels<1>(row, window, first, channels - first, requantization);
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
#endif
