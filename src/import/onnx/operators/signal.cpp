#include <numbers>

#include "import/onnx/operators/tables.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/fourier.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/range.hpp"
#include "ops/core/reshape.hpp"

namespace redpoll::onnx {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

Value* real(Builder& b, Value* x) { return cast(b, x, DType::kFloat64); }

Value* lower_half(Builder& b, Value* spectrum, int64_t axis) {
  return slice_axis(b, spectrum, axis, 0, floor_div(spectrum->dim(axis), 2) + 1);
}

Values lower_dft(Builder& b, const Operation& n) {
  Value* x = n[0];
  const int axis = x->axis(n.optional(2) != nullptr ? demand_integers(reshape(b, n[2], {}))[0]
                                                    : n.integer("axis", n.version() < 20 ? 1 : -2));
  const bool gives_real = n.flag("inverse") && n.flag("onesided");
  const Dim length = n.optional(1) != nullptr ? b.dim(n[1]) : (gives_real ? 2 * (x->dim(axis) - 1) : x->dim(axis));
  if (!gives_real) {
    Value* y = fourier(b, x, axis, length, n.flag("inverse"));
    return {n.flag("onesided") ? lower_half(b, y, axis) : y};
  }
  // None beyond the middle counts, and each bin with a mirror image in the missing half counts twice.
  x = slice_axis(b, x, axis, 0, min(x->dim(axis), floor_div(length, 2) + 1));
  Value* twice = mul(b, iota(b, x->dim(axis)), 2.0);
  Value* mirrored = binary(b, BinaryKind::kAnd, cast(b, twice, DType::kBool),
                           binary(b, BinaryKind::kLess, twice, b.from_dim(length)));
  Value* counts = add(b, cast(b, mirrored, x->dtype()), 1.0);
  return {slice_axis(b, fourier(b, mul(b, x, along_axis(b, counts, axis, x->rank())), axis, length, true), -1, 0, 1)};
}

Values lower_stft(Builder& b, const Operation& n) {
  Value* signal = n[0]->rank() == 2 ? unsqueeze(b, n[0], {2}) : n[0];
  const Dim step = b.dim(n[1]);
  const Dim length = n.optional(3) != nullptr ? b.dim(n[3]) : n[2]->dim(0);
  b.require(both(less(0, step), less_equal(length, signal->dim(1))),
            "frames of {} at steps of {} do not fit a signal of {}", {length, step, signal->dim(1)});
  Value* starts = mul(b, iota(b, floor_div(signal->dim(1) - length, step) + 1), b.from_dim(step));
  Value* frames = gather(b, signal, add(b, unsqueeze(b, starts, {1}), iota(b, length)), 1);
  Value* spectra = fourier(b, frames, 2, length, false, n.optional(2));
  return {n.flag("onesided", true) ? lower_half(b, spectra, 2) : spectra};
}

// a - b cos(x) + c cos(2x), over one turn.
Values cosine_window(Builder& builder, const Operation& n, double a, double b, double c) {
  const Dim size = builder.dim(n[0]);
  Value* period = real(builder, builder.from_dim(n.flag("periodic", true) ? size : size - 1));
  Value* fraction = div(builder, iota(builder, size, DType::kFloat64), period);
  const auto term = [&](double turns, double weight) {
    return mul(builder, unary(builder, UnaryKind::kCos, mul(builder, fraction, turns * kTurn)), weight);
  };
  return {cast(builder, add(builder, add(builder, term(1, -b), term(2, c)), a),
               n.dtype("output_datatype", DType::kFloat32))};
}

Values lower_hann(Builder& b, const Operation& n) { return cosine_window(b, n, 0.5, 0.5, 0); }
Values lower_hamming(Builder& b, const Operation& n) {
  if (n.version() < 29) return cosine_window(b, n, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(b, n, n.real("alpha", 0.54F), n.real("beta", 0.46F), 0);
}
Values lower_blackman(Builder& b, const Operation& n) { return cosine_window(b, n, 0.42, 0.5, 0.08); }

// Triangles between whole frequency bins, whose corners are evenly spaced in the logarithm of 1 + hertz / 700.
Values lower_mel_weights(Builder& b, const Operation& n) {
  using enum BinaryKind;
  const Dim bands = b.dim(n[0]);
  const auto mel = [&](Value* hertz) { return unary(b, UnaryKind::kLog, add(b, div(b, real(b, hertz), 700.0), 1.0)); };
  Value* spacing = div(b, sub(b, mel(n[4]), mel(n[3])), real(b, b.from_dim(bands + 2)));
  Value* mels = add(b, mul(b, iota(b, bands + 2, DType::kFloat64), spacing), mel(n[3]));
  Value* hertz = mul(b, sub(b, unary(b, UnaryKind::kExp, mels), 1.0), 700.0);
  Value* corners = unary(b, UnaryKind::kFloor, div(b, mul(b, hertz, add(b, real(b, n[1]), 1.0)), real(b, n[2])));
  Value* peak = slice_axis(b, corners, 0, 1, bands);
  Value* offset = sub(b, unsqueeze(b, iota(b, floor_div(b.dim(n[1]), 2) + 1, DType::kFloat64), {1}), peak);
  Value* foot = select(b, binary(b, kLess, offset, 0.0), slice_axis(b, corners, 0, 0, bands),
                       slice_axis(b, corners, 0, 2, bands));
  Value* reach = binary(b, kMax, unary(b, UnaryKind::kAbs, sub(b, foot, peak)), 1.0);
  Value* weights = relu(b, div(b, sub(b, reach, unary(b, UnaryKind::kAbs, offset)), reach));
  return {cast(b, weights, n.dtype("output_datatype", DType::kFloat32))};
}

constexpr OperatorEntry kSignalTable[] = {
    {"BlackmanWindow", lower_blackman, "output_datatype periodic"},
    {"DFT", lower_dft, "axis inverse onesided"},
    {"HammingWindow", lower_hamming, "alpha beta output_datatype periodic"},
    {"HannWindow", lower_hann, "output_datatype periodic"},
    {"MelWeightMatrix", lower_mel_weights, "output_datatype"},
    {"STFT", lower_stft, "onesided"},
};

}  // namespace

OperatorTable signal_operators() { return kSignalTable; }

}  // namespace redpoll::onnx
