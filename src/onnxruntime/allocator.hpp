// Where memory is, and taking it from an allocator that may be the caller's.
#pragma once

#include <memory>
#include <string>

#include "onnxruntime/api.hpp"

namespace redpoll::ort {

struct OrtMemoryInfo {
  bool operator==(const OrtMemoryInfo&) const = default;
  bool is_on_host() const { return device == DeviceType::kCpu || device_memory == DeviceMemory::kHostAccessible; }
  void expect_on_host() const;

  std::string name = "Cpu";
  AllocatorType allocator = AllocatorType::kDevice;
  MemoryType type = MemoryType::kDefault;
  DeviceType device = DeviceType::kCpu;
  DeviceMemory device_memory = DeviceMemory::kDefault;
  uint32_t vendor = 0;
  int id = 0;
};

OrtAllocator& default_allocator();

struct Freeing {
  void operator()(void* block) const {
    if (block != nullptr) allocator->free(allocator, block);
  }

  OrtAllocator* allocator;
};

template <class T>
using Allocated = std::unique_ptr<T[], Freeing>;

/// Null for no bytes. Throws LimitError if the allocator has none to give.
void* allocate_bytes(OrtAllocator& allocator, size_t bytes);

template <class T>
Allocated<T> allocate(OrtAllocator& allocator, size_t count) {
  return {static_cast<T*>(allocate_bytes(allocator, count * sizeof(T))), {&allocator}};
}

/// With a zero byte after it.
Allocated<char> allocate_text(OrtAllocator& allocator, Text content);

/// An array from the allocator, whose items and which itself now belong to the caller.
template <class Owners>
auto hand_over(OrtAllocator& allocator, Owners owners) {
  auto items = allocate<typename Owners::value_type::pointer>(allocator, owners.size());
  for (size_t i = 0; i < owners.size(); ++i) items[i] = owners[i].release();
  return items.release();
}

}  // namespace redpoll::ort
