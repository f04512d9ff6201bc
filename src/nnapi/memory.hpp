#pragma once

#include <atomic>

#include "nnapi/compilation.hpp"

namespace redpoll::nnapi {

/// One input or output of one compilation.
struct Role {
  bool operator==(const Role& other) const {
    return compiled.lock() == other.compiled.lock() && direction == other.direction && index == other.index;
  }

  std::weak_ptr<const Compiled> compiled;
  Direction direction;
  int64_t index;
};

/// Models and executions share it, so it may outlast its handle.
struct Block {
  /// Throws ModelError unless the part lies inside, and may be read for an input or written for an output.
  std::span<std::byte> part(size_t offset, size_t length, Direction direction) const;

  std::shared_ptr<void> bytes;
  size_t size = 0;
  bool is_readable = true;
  bool is_writable = true;

  /// Only for memory from a description, which has no value until something has been written to it.
  std::optional<OperandType> type;
  std::vector<Role> roles;
  std::atomic<bool> has_value = true;
};

}  // namespace redpoll::nnapi

struct ANeuralNetworksMemory {
  std::shared_ptr<redpoll::nnapi::Block> block = std::make_shared<redpoll::nnapi::Block>();
};
