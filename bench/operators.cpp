// Single operators at the sizes of well-known networks, on one thread, for each instruction set that the processor has.
#include <benchmark/benchmark.h>

#include <cmath>

#include "backends/cpu/cpu_backend.hpp"
#include "ops/conv.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/quantize.hpp"
#include "runtime/plan.hpp"

namespace redpoll {
namespace {

struct Case {
  std::string name;
  std::vector<int64_t> input;
  int64_t work_per_result;  // Arithmetic operations.
  std::function<Value*(Builder&, Value*)> build;
  DType dtype = DType::kFloat32;
};

Tensor wavy(std::vector<int64_t> shape) {
  Tensor tensor(DType::kFloat32, std::move(shape));
  float phase = 0;
  for (float& value : tensor.values<float>()) value = std::sin(phase += 0.7F);
  return tensor;
}

Case convolution(int64_t size, int64_t channels, int64_t filters, int64_t taps, int64_t stride = 1,
                 int64_t groups = 1) {
  return {text("conv{}x{}/{}px/{}to{}/stride{}/groups{}", taps, taps, size, channels, filters, stride, groups),
          {1, size, size, channels},
          2 * taps * taps * channels / groups,
          [=](Builder& b, Value* x) {
            Window window({taps, taps});
            window.stride = {stride, stride};
            window.pad_begin = window.pad_end = Shape(2, taps / 2);
            return relu(b, conv(b, x, b.constant(wavy({filters, taps, taps, channels / groups})),
                                b.constant(wavy({filters})), window, groups));
          }};
}

// Between bytes. A zero point of -128 is that of a rectified input.
Case quantized(int64_t size, int64_t channels, int64_t taps, int64_t groups, int zero) {
  Case subject = convolution(size, channels, channels, taps, 1, groups);
  const auto build = [=](Builder& b, Value* x) {
    const auto scaling = [&](double offset) {
      return Scaling{b.scalar(DType::kFloat32, 0.01), b.scalar(DType::kInt8, offset)};
    };
    Window window({taps, taps});
    window.pad_begin = window.pad_end = Shape(2, taps / 2);
    Value* weights = quantize(b, b.constant(wavy({channels, taps, taps, channels / groups})), scaling(0));
    return quantize(
        b, conv(b, dequantize(b, x, scaling(zero)), dequantize(b, weights, scaling(0)), nullptr, window, groups),
        scaling(0));
  };
  return {text("int8/{}/zero{}", subject.name, zero), subject.input, subject.work_per_result, build, DType::kInt8};
}

Case matrix_product(int64_t rows, int64_t depth, int64_t columns) {
  return {text("matmul/{}x{}x{}", rows, depth, columns), {rows, depth}, 2 * depth, [=](Builder& b, Value* x) {
            return matmul(b, x, b.constant(wavy({depth, columns})));
          }};
}

std::vector<Case> cases() {
  return {convolution(224, 3, 64, 7, 2),
          convolution(224, 3, 32, 3, 2),
          convolution(56, 64, 64, 3),
          convolution(28, 128, 128, 3),
          convolution(14, 256, 256, 3),
          convolution(7, 512, 512, 3),
          convolution(56, 64, 256, 1),
          convolution(14, 1024, 256, 1),
          convolution(112, 16, 96, 1),
          convolution(56, 144, 24, 1),
          convolution(56, 144, 144, 3, 1, 144),
          convolution(112, 96, 96, 3, 2, 96),
          convolution(14, 576, 576, 3, 1, 576),
          convolution(14, 672, 672, 5, 1, 672),
          quantized(28, 128, 3, 1, 0),
          quantized(28, 128, 3, 1, -128),
          quantized(14, 512, 1, 1, 0),
          quantized(56, 144, 3, 144, 0),
          {"attention",
           {12, 128, 32},
           512,
           [](Builder& b, Value* x) { return matmul(b, softmax(b, matmul(b, x, transpose_matrices(b, x)), -1), x); }},
          matrix_product(128, 384, 1536),
          matrix_product(128, 1536, 384),
          matrix_product(16, 384, 1536),
          matrix_product(1, 2048, 1000),
          {"softmax", {1536, 128}, 1, [](Builder& b, Value* x) { return softmax(b, x, -1); }},
          {"norm", {128, 384}, 1, [](Builder& b, Value* x) { return norm(b, x, -1, 1e-5F); }},
          {"gelu", {128, 1536}, 1, [](Builder& b, Value* x) { return unary(b, UnaryKind::kGelu, x); }},
          {"transpose", {64, 3136}, 1, [](Builder& b, Value* x) {
             return transpose(b, x, {1, 0});
           }}};
}

void measure(benchmark::State& state, const Case& subject, Isa isa) {
  const MemoryBudget memory(0);
  Graph graph;
  Builder builder(graph, memory);
  builder.set_origin(std::make_shared<Origin>());
  graph.add_output(subject.build(builder, graph.add_input(Type::tensor(subject.dtype, to_shape(subject.input)))));
  const Plan plan(graph, {memory, std::make_shared<cpu::CpuBackend>(isa, Threads(1), memory)});

  const std::array<Data, 1> inputs{subject.dtype == DType::kFloat32 ? wavy(subject.input)
                                                                    : Tensor(subject.dtype, subject.input)};
  const Tensor result = plan.run(inputs)[0].tensor();
  const FlushDenormals flush;
  for ([[maybe_unused]] auto iteration : state) plan.run(inputs, std::array{&result});
  state.SetItemsProcessed(static_cast<int64_t>(state.iterations() * result.size()) * subject.work_per_result);
}

}  // namespace
}  // namespace redpoll

int main(int argc, char** argv) {
  using namespace redpoll;
  for (const Isa isa : kIsas) {
    if (!can_run(isa) || (isa == Isa::kPortable && choose_isa() != isa)) continue;
    for (const Case& subject : cases()) {
      benchmark::RegisterBenchmark(text("{}/{}", name_of(isa), subject.name).c_str(), measure, subject, isa)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
