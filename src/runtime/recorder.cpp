#include "runtime/recorder.hpp"

namespace redpoll {
namespace {

thread_local Recorder* active = nullptr;

}  // namespace

Recorder::Recorder() { active = this; }
Recorder::~Recorder() { active = nullptr; }
Recorder* Recorder::current() { return active; }

void Recorder::begin(const Program::Step& step, const Task& task, const Call& call) {
  open_.emplace_back(records_.size(), now());
  Record record{.method = task.method,
                .float_operations = task.float_operations,
                .integer_operations = task.integer_operations,
                .stored_bytes = task.stored_bytes};
  for (const TensorRef* input : call.inputs) record.inputs.push_back(*input);
  for (const TensorRef* output : call.outputs) record.outputs.push_back(*output);
  open(step, std::move(record));
}

void Recorder::begin(const Program::Step& dynamic_step) {
  open_.emplace_back(records_.size(), now());
  open(dynamic_step, {.method = "dynamic"});
}

void Recorder::open(const Program::Step& step, Record record) {
  record.op = step.op;
  record.note = step.note;
  record.fallback = step.fallback;
  record.origins = step.absorbed;
  record.origins.insert(record.origins.begin(), step.origin);
  records_.push_back(std::move(record));
  records_.back().start = now();
}

void Recorder::add_device_work(std::vector<Record> work) {
  const size_t present = open_.back().first;
  records_[present].is_on_device = true;
  for (Record& record : work) {
    record.start += records_[present].start;
    record.is_on_device = true;
    records_[present].seconds -= record.seconds;
    records_.push_back(std::move(record));
  }
}

void Recorder::end() {
  const double time = now();
  const auto [index, entered] = open_.back();
  open_.pop_back();
  records_[index].seconds += time - records_[index].start;
  if (!open_.empty()) records_[open_.back().first].seconds -= time - entered;
}

}  // namespace redpoll
