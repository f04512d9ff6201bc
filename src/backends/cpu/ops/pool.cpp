#include "ops/core/pool.hpp"

#include "backends/cpu/conv/bands.hpp"
#include "backends/cpu/creators.hpp"

namespace redpoll::cpu {
namespace {

// A run of pixels with the same number of taps at a time.
void average(const Microkernels& ukernels, const Sliding& sliding, const Sliding::Piece& piece, bool counts_padding) {
  const auto taps = [&](const Sliding::Axis& axis, int64_t position) {
    return axis.taps_within(position, counts_padding ? -axis.pad : 0, axis.input + (counts_padding ? axis.pad_end : 0))
        .second;
  };
  const WindowRow& row = piece.row;
  const int64_t rows =
      counts_padding ? taps(sliding.depth(), piece.z) * taps(sliding.vertical(), piece.y) : row.planes * row.rows;
  const auto is_inside = [&](int64_t x) {
    return x * row.stride >= row.pad && x * row.stride - row.pad + (row.taps - 1) * row.dilation < row.width;
  };
  if (is_inside(row.first) && is_inside(row.last - 1))
    return ukernels.pool(row, ReduceKind::kSum, static_cast<float>(rows * row.taps));
  for (WindowRow run = row; run.first < row.last; run.first = run.last) {
    const int64_t columns = taps(sliding.horizontal(), run.first);
    for (run.last = run.first + 1; run.last < row.last; ++run.last) {
      if (columns != (is_inside(run.last) ? row.taps : taps(sliding.horizontal(), run.last))) break;
    }
    ukernels.pool(run, ReduceKind::kSum, static_cast<float>(rows * columns));
  }
}

void pool_piece(const Pool& op, const Microkernels& ukernels, const Sliding& sliding, const Sliding::Piece& piece) {
  if (op.kind == PoolKind::kMean || op.kind == PoolKind::kMeanWithPadding)
    return average(ukernels, sliding, piece, op.kind == PoolKind::kMeanWithPadding);
  ukernels.pool(piece.row, op.kind == PoolKind::kMax ? ReduceKind::kMax : ReduceKind::kSum, 1);
}

// For each channel of each window, the first pixel of its image that holds the maximum. The search ends at a NaN.
void find_maxima(const Sliding& sliding, const Sliding::Piece& piece, const TensorRef& images, int64_t* results) {
  const WindowRow& row = piece.row;
  const int64_t channels = row.channels;
  const int64_t pixels = images.shape.product(1, images.rank() - 1);
  const int64_t corner = pixels > 0 ? (row.input - images.as<float>()) / channels % pixels : 0;
  const int64_t plane_pixels = row.plane_step / channels;
  const int64_t row_pixels = row.row_step / channels;
  WorkBatch work;
  for (int64_t x = row.first; x < row.last; ++x) {
    const auto [first_tap, taps] = sliding.horizontal().taps_within(x, 0, row.width);
    const int64_t left = x * row.stride - row.pad + first_tap * row.dilation;
    for (int64_t c = 0; c < channels; ++c) {
      const bool is_empty = row.planes * row.rows * taps == 0;
      work.count(4 * row.planes * row.rows * taps);
      float highest = is_empty ? 0 : row.input[left * channels + c];
      int64_t best = left;
      for (int64_t z = 0; z < row.planes; ++z) {
        for (int64_t y = 0; y < row.rows; ++y) {
          for (int64_t tap = 0, at = z * plane_pixels + y * row_pixels + left; tap < taps; ++tap, at += row.dilation) {
            const float value = row.input[at * channels + c];
            best += (at - best) * static_cast<int64_t>(value > highest);
            highest = std::isnan(value) ? value : std::max(highest, value);
          }
        }
      }
      results[x * channels + c] = is_empty ? -1 : (corner + best < pixels ? corner + best : best % pixels);
    }
  }
}

Task prepare_pool(const Pool& op, const Context& context, const Call& call) {
  const TensorRef& in = call.input(0);
  const TensorRef& out = call.output();
  const Sliding sliding(op.window, call.dims, in.shape, out.shape);
  if (op.kind == PoolKind::kArgMax) {
    return {[&, sliding](std::byte*) {
      // The rows of the result are counted in floats all the same.
      sliding.run(context.threads, in.as<float>(), out.as<float>(), [&](const Sliding::Piece& piece) {
        find_maxima(sliding, piece, in, out.as<int64_t>() + (piece.row.output - out.as<float>()));
      });
    }};
  }
  if (out.dtype == DType::kFloat32) {
    return {[&, sliding](std::byte*) {
      sliding.run(context.threads, in.as<float>(), out.as<float>(),
                  [&](const Sliding::Piece& piece) { pool_piece(op, context.ukernels, sliding, piece); });
    }};
  }
  if (op.kind == PoolKind::kMax && out.dtype != DType::kBool && out.element_size() == 1 &&
      out.shape.back() % kWordBytes == 0 && context.ukernels.pool_bytes != nullptr) {
    return {[&, words = sliding.in_words()](std::byte*) {
      words.run(context.threads, static_cast<const float*>(in.data), static_cast<float*>(out.data),
                [&](const Sliding::Piece& piece) { context.ukernels.pool_bytes(piece.row, out.dtype); });
    }};
  }
  const Bands bands(sliding, context.threads);
  const auto execute = [&, bands](std::byte* scratch) {
    const int64_t channels = out.shape.back();
    bands.run(
        as_floats(scratch),
        [&](const Bands::Band& band) {
          in_pieces(band.count * channels, 1, [&](int64_t first, int64_t count) {
            context.ukernels.to_floats(in.dtype, in.address(band.first * channels + first), band.pixels + first, count);
          });
        },
        [&](const Sliding::Piece& piece, const Bands::Band&) {
          pool_piece(op, context.ukernels, bands.sliding(), piece);
        },
        [&](const Bands::Band& band) {
          in_pieces(band.count * channels, 1, [&](int64_t first, int64_t count) {
            context.ukernels.from_floats(out.dtype, band.pixels + first, out.address(band.first * channels + first),
                                         count);
          });
        });
  };
  return {execute, bands.scratch_size() * kFloatBytes, "bands"};
}

}  // namespace

std::unique_ptr<Kernel> create_pool(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  constexpr double kMaxTaps = 1 << 24;  // As many as float32 counts exactly.
  if (node.as<Pool>()->window.taps() > kMaxTaps) return nullptr;
  const int rank = node.as<Pool>()->window.rank();
  const bool is_covered = is_float32(node.inputs[0]) ? rank <= 3 : rank <= 2 && fits_float32(node.output()->dtype());
  return is_covered ? simple_kernel(node, context, prepare_pool) : nullptr;
}

}  // namespace redpoll::cpu
