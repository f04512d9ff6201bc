#pragma once

#include <redpoll/run_options.hpp>

#include <deque>
#include <memory>

#include "base/fork_safe_lock.hpp"
#include "onnxruntime/key_value_pairs.hpp"

namespace redpoll::ort {

/// The entry that says where the external data of a model given as bytes lies.
inline constexpr const char* kDataFolderKey = "session.model_external_initializers_file_folder_path";

struct OrtSessionOptions {
  int threads = 0;
  bool uses_global_pool = false;
  std::map<std::string, int64_t> fixed_sizes;
  Entries entries;

  // These are only read back.
  ExecutionMode execution_mode = ExecutionMode::kSequential;
  bool has_memory_pattern = true;
};

/// A flag that any thread may set and clear. A run that has seen it set stops, even if it is cleared a moment later.
class Termination {
 public:
  /// Programs call this from signal handlers, so it takes no lock.
  void set() { current_.load()->cancel(); }
  void clear();

  /// For a run that starts now.
  std::shared_ptr<const Cancellation> cancellation() const { return {all_, current_.load()}; }

 private:
  // A cancellation cannot be undone, so clearing starts another. The spent ones stay, at a byte each.
  std::shared_ptr<std::deque<Cancellation>> all_ = std::make_shared<std::deque<Cancellation>>(1);
  std::atomic<Cancellation*> current_ = &all_->front();
  ForkSafeLock lock_;
};

struct OrtRunOptions {
  Termination termination;

  // These are only read back.
  Entries entries;
  int log_verbosity = 0;
  int log_severity = -1;
  std::string tag;
};

}  // namespace redpoll::ort
