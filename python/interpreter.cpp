#include "interpreter.hpp"

#include <thread>

#include "base/os/machine.hpp"

namespace redpoll {
namespace {

using namespace std::chrono_literals;

Cancellation exiting;

// The threads of this process that work in the engine without the GIL. It only rises under the GIL.
std::atomic<int> working = 0;
int working_generation = 0;

void start_working() {
  if (std::exchange(working_generation, fork_generation()) != fork_generation()) working = 0;
  ++working;
}

// Runs Python's signal handlers, of which the one for Ctrl-C raises KeyboardInterrupt.
void handle_signals() {
  const InPython locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

// Python calls this last of all, so no thread can enter the engine again. One may be stuck on a file, or the like.
void stop_engine_at_exit() {
  Py_AtExit([] {
    exiting.cancel();
    const auto deadline = std::chrono::steady_clock::now() + 2s;
    while (working_generation == fork_generation() && working > 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
  });
}

void sleep_for_ever() {
  while (true) std::this_thread::sleep_for(1h);
}

InEngine::InEngine(std::optional<double> timeout, const Cancellation* cancellation)
    : until_exit_({.cancellation = &exiting}),
      watch_({std::optional<std::chrono::duration<double>>(timeout), cancellation}, handle_signals) {
  start_working();
  thread_ = PyEval_SaveThread();
}

InEngine::~InEngine() {
  --working;
  call_python([&] { PyEval_RestoreThread(thread_); });
}

InPython::InPython() {
  --working;
  state_ = call_python([] { return PyGILState_Ensure(); });
}

InPython::~InPython() {
  start_working();
  PyGILState_Release(state_);
}

}  // namespace redpoll
