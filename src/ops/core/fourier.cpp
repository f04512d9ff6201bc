#include "ops/core/fourier.hpp"

#include <array>
#include <bit>
#include <complex>
#include <numbers>

#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

// The library's product recovers infinities from NaN, at several times the cost.
Complex times(const Complex& x, const Complex& y) {
  return {x.real() * y.real() - x.imag() * y.imag(), x.real() * y.imag() + x.imag() * y.real()};
}

// Forward transforms of one length. A power of two is done by butterflies. Any other length is a convolution with a
// chirp (Bluestein's algorithm), which takes two transforms of a power of two.
class Transform {
 public:
  explicit Transform(int64_t length)
      : length_(length),
        size_(
            static_cast<int64_t>(std::has_single_bit<uint64_t>(length) ? length : std::bit_ceil<uint64_t>(2 * length))),
        roots_(zeroed_vector<Complex>(size_ / 2)) {
    for (int64_t i = 0; i < size_ / 2; ++i) roots_[i] = turn(i, size_);
    if (size_ == length) return;
    chirp_ = zeroed_vector<Complex>(length);
    chirp_spectrum_ = zeroed_vector<Complex>(size_);
    work_ = zeroed_vector<Complex>(size_);
    for (int64_t i = 0; i < length; ++i) {
      chirp_[i] = turn(static_cast<int64_t>(__int128_t{i} * i % (__int128_t{2} * length)), 2 * length);
      chirp_spectrum_[i] = chirp_spectrum_[(size_ - i) % size_] = std::conj(chirp_[i]) / static_cast<double>(size_);
    }
    butterflies(chirp_spectrum_);
  }

  // The first and the middle bin are plain sums. Taken as such, they are exactly real for a real signal.
  void operator()(Signal& x) {
    std::array<Complex, 2> sums{};  // Of the even samples, and of the odd ones.
    for_each_item(length_, [&](int64_t i) { sums[i & 1] += x[i]; });
    all_bins(x);
    x[0] = sums[0] + sums[1];
    if (length_ % 2 == 0) x[length_ / 2] = sums[0] - sums[1];
  }

 private:
  void all_bins(Signal& x) {
    if (chirp_.empty()) return butterflies(x);
    for_each_item(size_, [&](int64_t i) { work_[i] = i < length_ ? times(x[i], chirp_[i]) : 0; });
    butterflies(work_);
    for_each_item(size_, [&](int64_t i) { work_[i] = std::conj(times(work_[i], chirp_spectrum_[i])); });
    butterflies(work_);
    for_each_item(length_, [&](int64_t i) { x[i] = times(std::conj(work_[i]), chirp_[i]); });
  }

  static Complex turn(int64_t part, int64_t whole) {
    count_work(64);
    return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
  }

  void butterflies(Signal& x) const {
    int64_t reversed = 0;
    for_each_item(size_ - 1, [&](int64_t before) {
      int64_t bit = size_ / 2;
      for (; (reversed & bit) != 0; bit /= 2) reversed ^= bit;
      reversed |= bit;
      if (before + 1 < reversed) std::swap(x[before + 1], x[reversed]);
    });
    for (int64_t half = 1, step = size_ / 2; half < size_; half *= 2, step /= 2) {
      in_pieces(size_ / 2, 8, [half, step, numbers = x.data(), roots = roots_.data()](int64_t first, int64_t count) {
        for (int64_t pair = first, last = first + count; pair < last;) {
          int64_t i = pair & (half - 1);
          Complex* const evens = numbers + 2 * (pair - i);
          for (const int64_t end = std::min(last, pair - i + half); pair < end; ++pair, ++i) {
            const Complex odd = times(evens[half + i], roots[i * step]);
            evens[half + i] = evens[i] - odd;
            evens[i] += odd;
          }
        }
      });
    }
  }

  int64_t length_;
  int64_t size_;  // Of the butterflies.
  Signal roots_;
  Signal chirp_;
  Signal chirp_spectrum_;
  Signal work_;
};

/// Inputs: [..., length, 2], and optionally a window of [length].
struct Fourier final : Operator {
  explicit Fourier(bool backwards) : inverse(backwards) {}
  std::string_view name() const override { return "DFT"; }
  int item_rank() const override { return 2; }

  // The line and the chirp, and two and a half signals of up to four times their length.
  int64_t working_bytes(const Call& call) const override {
    return checked_mul(call.output().shape[call.output().rank() - 2], 12 * sizeof(Complex));
  }

  void evaluate(const Call& call) const override {
    const TensorRef& out = call.output();
    const int64_t length = out.shape[out.rank() - 2];
    Transform transform(length);
    Signal line = zeroed_vector<Complex>(length);
    auto* numbers = reinterpret_cast<double*>(line.data());  // The standard guarantees this layout.
    for (int64_t first = 0; first < out.count(); first += 2 * length) {
      widen(out.dtype, call.input(0).data, first, 1, 2 * length, numbers);
      for (int64_t i = 0; call.inputs.size() > 1 && i < length; ++i) line[i] *= call.input(1).get<double>(i);
      if (inverse) for_each_item(length / 2, [&](int64_t i) { std::swap(line[i + 1], line[length - 1 - i]); });
      transform(line);
      // Adding zero turns -0 into 0, so that the angle of silence is 0.
      for_each_item(length, [&, divisor = inverse ? static_cast<double>(length) : 1](int64_t i) {
        line[i] = line[i] / divisor + Complex();
      });
      narrow(numbers, 2 * length, out.dtype, out.data, first);
    }
  }

  bool inverse;
};

}  // namespace

Value* fourier(Builder& b, Value* x, int64_t axis, const Dim& length, bool inverse, Value* window) {
  validate_float(x);
  const int along = x->axis(axis);
  validate(along + 1 < x->rank(), "the last axis holds the parts of a number, and cannot be transformed");
  b.require(either(equal(x->dim(-1), 1), equal(x->dim(-1), 2)), "the last axis must hold 1 or 2 numbers, but holds {}",
            {x->dim(-1)});
  b.require(less(0, length), "a transform cannot have the length {}", {length});
  Shape after(x->rank(), 0);
  after[along] = length - x->dim(along);
  after.back() = 2 - x->dim(-1);
  x = move_axis(b, pad(b, x, Shape(x->rank(), 0), after), along, -2);
  Values operands{x};
  if (window != nullptr) {
    validate_float(window);
    operands.push_back(reshape(b, window, {length}));
  }
  return move_axis(b, b.add(std::make_shared<Fourier>(inverse), operands, x->dtype(), x->shape()), -2, along);
}

}  // namespace redpoll
