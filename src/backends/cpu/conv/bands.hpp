#pragma once

#include "backends/cpu/conv/sliding.hpp"

namespace redpoll::cpu {

/// Slides a window over images that are made and used up a band of rows at a time, so that neither the input nor the
/// output leaves the cache. Each thread goes down a run of rows, and keeps those that two bands share.
class Bands {
 public:
  /// Whole rows of pixels, which are numbered over all images.
  struct Band {
    int64_t first;
    int64_t count;
    float* pixels;
    int thread;
  };
  using Transfer = FunctionRef<void(const Band&)>;
  using Slide = FunctionRef<void(const Sliding::Piece& row, const Band& results)>;

  Bands(const Sliding& sliding, const Threads& threads);

  const Sliding& sliding() const { return sliding_; }
  int64_t most_input_rows() const { return input_rows_; }
  int64_t most_results() const { return band_rows_ * sliding_.horizontal().output; }  ///< Pixels of one band.
  int64_t scratch_size() const { return threads_.count() * (kHeldFloats + input_floats_ + output_floats_); }

  /// If `input` is given it is read in place, and nothing is made. If `output` is, the results are written there.
  void run(float* scratch, Transfer make, Slide slide, Transfer take, const float* input = nullptr,
           float* output = nullptr) const;

 private:
  static constexpr int64_t kHeldFloats = kAlignment / kFloatBytes;

  Sliding sliding_;
  Threads threads_;
  int64_t band_rows_;  // These two are of the output.
  int64_t run_rows_;
  int64_t input_rows_;
  int64_t input_floats_;
  int64_t output_floats_;
};

}  // namespace redpoll::cpu
