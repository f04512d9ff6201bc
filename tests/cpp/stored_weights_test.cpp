// GGUF's block types, which are multiplied where they lie, against the plain evaluation.
#include "backends/cpu/cpu_backend.hpp"
#include "harness.hpp"
#include "kernel_cases.hpp"
#include "ops/core/decompress.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/expert_matmul.hpp"
#include "ops/core/gather.hpp"
#include "ops/core/matmul.hpp"

namespace redpoll::test {
namespace {

Value* times_stored(Builder& b, Value* x, Value* rows) {
  return matmul(b, round_for(b, x, rows), transpose_matrices(b, rows));
}

Function product_with(const BlockType& type, const Tensor& bytes) {
  return [&type, bytes](Builder& b, const Values& x) {
    return times_stored(b, x[0], decompress(b, b.constant(bytes), type));
  };
}

std::vector<std::string> steps_of(const BlockType& type, const std::string& product) {
  return type.group > 0 ? std::vector<std::string>{"QuantizeGroups", product} : std::vector{product};
}

class StoredWeights : public Seeded {
 protected:
  // The longest is more than is unpacked at a time.
  int64_t any_length(const BlockType& type) { return round_up(any({131, 225, 547}), type.weights); }
};

TEST_F(StoredWeights, EachTypeAtAwkwardSizes) {
  for (const BlockType& type : block_types()) {
    for (const int64_t m : {1, 2, 7}) {
      const int64_t k = any_length(type);
      const int64_t n = any({33, 64, 71});
      SCOPED_TRACE(text("{}, {} by {} by {}", type.name, m, k, n));
      const Function product = product_with(type, bench::random_blocks(type, n, k));
      const Function function = [&](Builder& b, const Values& x) { return relu(b, add(b, product(b, x), x[1])); };
      expect_matches_plain(function, {random({m, k}), random({m, n})}, 1e-4, steps_of(type, "FusedMatMul"));
    }
  }
}

TEST_F(StoredWeights, MoreRowsThanOnePassTakes) {
  const BlockType& type = *find_block_type("Q4_0");
  expect_matches_plain(product_with(type, bench::random_blocks(type, 5, 32)), {random({391, 32})}, 1e-4);
}

TEST_F(StoredWeights, ARowIsTheSameAloneAndAmongOthers) {
  for (const BlockType& type : block_types()) {
    if (type.group == 0) continue;
    const int64_t k = any_length(type);
    const Function function = product_with(type, bench::random_blocks(type, 19, k));
    const Tensor rows = random({7, k});
    for (const Isa isa : runnable_isas()) {
      const Compiled compiled(function, {rows}, isa, {0});
      const std::vector<double> together = values_of(compiled({rows}));
      for (int64_t row = 0; row < 7; ++row) {
        const Tensor alone = compiled({Tensor::view(rows.values<float>().subspan(row * k, k), {1, k})});
        EXPECT_TRUE(std::ranges::equal(values_of(alone), std::span(together).subspan(row * 19, 19)))
            << type.name << " on " << name_of(isa);
      }
    }
  }
}

// With every bit of the codes set and every activation at its largest, no sum may saturate.
TEST_F(StoredWeights, TheLargestCodesDoNotSaturate) {
  for (const BlockType& type : block_types()) {
    if (type.group == 0) continue;
    for (const int filler : {0xFF, 0x80, 0x7F, 0x00}) {
      Tensor bytes = bench::random_blocks(type, 1, type.weights);
      const std::span block = bytes.values<std::uint8_t>();
      std::vector<float> weights(type.weights);
      // A byte that cannot take the filler belongs to a float16.
      for (std::uint8_t& byte : block) {
        const std::uint8_t before = std::exchange(byte, filler);
        type.decode(block.data(), weights.data());
        if (!std::ranges::all_of(weights, [](float weight) { return std::abs(weight) < 1e3F; })) byte = before;
      }
      SCOPED_TRACE(text("{} of {}", type.name, filler));
      for (const int64_t m : {1, 2})
        expect_matches_plain(product_with(type, bytes),
                             {floats({m, type.weights}, std::vector(m * type.weights, -1.0))}, 1e-3);
    }
  }
}

TEST_F(StoredWeights, ExpertsInAnyOrder) {
  for (const std::string_view name : {"F16", "Q8_0", "Q4_K", "Q6_K"}) {
    const BlockType& type = *find_block_type(name);
    const int64_t k = any_length(type);
    const int64_t n = any({9, 64, 71});
    const Function function = [&](Builder& b, const Values& x) {
      Value* rows = decompress(b, b.constant(bench::random_blocks(type, 4 * n, k)), type);
      return expert_matmul(b, round_for(b, x[0], rows), rows, x[1], 4);
    };
    SCOPED_TRACE(text("{}, {} by {}", name, k, n));
    const Tensors inputs{random({9, k}), integers({9}, {0, 0, 0, 0, 0, 3, 3, 1, 0})};
    expect_matches_plain(function, inputs, 1e-4, steps_of(type, "ExpertMatMul"));
    const Compiled compiled(function, inputs, Isa::kPortable);
    EXPECT_TRUE(mentions(error_of<InputError>([&] {
                           compiled({inputs[0], integers({9}, std::vector(9, 4.0))});
                         }),
                         {"out of range"}));
  }
}

TEST_F(StoredWeights, ATiedTableIsReadWhereItLies) {
  for (const std::string_view name : {"BF16", "Q5_K"}) {
    const BlockType& type = *find_block_type(name);
    const Tensor bytes = bench::random_blocks(type, 192, 256);
    const Function function = [&](Builder& b, const Values& x) {
      Value* table = decompress(b, b.constant(bytes), type);
      return times_stored(b, gather(b, table, x[0], 0), table);
    };
    expect_matches_plain(function, {integers({3}, {0, 191, 77})}, 1e-4);

    const MemoryBudget memory(0);
    const int64_t before = memory.available();
    Graph graph;
    Builder b(graph, memory);
    b.set_origin(std::make_shared<Origin>());
    graph.add_output(function(b, {graph.add_input(Type::tensor(DType::kInt64, Shape{3}))}));
    const Plan plan(graph, {memory, std::make_shared<cpu::CpuBackend>(runnable_isas().back(), Threads(1), memory)});
    EXPECT_LT(before - memory.available(), 1000) << name;
  }
}

}  // namespace
}  // namespace redpoll::test
