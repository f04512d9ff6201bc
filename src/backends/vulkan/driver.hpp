// The engine's side of the plugin: finding a GPU, and owning what lies on it.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/vulkan/plugin_api.hpp"
#include "base/memory.hpp"

namespace redpoll::vulkan {

struct Adapter {
  size_t number;     ///< The plugin's.
  std::string name;  ///< No two have the same.
  DeviceTraits traits;
};

std::string_view name_of(DeviceTraits::Kind kind);

/// The likeliest to be fast first. Empty if the plugin or a driver is missing.
std::vector<Adapter> usable_adapters();

/// The first of those whose name holds `part`, in either case. For no part, the first that is hardware.
/// Throws UnsupportedError, which says what is missing.
Adapter find_adapter(std::string_view part);

/// False in a child that was forked once the plugin was loaded, and while the process ends. The driver's threads and
/// data are then gone, so what lies on a device is left there.
bool can_call_driver();

/// An open device. It stays open for later models, with its pipelines, unless it is lost.
///
/// Whatever calls the driver throws LimitError if memory runs out, and UnsupportedError if the device is lost.
class Gpu {
 public:
  static std::shared_ptr<const Gpu> open(const Adapter& adapter);

  explicit Gpu(Adapter adapter);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  const DeviceTraits& traits() const { return adapter_.traits; }
  plugin::Pipeline* compile(const char* shader, std::span<const int> constants) const;

  /// Throws UnsupportedError if the device is lost, or this is a forked child.
  void check_usable() const;

 private:
  friend class Buffer;
  friend class Commands;

  void check(plugin::Status status) const;

  Adapter adapter_;
  plugin::Device* device_ = nullptr;
  mutable std::atomic<bool> is_lost_ = false;
};

/// It counts against the model's memory limit.
class Buffer {
 public:
  Buffer(std::shared_ptr<const Gpu> gpu, const MemoryBudget& budget, int64_t bytes, plugin::Memory memory);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  int64_t bytes() const { return bytes_; }
  /// No other buffer ever has the same, where an address may return.
  uint64_t serial() const { return serial_; }
  std::byte* mapped() const { return static_cast<std::byte*>(mapped_); }
  plugin::Range range(int64_t offset, int64_t bytes) const { return {buffer_, offset, bytes}; }
  plugin::Range whole() const { return range(0, bytes_); }

 private:
  std::shared_ptr<const Gpu> gpu_;
  Reservation reservation_;
  int64_t bytes_;
  uint64_t serial_;
  plugin::Buffer* buffer_ = nullptr;
  void* mapped_ = nullptr;
};

using BufferPtr = std::shared_ptr<const Buffer>;

inline plugin::Command copy_command(const plugin::Range& source, const plugin::Range& target) {
  return {nullptr, target, {source}};
}

/// Recorded commands. Their buffers must live while they are pending.
class Commands {
 public:
  Commands(std::shared_ptr<const Gpu> gpu, std::span<const plugin::Command> commands, bool is_timed = false);
  /// Waits for them.
  ~Commands();
  Commands(const Commands&) = delete;
  Commands& operator=(const Commands&) = delete;

  void submit();
  /// Meanwhile it throws as Watch::check does, and they are then still pending.
  void wait();

  /// See plugin::Api.
  std::vector<double> end_times() const;

 private:
  std::shared_ptr<const Gpu> gpu_;
  size_t count_;
  plugin::Commands* commands_ = nullptr;
  bool is_pending_ = false;
};

}  // namespace redpoll::vulkan
