#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "runtime/program.hpp"

namespace redpoll {

/// While it lives, notes each step that this thread executes, those of nested plans too.
class Recorder {
 public:
  struct Record {
    std::string_view op;
    std::string_view method;
    std::string_view note;
    std::string_view fallback;
    std::vector<OriginPtr> origins;
    std::vector<TensorRef> inputs;  ///< For their types and shapes alone.
    std::vector<TensorRef> outputs;
    double float_operations = 0;
    double integer_operations = 0;
    std::optional<int64_t> stored_bytes;
    double start = 0;
    double seconds = 0;  ///< Without the steps inside it.
    bool is_on_device = false;
  };

  Recorder();
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Null unless this thread is recording.
  static Recorder* current();

  void begin(const Program::Step& step, const Task& task, const Call& call);
  void begin(const Program::Step& dynamic_step);
  void end();
  /// Notes that the present step has given `work` to a device. Its starts count from that of the step.
  void add_device_work(std::vector<Record> work);

  const std::vector<Record>& records() const { return records_; }

 private:
  double now() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - origin_).count(); }
  void open(const Program::Step& step, Record record);

  std::chrono::steady_clock::time_point origin_ = std::chrono::steady_clock::now();
  std::vector<Record> records_;
  std::vector<std::pair<size_t, double>> open_;  // Each step that has not ended, and when its bookkeeping began.
};

}  // namespace redpoll
