// Builds small graphs, and holds the optimised plan of every backend against the plain evaluation.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <redpoll/device.hpp>

#include "base/os/machine.hpp"
#include "ops/builder/deferred.hpp"
#include "ops/core/window.hpp"
#include "runtime/plan.hpp"

namespace redpoll::test {

using Tensors = std::vector<Tensor>;
using Sizes = std::vector<int64_t>;

/// Builds one result from the graph's inputs.
using Function = std::function<Value*(Builder&, const Values&)>;

/// The instruction sets that this processor can run.
std::vector<Isa> runnable_isas();

/// A backend: the processor's with one instruction set, or that of a device.
struct Way {
  Way(Isa host, std::string name = "cpu") : isa(host), device(std::move(name)) {}

  bool is_gpu() const { return device != "cpu"; }
  std::string name() const { return is_gpu() ? device : std::string(name_of(isa)); }

  Isa isa;
  std::string device;
  Precision precision = Precision::kFloat32;
};

/// The device that REDPOLL_TEST_DEVICE names, such as "gpu:llvmpipe".
std::optional<Way> tested_device();

/// That device if there is one, and otherwise each instruction set.
std::vector<Way> ways();

/// The same for the same arguments. Integers take every value of their type unless the bounds say otherwise.
Tensor random_tensor(const Sizes& shape, unsigned seed = 0, DType dtype = DType::kFloat32, double low = 0,
                     double high = 0);

Tensor tensor_of(DType dtype, const Sizes& shape, const std::vector<double>& values);
std::vector<double> values_of(const Tensor& tensor);
inline Tensor floats(const Sizes& shape, const std::vector<double>& values) {
  return tensor_of(DType::kFloat32, shape, values);
}
inline Tensor integers(const Sizes& shape, const std::vector<double>& values) {
  return tensor_of(DType::kInt64, shape, values);
}

/// Plans for inputs like `examples`. Those of `symbolic_axes` that an input has can take any size.
struct Compiled {
  Compiled(const Function& function, const Tensors& examples, const std::optional<Way>& way,
           const std::vector<int>& symbolic_axes = {}, int threads = 1, bool uses_bfloats = false);

  Tensor operator()(const Tensors& inputs, Segments segments = {}) const;
  std::vector<std::string> steps() const { return step_names(plan->program()); }

  PageStore* page_store() const { return backend ? backend->page_store() : nullptr; }

  /// That of the first step.
  std::string method(const Tensors& inputs) const { return methods(inputs).at(0); }
  std::vector<std::string> methods(const Tensors& inputs) const;

  std::shared_ptr<const Backend> backend;
  std::unique_ptr<Plan> plan;
};

/// The plain evaluation, with every extent symbolic.
Tensor evaluate(const Function& function, const Tensors& inputs);

/// Each element within `tolerance` times the size of a typical one, or of itself if that is larger. NaN matches NaN.
testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance);

/// In all the `ways`, with one thread and with three. `steps`, if given, is what the processor's plan must consist of.
void expect_matches_plain(const Function& function, const Tensors& inputs, double tolerance = 1e-5,
                          const std::vector<std::string>& steps = {});

/// The same, where no step may fall back on the plain evaluation.
void expect_kernels_match_plain(const Function& function, const Tensors& inputs, double tolerance = 1e-5);

/// A fixture that draws sizes, windows and tensors, the same ones on every run.
class Seeded : public testing::Test {
 protected:
  int64_t any(const Sizes& options) { return options[engine_() % options.size()]; }
  Tensor random(const Sizes& shape) { return random_tensor(shape, engine_()); }

  static Window square(int64_t taps, int64_t stride = 1) {
    Window window({taps, taps});
    window.stride = {stride, stride};
    window.pad_begin = window.pad_end = Shape(2, taps / 2);
    return window;
  }

  Window random_window(int rank) {
    Window window(Extents::filled(rank, 1));
    for (int axis = 0; axis < rank; ++axis) {
      window.size[axis] = rank == 3 ? any({1, 2}) : any({1, 2, 3, 3, 3, 5, 7});
      window.stride[axis] = any({1, 1, 2, 3});
      window.dilation[axis] = any({1, 1, 1, 2});
      window.pad_begin[axis] = any({0, window.size[axis] / 2, window.size[axis] - 1});
      window.pad_end[axis] = any({0, window.size[axis] / 2});
    }
    return window;
  }

  Tensor image_for(const Window& window, int64_t channels) {
    Sizes shape{any({1, 2})};
    for (int axis = 0; axis < window.rank(); ++axis)
      shape.push_back(window.span(axis) + any({0, 1, 4, axis + 1 == window.rank() ? 19 : 2}));
    shape.push_back(channels);
    return random(shape);
  }

  Tensor weights_for(const Window& window, int64_t filters, int64_t depth) {
    Sizes shape = window.size.to_vector();
    shape.insert(shape.begin(), filters);
    shape.push_back(depth);
    return random(shape);
  }

 private:
  std::mt19937 engine_{7};
};

/// The message of the error of type E that `action` throws, or a note that there was none.
template <class E>
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const E& error) {
    return error.what();
  }
  return "(no error)";
}

testing::AssertionResult mentions(const std::string& message, const std::vector<std::string>& words);

}  // namespace redpoll::test
