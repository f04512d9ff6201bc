#include "backends/cpu/conv/bands.hpp"

#include <cstring>

namespace redpoll::cpu {
namespace {

// Short runs let a quick thread take over from a slow one, but it must then make again the rows that two runs share.
constexpr int64_t kMinRunRows = 6;
constexpr int64_t kMaxRunsPerThread = 8;
// Each band reads all the weights, so it has about this many input pixels even if the cache is too small for them.
constexpr int64_t kMinBandPixels = 190;

// The input rows that a thread has at hand are [top, bottom), and it last made the output row before `next_row`.
struct Held {
  int64_t next_row = 0;
  int64_t top = 0;
  int64_t bottom = 0;
};

}  // namespace

Bands::Bands(const Sliding& sliding, const Threads& threads) : sliding_(sliding), threads_(threads) {
  const Sliding::Axis& down = sliding.vertical();
  const int64_t input_line = checked_mul(sliding.horizontal().input, sliding.channels());
  const int64_t output_line = sliding.horizontal().output * sliding.channels();
  // The rest of the cache is for the weights and the images on either side.
  const int64_t budget = l2_cache_bytes() / 2 / kFloatBytes;
  const int64_t span = (down.taps - 1) * down.dilation + 1;
  const int64_t fitting =
      (budget - (span - down.stride) * input_line) / (checked_mul(down.stride, input_line) + output_line);
  const int64_t least = div_up(kMinBandPixels, std::max<int64_t>(sliding.horizontal().input * down.stride, 1));
  band_rows_ =
      std::min(round_up(std::max(fitting - sliding.stack_rows() / 2, least), sliding.stack_rows()), down.output);
  run_rows_ = std::max<int64_t>(least, kMinRunRows);
  input_rows_ = std::min((band_rows_ - 1) * down.stride + span, down.input);
  input_floats_ = scratch_floats(input_rows_ * input_line);
  output_floats_ = scratch_floats(band_rows_ * output_line);
}

void Bands::run(float* scratch, Transfer make, Slide slide, Transfer take, const float* input, float* output) const {
  const Sliding::Axis& down = sliding_.vertical();
  const Sliding::Axis& across = sliding_.horizontal();
  const int64_t input_line = across.input * sliding_.channels();
  const int64_t output_line = across.output * sliding_.channels();
  const int64_t rows = sliding_.images() * down.output;
  const int threads = threads_.worthwhile(static_cast<double>(rows * output_line));
  const int64_t runs =
      threads == 1 ? 1
                   : std::min(rows, threads * std::clamp<int64_t>(rows / threads / run_rows_, 1, kMaxRunsPerThread));
  // The input rows under an output row.
  const auto top_of = [&](int64_t y) { return std::clamp<int64_t>(y * down.stride - down.pad, 0, down.input); };
  const auto bottom_of = [&](int64_t y) {
    return std::clamp<int64_t>(y * down.stride - down.pad + (down.taps - 1) * down.dilation + 1, 0, down.input);
  };
  const int64_t piece_width = sliding_.stack_rows() > 1 ? across.output : sliding_.most_pixels();
  const int64_t own_floats = scratch_size() / threads_.count();
  for (int thread = 0; thread < threads; ++thread) new (scratch + thread * own_floats) Held();

  threads_.run(runs, threads, [&](int64_t run, int thread) {
    auto& [next_row, top, bottom] = *reinterpret_cast<Held*>(scratch + thread * own_floats);
    float* const inputs = scratch + thread * own_floats + kHeldFloats;
    const int64_t begin = rows * run / runs;
    const int64_t end = rows * (run + 1) / runs;
    // These are the input rows that only this run needs, counted over all images.
    const int64_t own_first =
        begin == 0 ? 0 : (begin - 1) / down.output * down.input + bottom_of((begin - 1) % down.output);
    const int64_t own_last = end / down.output * down.input + (end % down.output == 0 ? 0 : top_of(end % down.output));
    for (int64_t row = begin; row < end;) {
      const int64_t image = row / down.output;
      const int64_t y = row % down.output;
      const int64_t count = std::min({band_rows_, down.output - y, end - row});
      const int64_t first = top_of(y);
      const int64_t last = bottom_of(y + count - 1);
      const int64_t kept = y == 0 || row != next_row ? 0 : std::max<int64_t>(bottom - first, 0);
      if (input == nullptr && last > first && input_line > 0) {
        if (kept > 0) std::memmove(inputs, inputs + (first - top) * input_line, kept * input_line * kFloatBytes);
        // The last bits of a product can depend on the rows that it is made with. Those that another run shares are
        // therefore made one by one, so that it does not matter which run makes them.
        const int64_t start = image * down.input + first;
        for (int64_t at = start + kept, stop = start + last - first, fresh = 0; at < stop; at += fresh) {
          fresh = at < own_first || at >= own_last ? 1 : std::min(stop, own_last) - at;
          make({at * across.input, fresh * across.input, inputs + (at - start) * input_line, thread});
        }
      }
      top = first;
      bottom = last;
      next_row = row + count;

      const Band results{row * across.output, count * across.output,
                         output != nullptr ? output + row * output_line : inputs + input_floats_, thread};
      const float* const band = input != nullptr ? input + (image * down.input + top) * input_line : inputs;
      for (int64_t i = 0; i < count; i += sliding_.stack_rows()) {
        Sliding::Piece piece = sliding_.rows_at(y + i, count - i, band, top, results.pixels + i * output_line);
        for (; piece.row.first < across.output; piece.row.first = piece.row.last) {
          piece.row.last = std::min(piece.row.first + piece_width, across.output);
          count_work(sliding_.cycles_for(piece.count()));
          slide(piece, results);
        }
      }
      take(results);
      row += count;
    }
  });
}

}  // namespace redpoll::cpu
