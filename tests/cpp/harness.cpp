#include "harness.hpp"

#include <cmath>
#include <random>

#include "api/devices.hpp"
#include "backends/cpu/cpu_backend.hpp"
#include "runtime/recorder.hpp"

namespace redpoll::test {

std::vector<Isa> runnable_isas() {
  std::vector<Isa> isas(kIsas.begin(), kIsas.end());
  std::erase_if(isas, [](Isa isa) { return !can_run(isa); });
  return isas;
}

std::optional<Way> tested_device() {
  const char* name = std::getenv("REDPOLL_TEST_DEVICE");
  return name != nullptr ? std::optional(Way(runnable_isas().back(), name)) : std::nullopt;
}

std::vector<Way> ways() {
  if (const std::optional<Way> device = tested_device()) return {*device};
  const std::vector<Isa> isas = runnable_isas();
  return {isas.begin(), isas.end()};
}

Tensor random_tensor(const Sizes& shape, unsigned seed, DType dtype, double low, double high) {
  if (low == high) {
    low = is_float(dtype) ? -1 : static_cast<double>(lowest_integer(dtype));
    high = is_float(dtype) ? 1 : static_cast<double>(highest_integer(dtype));
  }
  std::mt19937 engine(seed);
  std::vector<double> values(checked_count(shape));
  for (double& value : values) {
    const double fraction = std::ldexp(static_cast<double>(engine()), -32);
    value = is_float(dtype) ? low + fraction * (high - low) : std::floor(low + fraction * (high + 1 - low));
  }
  return tensor_of(dtype, shape, values);
}

Tensor tensor_of(DType dtype, const Sizes& shape, const std::vector<double>& values) {
  Tensor tensor(dtype, shape);
  if (tensor.size() != values.size()) throw std::logic_error("the test gives the wrong number of values");
  narrow(values.data(), std::ssize(values), dtype, tensor.data(), 0);
  return tensor;
}

std::vector<double> values_of(const Tensor& tensor) { return TensorRef(tensor).to_vector<double>(); }

Compiled::Compiled(const Function& function, const Tensors& examples, const std::optional<Way>& way,
                   const std::vector<int>& symbolic_axes, int threads, bool uses_bfloats) {
  static ThreadPool pool(3);  // More than the machine may have cores.
  Graph graph;
  Target target{MemoryBudget(0)};
  if (way && way->is_gpu()) {
    backend = make_backend(way->device, way->precision, way->isa, threads, target.memory);
  } else if (way) {
    backend = std::make_shared<cpu::CpuBackend>(way->isa, Threads(threads, &pool), target.memory, uses_bfloats, true);
  }
  target.backend = backend;
  Builder builder(graph, target.memory);
  builder.set_origin(std::make_shared<Origin>(Origin{"Test", "subject"}));
  for (const Tensor& example : examples) {
    Shape shape = to_shape(example.shape());
    for (const int axis : symbolic_axes) {
      if (axis < std::ssize(shape)) shape[axis] = builder.new_extent();
    }
    graph.add_input(Type::tensor(example.dtype(), shape));
  }
  graph.add_output(
      lower(builder, graph.inputs(), 1, [function](Builder& b, const Values& x) { return Values{function(b, x)}; })[0]);
  plan = std::make_unique<Plan>(graph, target);
}

Tensor Compiled::operator()(const Tensors& inputs, Segments segments) const {
  const FlushDenormals flush;
  return plan->run(std::vector<Data>(inputs.begin(), inputs.end()), {}, segments)[0].tensor();
}

std::vector<std::string> Compiled::methods(const Tensors& inputs) const {
  Recorder recorder;
  (*this)(inputs);
  std::vector<std::string> names;
  for (const auto& record : recorder.records()) names.emplace_back(record.method);
  return names;
}

Tensor evaluate(const Function& function, const Tensors& inputs) {
  return Compiled(function, inputs, std::nullopt, {0, 1, 2, 3, 4})(inputs);
}

testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) {
    return testing::AssertionFailure() << text("got {}{}, want {}{}", name_of(got.dtype()), to_string(got.shape()),
                                               name_of(want.dtype()), to_string(want.shape()));
  }
  const std::vector<double> actual = values_of(got);
  const std::vector<double> expected = values_of(want);
  std::vector<double> sizes{0};
  for (const double value : expected) sizes.push_back(std::isfinite(value) ? std::abs(value) : 0);
  const auto typical = sizes.begin() + std::ssize(sizes) * 3 / 4;
  std::ranges::nth_element(sizes, typical);
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    if (std::isfinite(expected[i]) &&
        std::abs(actual[i] - expected[i]) <= tolerance * std::max(*typical, std::abs(expected[i])))
      continue;
    return testing::AssertionFailure() << text("element {} of {} is {}, want {}", i, to_string(got.shape()), actual[i],
                                               expected[i]);
  }
  return testing::AssertionSuccess();
}

void expect_matches_plain(const Function& function, const Tensors& inputs, double tolerance,
                          const std::vector<std::string>& steps) {
  const Tensor want = Compiled(function, inputs, std::nullopt)(inputs);
  for (const Way& way : ways()) {
    for (const int threads : {1, 3}) {
      const Compiled fast(function, inputs, way, {}, threads);
      EXPECT_TRUE(is_close(fast(inputs), want, tolerance)) << way.name() << ", threads: " << threads;
      if (way.is_gpu()) break;
      EXPECT_TRUE(steps.empty() || fast.steps() == steps) << "the steps are " << join(fast.steps());
    }
  }
}

void expect_kernels_match_plain(const Function& function, const Tensors& inputs, double tolerance) {
  expect_matches_plain(function, inputs, tolerance);
  const Compiled fast(function, inputs, runnable_isas().back());
  EXPECT_EQ(std::ranges::count(fast.methods(inputs), "plain"), 0) << "the steps are " << join(fast.steps());
}

testing::AssertionResult mentions(const std::string& message, const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (message.find(word) == std::string::npos)
      return testing::AssertionFailure() << "'" << word << "' is not in: " << message;
  }
  return testing::AssertionSuccess();
}

}  // namespace redpoll::test
