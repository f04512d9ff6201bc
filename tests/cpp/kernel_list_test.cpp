// Each entry of the CPU backend's list has a benchmark, which reaches it and gives what the plain evaluation does.
#include <set>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cpu/creators.hpp"
#include "harness.hpp"
#include "kernel_cases.hpp"

namespace redpoll::test {
namespace {

// The CPU backend, which also notes the kernels that it chooses.
struct Witness final : Backend {
  Witness(Isa isa, bool uses_bfloats)
      : context{cpu::microkernels_for(isa), Threads(1), MemoryBudget(0), uses_bfloats},
        backend(isa, Threads(1), context.memory, uses_bfloats) {}

  void rewrite(Graph& graph) const override { backend.rewrite(graph); }
  std::unique_ptr<Kernel> create(const Node& node, PackedWeights& packed) const override {
    cpu::ChosenKernel chosen = cpu::choose_kernel(node, context, packed);
    names.insert(chosen.name);
    return std::move(chosen.kernel);
  }
  Roofline roofline() const override { return backend.roofline(); }

  cpu::Context context;
  cpu::CpuBackend backend;
  mutable std::set<std::string_view> names;
};

bool has_kernel(Isa isa, std::string_view name) {
  if (name == "bf16_gemm") return isa == Isa::kPortable || multiplies_bfloats(isa);
  if (name == "small_groups") return isa != Isa::kPortable;
  const cpu::Microkernels& ukernels = cpu::microkernels_for(isa);
  if (name == "quantized_dot_depthwise") return ukernels.depthwise_u8s8 != nullptr;
  if (name == "quantized_depthwise") return ukernels.depthwise_u8s8 == nullptr;
  return name != "quantized_winograd" || ukernels.gemm_u8s8 == nullptr;
}

// Only axis 1 is short here, and the plan does not know that it will be.
void check(const bench::KernelCase& subject) {
  Sizes sizes = subject.input;
  sizes[1] = 3;
  const Tensors inputs{random_tensor(sizes, 0, subject.dtype)};
  const Function function = [&](Builder& b, const Values& x) { return subject.build(b, x[0]); };
  const bench::CaseSequence sequence(subject, sizes[1]);
  const Tensor want = Compiled(function, inputs, std::nullopt)(inputs, sequence.segments());
  const bool uses_bfloats = subject.kernel == "bf16_gemm";
  for (const Isa isa : runnable_isas()) {
    if (!has_kernel(isa, subject.kernel)) continue;
    const auto witness = std::make_shared<Witness>(isa, uses_bfloats);
    Graph graph;
    Builder b(graph, witness->context.memory);
    b.set_origin(std::make_shared<Origin>());
    Shape shape = to_shape(sizes);
    shape[1] = b.new_extent();
    graph.add_output(subject.build(b, graph.add_input(Type::tensor(subject.dtype, shape))));
    const Plan plan(graph, {witness->context.memory, witness});
    EXPECT_TRUE(witness->names.contains(subject.kernel)) << name_of(isa);
    const Tensor got = plan.run(std::array<Data, 1>{inputs[0]}, {}, sequence.segments())[0].tensor();
    EXPECT_TRUE(is_close(got, want, uses_bfloats ? 2e-2 : 1e-4)) << name_of(isa);
  }
}

TEST(KernelList, EachEntryHasABenchmarkThatReachesIt) {
  std::set<std::string_view> seen;
  for (const cpu::KernelEntry& entry : cpu::kernel_list()) {
    if (!seen.insert(entry.name).second) continue;
    SCOPED_TRACE(entry.name);
    const std::vector<bench::KernelCase> cases = bench::cases_for(entry.name);
    ASSERT_FALSE(cases.empty());
    check(cases.front());
  }
}

}  // namespace
}  // namespace redpoll::test
