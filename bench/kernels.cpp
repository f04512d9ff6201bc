// Times each entry of the CPU backend's list of kernels, on one thread, for each instruction set that the processor
// has.
#include <benchmark/benchmark.h>

#include <cmath>
#include <set>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/creators.hpp"
#include "kernel_cases.hpp"
#include "runtime/plan.hpp"
#include "runtime/recorder.hpp"

namespace redpoll::bench {
namespace {

Tensor input_for(const KernelCase& subject) {
  Tensor tensor(subject.dtype, subject.input);
  for (int64_t i = 0; i < static_cast<int64_t>(tensor.size()); ++i) {
    const double wave = std::sin(0.7 * static_cast<double>(i));
    TensorRef(tensor).set(i, is_float(subject.dtype) ? wave : 60 * wave - 68);
  }
  return tensor;
}

// An item is an arithmetic operation or, where none are counted, an element of the input.
void measure(benchmark::State& state, const KernelCase& subject, Isa isa) {
  const MemoryBudget memory(0);
  Graph graph;
  Builder builder(graph, memory);
  builder.set_origin(std::make_shared<Origin>());
  graph.add_output(subject.build(builder, graph.add_input(Type::tensor(subject.dtype, to_shape(subject.input)))));
  const bool uses_bfloats = subject.kernel == "bf16_gemm" && multiplies_bfloats(isa);
  const Plan plan(graph, {memory, std::make_shared<cpu::CpuBackend>(isa, Threads(1), memory, uses_bfloats)});

  const std::array<Data, 1> inputs{input_for(subject)};
  const CaseSequence sequence(subject, subject.input[1]);
  const FlushDenormals flush;
  Tensor result;
  double operations = 0;
  {
    Recorder recorder;
    result = plan.run(inputs, {}, sequence.segments())[0].tensor();
    for (const Recorder::Record& step : recorder.records())
      operations += step.float_operations + step.integer_operations;
    state.SetLabel(std::string(recorder.records().back().method));
  }
  const std::array<const Tensor*, 1> buffers{&result};
  for ([[maybe_unused]] auto iteration : state) plan.run(inputs, buffers, sequence.segments());
  state.SetItemsProcessed(
      state.iterations() *
      static_cast<int64_t>(operations > 0 ? operations : static_cast<double>(inputs[0].tensor().size())));
}

}  // namespace
}  // namespace redpoll::bench

int main(int argc, char** argv) {
  using namespace redpoll;
  std::set<std::string_view> ukernels;
  for (const cpu::KernelEntry& entry : cpu::kernel_list()) ukernels.insert(entry.name);
  for (const Isa isa : kIsas) {
    if (!can_run(isa) || (isa == Isa::kPortable && choose_isa() != isa)) continue;
    for (const std::string_view kernel : ukernels) {
      for (const bench::KernelCase& subject : bench::cases_for(kernel)) {
        benchmark::RegisterBenchmark(text("{}/{}/{}", name_of(isa), kernel, subject.name).c_str(), bench::measure,
                                     subject, isa)
            ->Unit(benchmark::kMicrosecond);
      }
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
