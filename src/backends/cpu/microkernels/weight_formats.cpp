// The table of weight formats, and how each is packed and read.
#include <utility>

#include "backends/cpu/microkernels/block_codes.hpp"
#include "backends/cpu/microkernels/stored_blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {
namespace {

// Panels as `pack` writes them.
struct Float32Weights {
  static int64_t column_bytes(const PanelLayout& /*layout*/, int64_t k) { return k * sizeof(float); }

  static void pack(const StoredColumns& stored, const PanelLayout& layout, std::byte* panel) {
    REDPOLL_TARGET::pack(
        {static_cast<const float*>(stored.codes), layout.k, stored.n, stored.k_stride, stored.n_stride},
        reinterpret_cast<float*>(panel));
  }

  static void expand(const std::byte* panel, const PanelLayout& /*layout*/, int64_t first, int64_t count, int64_t n,
                     float* rows) {
    const int64_t width = round_up(n, kLanes);
    std::copy_n(reinterpret_cast<const float*>(panel) + first * width, count * width, rows);
  }
};

// Panels of [K][NR] floats of 16 bits.
template <DType kType>
struct HalfWeights {
  static int64_t column_bytes(const PanelLayout& /*layout*/, int64_t k) { return k * sizeof(std::uint16_t); }

  static void pack(const StoredColumns& stored, const PanelLayout& layout, std::byte* panel) {
    auto* row = reinterpret_cast<std::uint16_t*>(panel);
    const auto* source = static_cast<const std::uint16_t*>(stored.codes);
    for (int64_t k = 0; k < layout.k; ++k, row += kNR, source += stored.k_stride) {
      if (stored.n == kNR && stored.n_stride == 1) {
        std::memcpy(row, source, kNR * sizeof *row);
        continue;
      }
      for (int64_t i = 0; i < stored.n; ++i) row[i] = source[i * stored.n_stride];
      std::fill(row + stored.n, row + kNR, 0);
    }
  }

  template <class Body>
  static HWY_INLINE void visit(const std::byte* panel, const PanelLayout& /*layout*/, int64_t first, int64_t last,
                               const Body& body) {
    const auto offer = [&](int64_t k, int turn) HWY_ATTR {
      PanelRow weights;
      REDPOLL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        const auto* halves = reinterpret_cast<const std::uint16_t*>(panel) + k * kNR + v * kLanes;
        weights[v] = kType == DType::kFloat16 ? load_float16(halves) : load_bfloat16(halves);
      }
      body(k, turn, weights);
    };
    int64_t k = first;
    for (; k + 2 <= last; k += 2) {
      prefetch_stream<4 * kNR>(panel + k * 2 * kNR);
      offer(k, 0);
      offer(k + 1, 1);
    }
    if (k < last) offer(k, 0);
  }
};

template <int kBits>
struct BlockWeights : BlockCodes<kBits> {
  // From eight codes in their own order to the first four in the low halves of the bytes, and the rest in the high
  // ones.
  static HWY_INLINE std::uint32_t arrange(std::uint32_t word) {
    if (kBits == 8) return word;
    std::uint32_t moved = (word ^ word >> 8) & 0x0000FF00;
    word ^= moved ^ moved << 8;
    moved = (word ^ word >> 4) & 0x00F000F0;
    return word ^ moved ^ moved << 4;
  }

  static std::byte* pack_parameters(const float* first, int64_t stride, int64_t n, int64_t bytes, std::byte* target) {
    std::array<float, kNR> row{};
    for (int64_t i = 0; i < n; ++i) row[i] = first[i * stride];
    if (bytes == 2) from_floats(DType::kFloat16, row.data(), target, kNR);
    if (bytes == 4) std::memcpy(target, row.data(), sizeof row);
    return target + bytes * kNR;
  }

  static void pack(const StoredColumns& stored, const PanelLayout& layout, std::byte* panel) {
    const int64_t blocks = div_up(layout.k, layout.block);
    const int64_t stored_bytes = div_up(layout.k * kBits, 8);
    const int64_t padded_bytes = round_up(layout.k, layout.group) * kBits / 8;
    const int64_t block_bytes = layout.block * kBits / 8;
    for (int64_t block = 0; block < blocks; ++block) {
      panel = pack_parameters(stored.scales + block, blocks, stored.n, layout.scale_bytes, panel);
      if (layout.zero_point_bytes > 0)
        panel = pack_parameters(stored.zero_points + block, blocks, stored.n, layout.zero_point_bytes, panel);
      for (int64_t at = block * block_bytes; at < std::min(padded_bytes, (block + 1) * block_bytes);
           at += sizeof(Word)) {
        std::array<std::uint32_t, kNR> row{};
        const int64_t bytes = std::min<int64_t>(stored_bytes - at, sizeof(Word));
        const auto source = [&](int64_t i) {
          return static_cast<const std::byte*>(stored.codes) + i * stored.n_stride + at;
        };
        for (int64_t i = 0; bytes == sizeof(Word) && i < stored.n; ++i) std::memcpy(&row[i], source(i), sizeof(Word));
        for (int64_t i = 0; bytes > 0 && bytes < 4 && i < stored.n; ++i) std::memcpy(&row[i], source(i), bytes);
        for (std::uint32_t& word : row) word = arrange(word);
        std::memcpy(std::exchange(panel, panel + sizeof row), row.data(), sizeof row);
      }
    }
  }
};

constexpr ByteDot kDot = std::min(ByteDot::kDot, kBestByteDot);

template <class Format>
constexpr WeightFormat packed(std::string_view name, DType code) {
  return {name, code, Format::column_bytes, Format::pack, expand_panel<Format>, gemv_panel<Format>};
}

template <int kBits>
constexpr WeightFormat packed_codes(std::string_view name, DType code) {
  WeightFormat format = packed<BlockWeights<kBits>>(name, code);
  format.gemm_s8 = {gemm_packed_groups<kBits, ByteDot::kNone>, gemm_packed_groups<kBits, kDot>,
                    gemm_packed_groups<kBits, kBestByteDot>};
  return format;
}

template <DType kType>
constexpr WeightFormat stored_floats(std::string_view name) {
  const auto column_bytes =
      kType == DType::kFloat32 ? Float32Weights::column_bytes : HalfWeights<DType::kFloat16>::column_bytes;
  return {name, std::nullopt, column_bytes, nullptr, expand_stored<kType>, gemv_stored<kType>};
}

template <class Type, class Reader = blocks::Stored<Type>>
constexpr WeightFormat stored(std::string_view name) {
  return {
      .name = name,
      .column_bytes = Reader::column_bytes,
      .gemm_s8 = {gemm_groups<Reader, ByteDot::kNone>, gemm_groups<Reader, kDot>, gemm_groups<Reader, kBestByteDot>}};
}

// Int8 with a scale for each channel is q8 with one block in a column.
constexpr std::array kWeightFormats{
    WeightFormat{"f32", DType::kFloat32, Float32Weights::column_bytes, Float32Weights::pack, Float32Weights::expand},
    packed<HalfWeights<DType::kFloat16>>("f16", DType::kFloat16),
    packed<HalfWeights<DType::kBFloat16>>("bf16", DType::kBFloat16),
    packed_codes<8>("q8", DType::kUInt8),
    packed_codes<4>("q4", DType::kUInt4),
    stored_floats<DType::kFloat32>("F32"),
    stored_floats<DType::kFloat16>("F16"),
    stored_floats<DType::kBFloat16>("BF16"),
    stored<blocks::Q8>("Q8_0"),
    stored<blocks::Small<4, false>>("Q4_0"),
    stored<blocks::Small<4, true>>("Q4_1"),
    stored<blocks::Small<5, false>>("Q5_0"),
    stored<blocks::Small<5, true>>("Q5_1"),
    stored<blocks::Q2K>("Q2_K"),
    stored<blocks::Q3K>("Q3_K"),
    stored<blocks::Medium<4>>("Q4_K"),
    stored<blocks::Medium<5>>("Q5_K"),
    stored<blocks::Q6K>("Q6_K"),
    stored<blocks::IQ4NL>("IQ4_NL"),
    stored<blocks::IQ4XS>("IQ4_XS"),
};

}  // namespace

std::span<const WeightFormat> weight_formats() { return kWeightFormats; }

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
