// What is prepared again when a size changes, and what is kept.
#include "backends/cpu/cpu_backend.hpp"
#include "harness.hpp"
#include "ops/core/elementwise.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/normalize.hpp"
#include "ops/core/reduce.hpp"
#include "ops/core/search.hpp"
#include "runtime/arena.hpp"
#include "runtime/execution.hpp"

namespace redpoll::test {
namespace {

using Preparations = std::map<std::string, int>;

// The CPU's kernels, unfused. It counts their preparations by operator. Each task also fills some scratch memory, which
// shows if that overlaps a tensor.
class CountingBackend final : public Backend {
 public:
  void rewrite(Graph&) const override {}
  Roofline roofline() const override { return {}; }

  std::unique_ptr<Kernel> create(const Node& node, PackedWeights& packed) const override {
    std::unique_ptr<Kernel> kernel = cpu_.create(node, packed);
    if (!kernel) return nullptr;
    return std::make_unique<Counted>(std::move(kernel), std::string(node.op->name()), counts_);
  }

  Preparations take_counts() const { return std::exchange(counts_, {}); }

 private:
  struct Counted final : Kernel {
    Counted(std::unique_ptr<Kernel> inner, std::string op, Preparations& all)
        : kernel(std::move(inner)), name(std::move(op)), counts(all) {}

    Task prepare(const Call& call) const override {
      ++counts[name];
      Task task = kernel->prepare(call);
      const int64_t bytes = std::max(task.scratch_bytes, call.input(0).bytes());
      const auto execute = [inner = std::move(task.execute), bytes](std::byte* scratch) {
        std::fill_n(scratch, bytes, std::byte{0xff});
        inner(scratch);
      };
      return {execute, bytes};
    }
    bool reads(size_t input) const override { return kernel->reads(input); }

    std::unique_ptr<Kernel> kernel;
    std::string name;
    Preparations& counts;
  };

  cpu::CpuBackend cpu_{choose_isa(), Threads(1), MemoryBudget(0)};
  mutable Preparations counts_;
};

// A graph that is scheduled just as it is built. Each input has kWidth columns and any number of rows.
struct Scheduled {
  static constexpr int64_t kWidth = 8;

  Scheduled(int inputs, const std::function<Values(Builder&, const Values&)>& function, size_t memory_limit = 0)
      : memory(memory_limit) {
    Graph graph;
    Builder b(graph, memory);
    b.set_origin(std::make_shared<Origin>(Origin{"Test", "subject"}));
    for (int i = 0; i < inputs; ++i) graph.add_input(Type::tensor(DType::kFloat32, Shape{b.new_extent(), kWidth}));
    for (Value* output : function(b, graph.inputs())) graph.add_output(output);
    program = schedule(graph, {memory, backend});
    execution.emplace(program, memory);
  }

  static std::vector<Data> feeds(const Sizes& rows, unsigned seed = 0) {
    std::vector<Data> inputs;
    for (const int64_t count : rows) inputs.emplace_back(random_tensor({count, kWidth}, seed++));
    return inputs;
  }

  // Holds the lasting execution to a fresh one, and returns what the former prepared.
  Preparations run(const Sizes& rows, unsigned seed = 0) {
    const std::vector<Data> inputs = feeds(rows, seed);
    const std::vector<Data> want = Execution(program, memory).run(inputs, {});
    backend->take_counts();
    const std::vector<Data> got = execution->run(inputs, {});
    for (size_t i = 0; i < want.size(); ++i)
      EXPECT_TRUE(is_close(got[i].tensor(), want[i].tensor(), 0)) << "output " << i << " for " << to_string(rows);
    return backend->take_counts();
  }

  MemoryBudget memory;
  std::shared_ptr<CountingBackend> backend = std::make_shared<CountingBackend>();
  Program program;
  std::optional<Execution> execution;
};

Value* mix_columns(Builder& b, Value* x) { return softmax(b, x, -1); }

Value* column_maxima(Builder& b, Value* x) { return reduce(b, ReduceKind::kMax, x, {0}); }

TEST(Preparation, AGrowingPastReachesOnlyTheStepsThatReadIt) {
  Scheduled decoder(2, [](Builder& b, const Values& x) {
    Value* y = x[0];
    for (int layer = 0; layer < 5; ++layer) {
      Value* present = concat(b, {x[1], mix_columns(b, y)}, 0);
      y = mix_columns(b, add(b, y, column_maxima(b, present)));
    }
    return Values{y};
  });
  const Preparations all = decoder.run({3, 0});
  EXPECT_EQ(all.at("Softmax"), 10);
  EXPECT_EQ(decoder.run({1, 3}), all);
  Preparations of_the_past = all;
  std::erase_if(of_the_past,
                [](const auto& entry) { return entry.first != "Concat" && !entry.first.starts_with("Reduce"); });
  ASSERT_EQ(of_the_past.size(), 2);
  for (int64_t past = 4; past < 100; ++past) EXPECT_EQ(decoder.run({1, past}), of_the_past);
  EXPECT_EQ(decoder.run({1, 99}), Preparations());
}

TEST(Preparation, FollowsASizeThatOnlyAnAttributeHolds) {
  Scheduled window(2, [](Builder& b, const Values& x) {
    return Values{mix_columns(b, x[0]), slice_axis(b, x[0], 1, min(x[1]->shape()[0], 4), 2)};
  });
  window.run({5, 1});
  EXPECT_EQ(window.run({5, 2}), (Preparations{{"Slice", 1}}));
  EXPECT_EQ(window.run({5, 4}), (Preparations{{"Slice", 1}}));
  EXPECT_EQ(window.run({5, 9}), Preparations());
}

TEST(Preparation, ChecksGuardsThatNoStepDependsOn) {
  Scheduled guarded(2, [](Builder& b, const Values& x) {
    b.require(less(x[1]->shape()[0], 5), "too many rows");
    return Values{mix_columns(b, x[0])};
  });
  guarded.run({2, 4});
  EXPECT_THROW(guarded.execution->run(Scheduled::feeds({2, 5}), {}), InputError);
}

TEST(Preparation, RoomToGrowDoesNotPassTheMemoryLimit) {
  constexpr int64_t kRows = 1000;
  const auto function = [](Builder& b, const Values& x) { return Values{column_maxima(b, mix_columns(b, x[0]))}; };
  // The arena holds one tensor and as much scratch memory.
  Scheduled tight(1, function, 2 * kRows * Scheduled::kWidth * sizeof(float) + 1000);
  for (int64_t rows = kRows - 5; rows <= kRows; ++rows)
    EXPECT_NO_THROW(tight.execution->run(Scheduled::feeds({rows}), {}));
}

// One of: a step, a step or a view that holds a size in an attribute, and a step that begins a new stage.
Value* random_step(Builder& b, std::mt19937& engine, const Values& earlier) {
  const auto pick = [&] { return earlier[engine() % earlier.size()]; };
  Value* x = pick();
  Value* other = pick();
  const Dim rows = x->shape()[0];
  const Dim size = other->shape()[0];
  const Dim few = min(size, 3);
  switch (engine() % 8) {
    case 0:
      return mix_columns(b, x);
    case 1:
      return slice_axis(b, concat(b, {x, other}, 0), 0, 0, min(rows + size, 500));
    case 2:
      return add(b, x, reduce(b, ReduceKind::kSum, other, {0}));
    case 3:
      return slice_axis(b, x, 0, min(few, rows), rows - min(few, rows));
    case 4:
      return pad(b, slice_axis(b, x, 1, few, 5), {0, 3 - few}, {0, few});
    case 5:
      return reduce(b, ReduceKind::kSum, x, {0});
    case 6: {
      Value* found = nonzero(b, relu(b, sub(b, slice_axis(b, other, 1, 0, 1), 0.12)));
      return slice_axis(b, x, 0, 0, min(rows, found->shape()[0]));
    }
    default:
      return relu(b, x);
  }
}

TEST(Preparation, AnySeriesOfSizesGivesWhatFreshExecutionsDo) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 engine(seed);
    Scheduled random(3, [&](Builder& b, const Values& inputs) {
      Values values = inputs;
      for (int i = 0; i < 14; ++i) values.push_back(random_step(b, engine, values));
      Values outputs{values[3 + engine() % 14]};
      for (Value* value : values) {
        if (value->users.empty()) outputs.push_back(value);
      }
      return outputs;
    });
    Sizes rows{2, 40, 1};
    for (unsigned run = 0; run < 30; ++run) {
      int64_t& changed = rows[engine() % rows.size()];
      const std::array<int64_t, 7> choices{0, 1, changed, changed + 1, changed + 3, changed * 7 / 8, 90};
      changed = choices[engine() % choices.size()];
      random.run(rows, engine() % 2);
    }
  }
}

TEST(ArenaBuffer, ASizeThatCreepsUpIsSeldomPlacedAgain) {
  ArenaBuffer buffer;
  int placings = 0;
  for (int64_t bytes = 256; bytes <= 256 * 4096; bytes += 256) {
    if (buffer.resize(bytes)) continue;
    ArenaLayout layout;
    buffer.place(layout, true);
    ASSERT_GE(layout.peak(), bytes);
    ASSERT_LE(layout.peak(), bytes + bytes / 8 + 1024);
    ++placings;
  }
  EXPECT_LT(placings, 64);
  EXPECT_FALSE(buffer.resize(256 * 2048));
}

}  // namespace
}  // namespace redpoll::test
