#pragma once

#include "nnapi/deadline.hpp"
#include "nnapi/memory.hpp"

namespace redpoll::nnapi {

/// What stands behind an execution's handle: its buffers and settings, and the outcome of its last computation.
class Request {
 public:
  struct Argument {
    OperandType type;
    std::span<std::byte> buffer;  ///< With no address if the operand is left out.
    std::shared_ptr<Block> block;
    std::vector<int64_t> result_shape;
    bool is_too_short = false;
  };

  struct Settings {
    bool allows_padding = false;
    bool is_reusable = false;
    bool is_measured = false;
    uint64_t timeout = 0;
    uint64_t loop_timeout = kDefaultLoopTimeout;
  };

  explicit Request(std::shared_ptr<const Compiled> compiled);

  const Compiled& compiled() const { return *compiled_; }

  /// These throw BAD_STATE once a computation has begun.
  Settings& settings();
  void bind(Direction direction, int64_t index, const ANeuralNetworksOperandType* type, std::span<std::byte> buffer);
  void bind(Direction direction, int64_t index, const ANeuralNetworksOperandType* type, std::shared_ptr<Block> block,
            size_t offset, size_t length);

  bool has_arguments() const;
  bool knows_output_sizes() const;

  /// Claims the request for one computation. Throws if it is busy, used up or incomplete.
  void begin();

  /// Follows `begin`, on any thread, and returns the result code. `wait` comes first, and may throw; it returns a
  /// further deadline.
  int compute(const char* function, FunctionRef<uint64_t()> wait);

  /// These throw BAD_STATE unless a computation has ended and told the outputs' shapes.
  const Argument& result(int64_t output) const;
  uint64_t duration(bool includes_waiting) const;

 private:
  enum class State { kPreparing, kComputing, kSucceeded, kTooShort, kFailed };

  std::vector<std::optional<Argument>>& arguments(Direction direction) {
    return direction == Direction::kInput ? inputs_ : outputs_;
  }
  Argument describe_argument(Direction direction, int64_t index, const ANeuralNetworksOperandType* type);
  void accept(Direction direction, int64_t index, Argument argument);
  Tensor feed_of(const Argument& input) const;
  bool is_direct(const Argument& output) const;
  void run();
  void deliver(const std::vector<Data>& results);

  std::shared_ptr<const Compiled> compiled_;
  std::vector<std::optional<Argument>> inputs_;
  std::vector<std::optional<Argument>> outputs_;
  Settings settings_;
  std::atomic<State> state_ = State::kPreparing;
  uint64_t deadline_ = kNever;
  uint64_t begun_ = 0;
  uint64_t started_ = 0;  // After any waiting.
  uint64_t ended_ = 0;
};

}  // namespace redpoll::nnapi
