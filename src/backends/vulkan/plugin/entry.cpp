// The table that the engine calls. No exception leaves it.
#include <redpoll/export.h>

#include <cstdio>

#include "backends/vulkan/plugin/commands.hpp"

namespace redpoll::vulkan::plugin {
namespace {

thread_local char last_failure[256];

template <class Action>
Status guarded(const Action& action) noexcept {
  const auto failed = [](Status status, const std::exception& error) {
    std::snprintf(last_failure, sizeof last_failure, "%s", error.what());
    return status;
  };
  try {
    action();
    return Status::kOk;
  } catch (const Failure& error) {
    return failed(error.status, error);
  } catch (const std::bad_alloc& error) {
    return failed(Status::kOutOfMemory, error);
  } catch (const std::exception& error) {
    return failed(Status::kFailed, error);
  }
}

Status list_adapters(const Adapter** first, std::size_t* count) {
  return guarded([&] {
    *first = Instance::get().adapters.data();
    *count = Instance::get().adapters.size();
  });
}

Status open_device(std::size_t adapter, Device** device) {
  return guarded([&] { *device = new Device(adapter); });
}

Status allocate(Device* device, std::int64_t bytes, Memory memory, Buffer** buffer, void** mapped) {
  return guarded([&] {
    *buffer = new Buffer(*device, bytes, memory);
    *mapped = (*buffer)->mapped;
  });
}

Status compile(Device* device, const char* shader, const std::int32_t* constants, std::size_t count,
               Pipeline** pipeline) {
  return guarded([&] { *pipeline = &device->pipeline(shader, {constants, count}); });
}

Status record(Device* device, const Command* first, std::size_t count, bool is_timed, Commands** commands) {
  return guarded([&] { *commands = new Commands(*device, {first, count}, is_timed); });
}

Status wait_for(Commands* commands, std::int64_t nanoseconds) {
  bool has_ended = true;
  const Status status = guarded([&] { has_ended = commands->wait(nanoseconds); });
  return has_ended ? status : Status::kPending;
}

constexpr Api kApi{
    .version = REDPOLL_VERSION,
    .last_error = []() -> const char* { return last_failure; },
    .adapters = list_adapters,
    .open = open_device,
    .close = [](Device* device) { delete device; },
    .allocate = allocate,
    .release = [](Buffer* buffer) { delete buffer; },
    .compile = compile,
    .record = record,
    .submit = [](Commands* commands) { return guarded([&] { commands->submit(); }); },
    .wait = wait_for,
    .end_times = [](Commands* commands, double* seconds) { return guarded([&] { commands->end_times(seconds); }); },
    .discard = [](Commands* commands) { delete commands; },
};

}  // namespace

extern "C" REDPOLL_API const Api* redpoll_vulkan_api() { return &kApi; }

}  // namespace redpoll::vulkan::plugin
