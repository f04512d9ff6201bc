// What the files of redpoll._native share.
#pragma once

#include <nanobind/nanobind.h>
#include <redpoll/redpoll.hpp>

#include "base/watch.hpp"

namespace redpoll {

namespace nb = nanobind;

/// While this lives, other Python threads run, and a signal, the timeout or the cancellation can stop this one.
struct InEngine {
  explicit InEngine(std::optional<double> timeout = {}, const Cancellation* cancellation = nullptr);

  Watch watch;
  nb::gil_scoped_release unlocked;
};

/// A numpy array that shares the elements.
nb::object array_from(const Tensor& tensor);

/// The fields of each StepProfile in order, the table, and the trace.
nb::tuple describe_profile(const std::vector<StepProfile>& steps);

void define_gguf(nb::module_& module);
void define_language(nb::module_& module);

}  // namespace redpoll
