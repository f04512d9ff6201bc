// Leaving Python for the engine, and coming back, in a process that may be exiting.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <optional>

#include "base/watch.hpp"

namespace redpoll {

namespace nb = nanobind;

/// Has the engine come to rest before the process destroys its static objects.
void stop_engine_at_exit();

[[noreturn]] void sleep_for_ever();

/// Calls into Python. Once that is finalizing, it ends any other thread that asks for the GIL by unwinding its stack,
/// which C++ frames do not survive. Such a thread sleeps here instead until the process ends, as from Python 3.14 on.
template <class Call>
decltype(auto) call_python(const Call& call) {
  try {
    return call();
  } catch (...) {
    if (!std::current_exception()) sleep_for_ever();  // No C++ exception is the cause.
    throw;
  }
}

/// While this lives, other Python threads run, and a signal, the timeout or the cancellation can stop this one.
class InEngine {
 public:
  explicit InEngine(std::optional<double> timeout = {}, const Cancellation* cancellation = nullptr);
  ~InEngine();
  InEngine(const InEngine&) = delete;
  InEngine& operator=(const InEngine&) = delete;

 private:
  Watch until_exit_;
  Watch watch_;
  PyThreadState* thread_;
};

/// While this lives, a thread that is in the engine holds the GIL.
class InPython {
 public:
  InPython();
  ~InPython();
  InPython(const InPython&) = delete;
  InPython& operator=(const InPython&) = delete;

 private:
  PyGILState_STATE state_;
};

}  // namespace redpoll
