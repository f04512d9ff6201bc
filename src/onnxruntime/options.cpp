#include "onnxruntime/options.hpp"

#include <cstring>
#include <mutex>

#include "api/onnxruntime_terms.hpp"
#include "onnxruntime/status.hpp"

namespace redpoll::ort {
namespace {

void add_entry(Entries& entries, Text key, Text value) {
  if (key.empty()) fail<InputError>("the key is empty");
  if (key != kDataFolderKey && !honours_entry(key, value))
    fail<UnsupportedError>("Redpoll cannot honour the configuration entry {}={}", key, value);
  entries[std::string(key)] = value;
}

}  // namespace

// Of a session.

void CreateSessionOptions(OrtSessionOptions*& out) { out = new OrtSessionOptions; }
void CloneSessionOptions(const OrtSessionOptions& options, OrtSessionOptions*& out) {
  out = new OrtSessionOptions(options);
}
void SetIntraOpNumThreads(OrtSessionOptions& options, int threads) { options.threads = threads; }
void DisablePerSessionThreads(OrtSessionOptions& options) { options.uses_global_pool = true; }
void EnableMemPattern(OrtSessionOptions& options) { options.has_memory_pattern = true; }
void DisableMemPattern(OrtSessionOptions& options) { options.has_memory_pattern = false; }
void GetMemPatternEnabled(const OrtSessionOptions& options, int& out) { out = options.has_memory_pattern ? 1 : 0; }
void GetSessionExecutionMode(const OrtSessionOptions& options, ExecutionMode& out) { out = options.execution_mode; }

void SetSessionExecutionMode(OrtSessionOptions& options, ExecutionMode mode) {
  if (mode != ExecutionMode::kSequential && mode != ExecutionMode::kParallel)
    fail<InputError>("{} is no execution mode", static_cast<int>(mode));
  options.execution_mode = mode;
}

void SetSessionGraphOptimizationLevel(OrtSessionOptions& /*options*/, OptimizationLevel level) {
  using enum OptimizationLevel;
  if (level != kAll && (level < kNone || level > kLayout))
    fail<InputError>("{} is no optimization level", static_cast<int>(level));
}

void SetOptimizedModelFilePath(OrtSessionOptions& /*options*/, Path path) {
  if (!path.empty()) fail<UnsupportedError>("Redpoll writes no optimized model: it runs the file as it is");
}

void AddFreeDimensionOverrideByName(OrtSessionOptions& options, Text name, int64_t extent) {
  if (!name.empty() && extent >= 0) options.fixed_sizes[std::string(name)] = extent;
}

void SessionOptionsAppendExecutionProvider(OrtSessionOptions& /*options*/, Text name, Texts /*keys*/, Texts /*values*/,
                                           size_t /*count*/) {
  if (name != "CPU" && name != "CPUExecutionProvider")
    fail<InputError>("{} execution provider is not supported in this build", name);
}

void AddSessionConfigEntry(OrtSessionOptions& options, Text key, Text value) { add_entry(options.entries, key, value); }

void HasSessionConfigEntry(const OrtSessionOptions& options, Text key, int& out) {
  out = options.entries.contains(key) ? 1 : 0;
}

void GetSessionConfigEntry(const OrtSessionOptions& options, Text key, char* buffer, size_t& size) {
  const auto found = options.entries.find(key);
  if (found == options.entries.end()) fail<InputError>("there is no configuration entry {}", key);
  const size_t room = std::exchange(size, found->second.size() + 1);
  if (buffer == nullptr) return;
  if (room < size) fail<InputError>("the value needs {} bytes, but the buffer has {}", size, room);
  std::memcpy(buffer, found->second.c_str(), size);
}

// Of a run.

void Termination::clear() {
  const std::lock_guard lock(lock_);
  if (current_.load()->is_cancelled()) current_ = &all_->emplace_back();
}

void CreateRunOptions(OrtRunOptions*& out) { out = new OrtRunOptions; }
void RunOptionsSetTerminate(OrtRunOptions& options) { options.termination.set(); }
void RunOptionsUnsetTerminate(OrtRunOptions& options) { options.termination.clear(); }
void RunOptionsSetRunLogVerbosityLevel(OrtRunOptions& options, int level) { options.log_verbosity = level; }
void RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions& options, int& out) { out = options.log_verbosity; }
void RunOptionsSetRunLogSeverityLevel(OrtRunOptions& options, int level) { options.log_severity = level; }
void RunOptionsGetRunLogSeverityLevel(const OrtRunOptions& options, int& out) { out = options.log_severity; }
void RunOptionsSetRunTag(OrtRunOptions& options, const char* tag) { options.tag = tag != nullptr ? tag : ""; }
void RunOptionsGetRunTag(const OrtRunOptions& options, const char*& out) { out = options.tag.c_str(); }
void AddRunConfigEntry(OrtRunOptions& options, Text key, Text value) { add_entry(options.entries, key, value); }

const char* GetRunConfigEntry(const OrtRunOptions* options, const char* key) noexcept {
  return options != nullptr ? value_at(options->entries, key) : nullptr;
}

}  // namespace redpoll::ort
