#include "nnapi/deadline.hpp"

#include <chrono>

#include "nnapi/result.hpp"

namespace redpoll::nnapi {
namespace {

thread_local uint64_t loop_duration = kDefaultLoopTimeout;

struct ReadClock final : Operator {
  std::string_view name() const override { return "ReadClock"; }
  bool is_foldable() const override { return false; }
  void evaluate(const Call& call) const override { call.output().set(0, now()); }
};

struct WithinTime final : Operator {
  std::string_view name() const override { return "WithinTime"; }

  void evaluate(const Call& call) const override {
    check_deadline(call.input(1).get<uint64_t>(0) + loop_duration);
    call.output().set(0, call.input(0).get<int64_t>(0));
  }
};

}  // namespace

uint64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

uint64_t deadline_after(uint64_t timeout) {
  const uint64_t start = now();
  return timeout == 0 || timeout > kNever - start ? kNever : start + timeout;
}

void check_deadline(uint64_t deadline) {
  expect(now() < deadline, ANEURALNETWORKS_MISSED_DEADLINE_TRANSIENT, "the time is up");
}

void run_until(uint64_t deadline, FunctionRef<void()> action) {
  if (deadline == kNever) return action();
  try {
    const Watch watch({.timeout = std::chrono::duration<double, std::nano>(deadline - std::min(deadline, now()))});
    action();
  } catch (const LimitError&) {
    check_deadline(deadline);
    throw;
  }
}

void set_loop_timeout(uint64_t timeout) { loop_duration = timeout; }

Value* read_clock(Builder& b, Value* earlier) {
  return b.add(std::make_shared<ReadClock>(), {earlier}, DType::kUInt64, {});
}

Value* within_time(Builder& b, Value* condition, Value* start) {
  return b.add(std::make_shared<WithinTime>(), {condition, start}, DType::kBool, {});
}

}  // namespace redpoll::nnapi
