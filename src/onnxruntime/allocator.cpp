#include "onnxruntime/allocator.hpp"

#include <algorithm>
#include <new>

#include "base/memory.hpp"
#include "onnxruntime/status.hpp"

namespace redpoll::ort {
namespace {

// The last that ends OrtAllocator where ours ends.
constexpr uint32_t kAllocatorVersion = 22;

// A CPU build can describe other devices' memory too. Vendors have their PCI numbers.
struct NamedDevice {
  Text name;
  DeviceType device;
  DeviceMemory memory;
  uint32_t vendor;
};

constexpr NamedDevice kNamedDevices[] = {
    {"Cpu", DeviceType::kCpu, DeviceMemory::kDefault, 0},
    {"Cuda", DeviceType::kGpu, DeviceMemory::kDefault, 0x10DE},
    {"CudaPinned", DeviceType::kGpu, DeviceMemory::kHostAccessible, 0x10DE},
    {"DML", DeviceType::kGpu, DeviceMemory::kDefault, 0x1414},
    {"Hip", DeviceType::kGpu, DeviceMemory::kDefault, 0x1002},
    {"HipPinned", DeviceType::kGpu, DeviceMemory::kHostAccessible, 0x1002},
    {"OpenVINO_GPU", DeviceType::kGpu, DeviceMemory::kDefault, 0x8086},
};

void* allocate_aligned(OrtAllocator* /*allocator*/, size_t bytes) {
  return bytes > 0 && bytes <= kInt64Max ? ::operator new(bytes, std::align_val_t(kAlignment), std::nothrow) : nullptr;
}

void free_aligned(OrtAllocator* /*allocator*/, void* block) { ::operator delete(block, std::align_val_t(kAlignment)); }

const OrtMemoryInfo* host_memory(const OrtAllocator* /*allocator*/) {
  static const OrtMemoryInfo& info = *new OrtMemoryInfo;  // A program's own destructors may ask for it at exit.
  return &info;
}

}  // namespace

void OrtMemoryInfo::expect_on_host() const {
  if (!is_on_host()) throw Failure(ErrorCode::kFail, text("the CPU cannot reach the memory '{}'", name));
}

OrtAllocator& default_allocator() {
  static OrtAllocator allocator{kAllocatorVersion, allocate_aligned, free_aligned, host_memory, allocate_aligned};
  return allocator;
}

void* allocate_bytes(OrtAllocator& allocator, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* block = allocator.allocate(&allocator, bytes);
  if (block == nullptr) fail<LimitError>("the allocator could not give {} bytes", bytes);
  return block;
}

Allocated<char> allocate_text(OrtAllocator& allocator, Text content) {
  Allocated<char> copy = allocate<char>(allocator, content.size() + 1);
  copy[content.copy(copy.get(), content.size())] = '\0';
  return copy;
}

void GetAllocatorWithDefaultOptions(OrtAllocator*& out) { out = &default_allocator(); }
void AllocatorAlloc(OrtAllocator& allocator, size_t bytes, void*& out) { out = allocate_bytes(allocator, bytes); }
void AllocatorFree(OrtAllocator& allocator, void* block) { allocator.free(&allocator, block); }
void AllocatorGetInfo(const OrtAllocator& allocator, const OrtMemoryInfo*& out) { out = allocator.info(&allocator); }

// It is the default one, so releasing it does nothing.
void CreateAllocator(const OrtSession& /*session*/, const OrtMemoryInfo& info, OrtAllocator*& out) {
  if (info.device != DeviceType::kCpu) fail<InputError>("there is no allocator for the memory '{}'", info.name);
  out = &default_allocator();
}

// Each model has an arena of its own, which takes no settings.
void CreateArenaCfg(size_t /*limit*/, int /*strategy*/, int /*first_chunk*/, int /*waste*/, OrtArenaCfg*& out) {
  out = new OrtArenaCfg;
}
void CreateArenaCfgV2(Texts /*keys*/, const size_t* /*values*/, size_t /*count*/, OrtArenaCfg*& out) {
  out = new OrtArenaCfg;
}

void CreateMemoryInfo(Text name, AllocatorType allocator, int id, MemoryType type, OrtMemoryInfo*& out) {
  const auto* named = std::ranges::find(kNamedDevices, name, &NamedDevice::name);
  if (named == std::end(kNamedDevices)) fail<InputError>("there is no kind of memory named '{}'", name);
  out = new OrtMemoryInfo{std::string(name),
                          allocator,
                          type,
                          named->device,
                          named->memory,
                          named->vendor,
                          named->device == DeviceType::kCpu ? 0 : id};
}

void CreateMemoryInfo_V2(Text name, DeviceType device, uint32_t vendor, int32_t id, DeviceMemory memory,
                         size_t /*alignment*/, AllocatorType allocator, OrtMemoryInfo*& out) {
  const MemoryType type = memory == DeviceMemory::kDefault ? MemoryType::kDefault : MemoryType::kCpu;
  out = new OrtMemoryInfo{std::string(name), allocator, type, device, memory, vendor, id};
}

void CreateCpuMemoryInfo(AllocatorType allocator, MemoryType type, OrtMemoryInfo*& out) {
  CreateMemoryInfo("Cpu", allocator, 0, type, out);
}

void CompareMemoryInfo(const OrtMemoryInfo& x, const OrtMemoryInfo& y, int& out) { out = x == y ? 0 : -1; }
void MemoryInfoGetName(const OrtMemoryInfo& info, const char*& out) { out = info.name.c_str(); }
void MemoryInfoGetId(const OrtMemoryInfo& info, int& out) { out = info.id; }
void MemoryInfoGetMemType(const OrtMemoryInfo& info, MemoryType& out) { out = info.type; }
void MemoryInfoGetType(const OrtMemoryInfo& info, AllocatorType& out) { out = info.allocator; }
uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo* info) noexcept { return info != nullptr ? info->vendor : 0; }

DeviceMemory MemoryInfoGetDeviceMemType(const OrtMemoryInfo* info) noexcept {
  return info != nullptr ? info->device_memory : DeviceMemory::kDefault;
}

void MemoryInfoGetDeviceType(const OrtMemoryInfo* info, DeviceType* out) noexcept {
  if (info != nullptr && out != nullptr) *out = info->device;
}

}  // namespace redpoll::ort
