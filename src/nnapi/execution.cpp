// The entry points of executions and bursts.
#include <mutex>

#include "nnapi/event.hpp"
#include "nnapi/request.hpp"

using namespace redpoll;
using namespace redpoll::nnapi;

// A computation on another thread shares the request, so the handle may be freed at any time.
struct ANeuralNetworksExecution {
  std::shared_ptr<Request> request;
};

// A compilation keeps its working memory from one execution to the next anyway, so a burst only enforces the rules.
struct ANeuralNetworksBurst {
  std::shared_ptr<const Compiled> compiled;
  std::mutex in_use;
};

namespace {

template <class Action>
int with_request(const char* function, const ANeuralNetworksExecution* execution, const Action& action) {
  return result_of(function, [&] {
    expect_given(execution);
    action(*execution->request);
  });
}

int bind_buffer(const char* function, ANeuralNetworksExecution* execution, Direction direction, int32_t index,
                const ANeuralNetworksOperandType* type, void* buffer, size_t length) {
  return with_request(function, execution, [&](Request& request) {
    request.bind(direction, index, type, list_of(static_cast<std::byte*>(buffer), length));
  });
}

int bind_memory(const char* function, ANeuralNetworksExecution* execution, Direction direction, int32_t index,
                const ANeuralNetworksOperandType* type, const ANeuralNetworksMemory* memory, size_t offset,
                size_t length) {
  return with_request(function, execution, [&](Request& request) {
    expect_given(memory);
    request.bind(direction, index, type, memory->block, offset, length);
  });
}

// `admit` may refuse the request.
int compute_here(const char* function, ANeuralNetworksExecution* execution, FunctionRef<void(Request&)> admit) {
  const int code = with_request(function, execution, [&](Request& request) {
    admit(request);
    request.begin();
  });
  return code != ANEURALNETWORKS_NO_ERROR ? code : execution->request->compute(function, [] { return kNever; });
}

ANeuralNetworksEvent* start(const char* function, const std::shared_ptr<Request>& request,
                            std::vector<ANeuralNetworksEvent> dependencies, uint64_t timeout) {
  auto event = std::make_unique<ANeuralNetworksEvent>();
  request->begin();
  try {
    *event = ANeuralNetworksEvent::start([=, dependencies = std::move(dependencies)]() mutable {
      return request->compute(function, [&] {
        // Letting go of them keeps a long chain of events from staying alive.
        for (const ANeuralNetworksEvent& dependency : std::exchange(dependencies, {}))
          expect(dependency.wait() == ANEURALNETWORKS_NO_ERROR, ANEURALNETWORKS_OP_FAILED, "a dependency has failed");
        return deadline_after(timeout);
      });
    });
  } catch (const std::exception&) {
    request->compute(function, []() -> uint64_t { throw; });  // Ends the computation that no thread took up.
    throw;
  }
  return event.release();
}

void report_fit(const Request::Argument& output) {
  expect(!output.is_too_short, ANEURALNETWORKS_OUTPUT_INSUFFICIENT_SIZE, "the output's buffer was too short");
}

}  // namespace

int ANeuralNetworksExecution_create(ANeuralNetworksCompilation* compilation, ANeuralNetworksExecution** execution) {
  return result_of(__func__, [&] {
    expect_given(compilation, execution);
    *execution = nullptr;
    *execution = new ANeuralNetworksExecution{std::make_shared<Request>(compilation->finished())};
  });
}

void ANeuralNetworksExecution_free(ANeuralNetworksExecution* execution) { delete execution; }

int ANeuralNetworksExecution_setInput(ANeuralNetworksExecution* execution, int32_t index,
                                      const ANeuralNetworksOperandType* type, const void* buffer, size_t length) {
  return bind_buffer(__func__, execution, Direction::kInput, index, type, const_cast<void*>(buffer), length);
}

int ANeuralNetworksExecution_setOutput(ANeuralNetworksExecution* execution, int32_t index,
                                       const ANeuralNetworksOperandType* type, void* buffer, size_t length) {
  return bind_buffer(__func__, execution, Direction::kOutput, index, type, buffer, length);
}

int ANeuralNetworksExecution_setInputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                const ANeuralNetworksOperandType* type,
                                                const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  return bind_memory(__func__, execution, Direction::kInput, index, type, memory, offset, length);
}

int ANeuralNetworksExecution_setOutputFromMemory(ANeuralNetworksExecution* execution, int32_t index,
                                                 const ANeuralNetworksOperandType* type,
                                                 const ANeuralNetworksMemory* memory, size_t offset, size_t length) {
  return bind_memory(__func__, execution, Direction::kOutput, index, type, memory, offset, length);
}

int ANeuralNetworksExecution_enableInputAndOutputPadding(ANeuralNetworksExecution* execution, bool enable) {
  return with_request(__func__, execution, [&](Request& request) {
    expect_state(!request.has_arguments(), "an input or an output has been set already");
    request.settings().allows_padding = enable;
  });
}

int ANeuralNetworksExecution_setReusable(ANeuralNetworksExecution* execution, bool reusable) {
  return with_request(__func__, execution, [&](Request& request) { request.settings().is_reusable = reusable; });
}

int ANeuralNetworksExecution_setMeasureTiming(ANeuralNetworksExecution* execution, bool measure) {
  return with_request(__func__, execution, [&](Request& request) {
    request.compiled().expect_device();
    request.settings().is_measured = measure;
  });
}

int ANeuralNetworksExecution_setTimeout(ANeuralNetworksExecution* execution, uint64_t duration) {
  return with_request(__func__, execution, [&](Request& request) {
    request.compiled().expect_device();
    request.settings().timeout = duration;
  });
}

int ANeuralNetworksExecution_setLoopTimeout(ANeuralNetworksExecution* execution, uint64_t duration) {
  return with_request(__func__, execution,
                      [&](Request& request) { request.settings().loop_timeout = std::min(duration, kMaxLoopTimeout); });
}

uint64_t ANeuralNetworks_getDefaultLoopTimeout() { return kDefaultLoopTimeout; }
uint64_t ANeuralNetworks_getMaximumLoopTimeout() { return kMaxLoopTimeout; }

int ANeuralNetworksExecution_compute(ANeuralNetworksExecution* execution) {
  return compute_here(__func__, execution, [](Request&) {});
}

int ANeuralNetworksExecution_burstCompute(ANeuralNetworksExecution* execution, ANeuralNetworksBurst* burst) {
  std::unique_lock<std::mutex> turn;
  return compute_here(__func__, execution, [&](Request& request) {
    expect_given(burst);
    validate(burst->compiled.get() == &request.compiled(), "the burst is for another compilation");
    turn = std::unique_lock(burst->in_use, std::try_to_lock);
    expect_state(turn.owns_lock(), "the burst is in use");
  });
}

int ANeuralNetworksExecution_startCompute(ANeuralNetworksExecution* execution, ANeuralNetworksEvent** event) {
  return result_of(__func__, [&, function = __func__] {
    expect_given(event);
    *event = nullptr;
    expect_given(execution);
    *event = start(function, execution->request, {}, 0);
  });
}

int ANeuralNetworksExecution_startComputeWithDependencies(ANeuralNetworksExecution* execution,
                                                          const ANeuralNetworksEvent* const* dependencies,
                                                          uint32_t dependency_count, uint64_t duration,
                                                          ANeuralNetworksEvent** event) {
  return result_of(__func__, [&, function = __func__] {
    expect_given(event);
    *event = nullptr;
    expect_given(execution);
    std::vector<ANeuralNetworksEvent> awaited;
    for (const ANeuralNetworksEvent* dependency : list_of(dependencies, dependency_count)) {
      expect_given(dependency);
      awaited.push_back(*dependency);
    }
    if (duration != 0) execution->request->compiled().expect_device();
    validate(execution->request->knows_output_sizes(), "an output has unknown dimensions");
    *event = start(function, execution->request, std::move(awaited), duration);
  });
}

int ANeuralNetworksExecution_getOutputOperandRank(ANeuralNetworksExecution* execution, int32_t index, uint32_t* rank) {
  return with_request(__func__, execution, [&](const Request& request) {
    expect_given(rank);
    *rank = request.result(index).result_shape.size();
    report_fit(request.result(index));
  });
}

int ANeuralNetworksExecution_getOutputOperandDimensions(ANeuralNetworksExecution* execution, int32_t index,
                                                        uint32_t* dimensions) {
  return with_request(__func__, execution, [&](const Request& request) {
    expect_given(dimensions);
    const Request::Argument& output = request.result(index);
    validate(!output.result_shape.empty(), "a scalar has no dimensions");
    std::ranges::copy(output.result_shape, dimensions);
    report_fit(output);
  });
}

int ANeuralNetworksExecution_getDuration(const ANeuralNetworksExecution* execution, int32_t code, uint64_t* duration) {
  return with_request(__func__, execution, [&](const Request& request) {
    expect_given(duration);
    *duration = UINT64_MAX;
    validate(code >= ANEURALNETWORKS_DURATION_ON_HARDWARE && code <= ANEURALNETWORKS_FENCED_DURATION_IN_DRIVER,
             "there is no DurationCode {}", code);
    *duration = request.duration(code == ANEURALNETWORKS_DURATION_IN_DRIVER);
  });
}

int ANeuralNetworksBurst_create(ANeuralNetworksCompilation* compilation, ANeuralNetworksBurst** burst) {
  return result_of(__func__, [&] {
    expect_given(compilation, burst);
    *burst = nullptr;
    *burst = new ANeuralNetworksBurst{compilation->finished()};
  });
}

void ANeuralNetworksBurst_free(ANeuralNetworksBurst* burst) { delete burst; }
