// The boundary between the engine and libredpoll_vulkan, which alone knows Vulkan and holds the shaders.
//
// Each side may have a C++ runtime of its own, so only plain data crosses it. The two come from one build.
#pragma once

#include <cstddef>
#include <cstdint>

namespace redpoll::vulkan {

/// The most that any device asks of the offset of a binding.
inline constexpr std::int64_t kBindingAlignment = 256;

struct DeviceTraits {
  enum class Kind { kDiscrete, kIntegrated, kVirtual, kSoftware };  // The likeliest to be fast comes first.

  Kind kind;
  std::int64_t memory;
  std::int64_t max_binding_bytes;
  std::int64_t max_buffer_bytes;
  std::int64_t max_trips;  ///< Of all the loops of one thread together.
  bool stores_halves;
};

namespace plugin {

struct Device;
struct Buffer;
struct Pipeline;
struct Commands;

enum class Status { kOk, kPending, kOutOfMemory, kLost, kFailed };

struct Adapter {
  const char* name;
  const char* lack;  ///< Why it cannot be used, or null.
  DeviceTraits traits;
};

enum class Memory { kDevice, kUpload, kDownload };

struct Range {
  Buffer* buffer = nullptr;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

/// A dispatch, or without a pipeline a copy of its one operand.
struct Command {
  static constexpr int kMaxOperands = 9;

  Pipeline* pipeline = nullptr;
  Range target;
  Range operands[kMaxOperands];  ///< A shader must not read one that has no buffer.
  const void* parameters = nullptr;
  std::size_t parameter_bytes = 0;
  std::int64_t groups = 0;
};

/// Any number of threads may call these, but one at a time for the same Commands.
struct Api {
  const char* version;
  /// The cause of this thread's last failure.
  const char* (*last_error)();
  /// The list lives as long as the process.
  Status (*adapters)(const Adapter** first, std::size_t* count);
  Status (*open)(std::size_t adapter, Device** device);
  void (*close)(Device* device);

  /// `mapped` is null for the device's own memory.
  Status (*allocate)(Device* device, std::int64_t bytes, Memory memory, Buffer** buffer, void** mapped);
  void (*release)(Buffer* buffer);

  /// The constants are in the order of their numbers. A pipeline is made once, and lives as long as its device.
  Status (*compile)(Device* device, const char* shader, const std::int32_t* constants, std::size_t count,
                    Pipeline** pipeline);

  /// The commands take effect in order, and after all that was submitted before them.
  Status (*record)(Device* device, const Command* first, std::size_t count, bool is_timed, Commands** commands);
  Status (*submit)(Commands* commands);
  /// kPending if the time has passed first.
  Status (*wait)(Commands* commands, std::int64_t nanoseconds);
  /// When each command ended, counted from the start of the first.
  Status (*end_times)(Commands* commands, double* seconds);
  /// They must not be pending.
  void (*discard)(Commands* commands);
};

/// The plugin's one export.
inline constexpr const char* kEntryPoint = "redpoll_vulkan_api";
using EntryPoint = const Api* (*)();

}  // namespace plugin
}  // namespace redpoll::vulkan
