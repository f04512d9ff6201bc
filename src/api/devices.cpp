#include "api/devices.hpp"

#include "backends/cpu/cpu_backend.hpp"
#include "backends/vulkan/driver.hpp"
#include "backends/vulkan/vulkan_backend.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"

namespace redpoll {
namespace {

#ifdef __EMSCRIPTEN__
constexpr bool kCanLoadPlugins = false;
#else
constexpr bool kCanLoadPlugins = true;
#endif

constexpr std::string_view kNamedGpu = "gpu:";

// The part of its name that a GPU is asked for by, which is empty for the best. Nothing for the CPU.
std::optional<std::string_view> wanted_gpu(std::string_view device) {
  if (device == "cpu") return std::nullopt;
  if (device == "gpu") return "";
  if (device.starts_with(kNamedGpu) && device != kNamedGpu) return device.substr(kNamedGpu.size());
  if (device == "cuda") fail<UnsupportedError>("device 'cuda' is not offered: 'gpu' runs on any GPU, through Vulkan");
  fail<InputError>("device must be 'cpu', 'gpu' or 'gpu:NAME', but is '{}'", printable(device));
}

}  // namespace

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all{{"cpu", "cpu", static_cast<size_t>(usable_memory())}};
  if constexpr (kCanLoadPlugins) {
    for (const vulkan::Adapter& adapter : vulkan::usable_adapters()) {
      all.push_back({text("{}{}", kNamedGpu, adapter.name), std::string(vulkan::name_of(adapter.traits.kind)),
                     static_cast<size_t>(adapter.traits.memory)});
    }
  }
  return all;
}

std::string why_no_gpu() {
  try {
    vulkan::find_adapter("");
    return {};
  } catch (const UnsupportedError& error) {
    return error.what();
  }
}

std::shared_ptr<const Backend> make_backend(std::string_view device, Precision precision, Isa isa, int threads,
                                            const MemoryBudget& memory) {
  using enum Precision;
  if (precision != kFloat32 && precision != kBFloat16 && precision != kFloat16)
    fail<InputError>("there is no precision {}", static_cast<int>(precision));
  const std::optional<std::string_view> gpu = wanted_gpu(device);
  if (!gpu && precision == kFloat16) fail<UnsupportedError>("precision 'f16' needs a GPU: use device 'gpu'");
  auto host = std::make_shared<cpu::CpuBackend>(isa, Threads(threads), memory,
                                                precision == kBFloat16 && multiplies_bfloats(isa));
  if (!gpu) return host;
  if constexpr (!kCanLoadPlugins) fail<UnsupportedError>("WebAssembly cannot load the GPU plugin");
  return std::make_shared<vulkan::VulkanBackend>(vulkan::Gpu::open(vulkan::find_adapter(*gpu)), std::move(host), memory,
                                                 precision == kFloat16);
}

}  // namespace redpoll
