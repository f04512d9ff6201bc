#include "nnapi/event.hpp"

#include <future>
#include <system_error>

#include "base/os/machine.hpp"

using namespace redpoll;
using namespace redpoll::nnapi;

namespace {

int duplicate(int fd) {
  try {
    return duplicate_descriptor(fd);
  } catch (const std::system_error&) {
    fail<ModelError>("the descriptor {} cannot be duplicated", fd);
  }
}

int wait_for_fence(int fd) { return wait_until_readable(fd) ? ANEURALNETWORKS_NO_ERROR : ANEURALNETWORKS_OP_FAILED; }

}  // namespace

ANeuralNetworksEvent ANeuralNetworksEvent::start(std::function<int()> work) {
  return {
      [result = std::async(std::launch::async, std::move(work)).share()] { return std::shared_future(result).get(); }};
}

int ANeuralNetworksEvent_createFromSyncFenceFd(int fd, ANeuralNetworksEvent** event) {
  return result_of(__func__, [&] {
    expect_given(event);
    *event = nullptr;
    const std::shared_ptr<const int> fence(new int(duplicate(fd)), [](const int* own) {
      close_descriptor(*own);
      delete own;
    });
    *event = new ANeuralNetworksEvent{[fence] { return wait_for_fence(*fence); }, fence};
  });
}

int ANeuralNetworksEvent_getSyncFenceFd(const ANeuralNetworksEvent* event, int* fd) {
  return result_of(__func__, [&] {
    expect_given(fd);
    *fd = -1;
    expect_given(event);
    validate(event->fence != nullptr, "the event has no fence");
    *fd = duplicate(*event->fence);
  });
}

int ANeuralNetworksEvent_wait(ANeuralNetworksEvent* event) {
  int result = ANEURALNETWORKS_NO_ERROR;
  const int own = result_of(__func__, [&] {
    expect_given(event);
    result = event->wait();
  });
  return own != ANEURALNETWORKS_NO_ERROR ? own : result;
}

void ANeuralNetworksEvent_free(ANeuralNetworksEvent* event) {
  if (event != nullptr && !event->fence) event->wait();
  delete event;
}
