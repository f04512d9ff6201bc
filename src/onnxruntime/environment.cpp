#include "onnxruntime/environment.hpp"

#include <mutex>

#include "base/fork_safe_lock.hpp"

namespace redpoll::ort {
namespace {

OrtEnv environment;
ForkSafeLock environment_lock;

OrtEnv* share_environment(const OrtThreadingOptions* global_pool) {
  const std::lock_guard lock(environment_lock);
  if (environment.references++ == 0)
    environment.global_pool = global_pool != nullptr ? std::optional(*global_pool) : std::nullopt;
  return &environment;
}

}  // namespace

void CreateEnv(LogLevel /*level*/, const char* /*id*/, OrtEnv*& out) { out = share_environment(nullptr); }

void CreateEnvWithCustomLogger(Logger /*logger*/, void* /*context*/, LogLevel level, const char* id, OrtEnv*& out) {
  CreateEnv(level, id, out);
}

void CreateEnvWithGlobalThreadPools(LogLevel /*level*/, const char* /*id*/, const OrtThreadingOptions& threading,
                                    OrtEnv*& out) {
  out = share_environment(&threading);
}

void CreateEnvWithCustomLoggerAndGlobalThreadPools(Logger /*logger*/, void* /*context*/, LogLevel level, const char* id,
                                                   const OrtThreadingOptions& threading, OrtEnv*& out) {
  CreateEnvWithGlobalThreadPools(level, id, threading, out);
}

void CreateEnvWithOptions(const OrtEnvCreationOptions& options, OrtEnv*& out) {
  out = share_environment(options.threading);
}

void ReleaseEnv(OrtEnv* env) noexcept {
  const std::lock_guard lock(environment_lock);
  if (env != nullptr && env->references > 0) --env->references;
}

void CreateThreadingOptions(OrtThreadingOptions*& out) { out = new OrtThreadingOptions; }
void SetGlobalIntraOpNumThreads(OrtThreadingOptions& options, int threads) { options.threads = threads; }

void GetAvailableProviders(char**& names, int& count) {
  static char name[] = "CPUExecutionProvider";
  static char* list[] = {name};
  names = list;
  count = 1;
}

}  // namespace redpoll::ort
