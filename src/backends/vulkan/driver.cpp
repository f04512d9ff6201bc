#include "backends/vulkan/driver.hpp"

#include <cstdlib>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/os/machine.hpp"
#include "base/os/process.hpp"
#include "base/strings.hpp"
#include "base/watch.hpp"

namespace redpoll::vulkan {
namespace {

using plugin::Status;

// The fork generation of the process that loaded the plugin, 0 before that, and -1 once the process is ending.
std::atomic<int> driver_generation = 0;

// It lies beside the library, or in the library folder of the program's prefix, or wherever the system looks.
std::string plugin_file() {
  std::string name = library_file("libredpoll_vulkan", 0);
  const auto prefix = sibling_program(name).parent_path().parent_path();
  for (const std::filesystem::path& file : {own_folder() / name, prefix / REDPOLL_LIBRARY_FOLDER / name}) {
    std::error_code unreadable;
    if (file.is_absolute() && exists(file, unreadable)) return file.string();
  }
  return name;
}

const plugin::Api& load_plugin() {
  plugin::EntryPoint entry = nullptr;
  try {
    entry = reinterpret_cast<plugin::EntryPoint>(find_function(load_library(plugin_file()), plugin::kEntryPoint));
  } catch (const std::runtime_error& error) {
    fail<UnsupportedError>("Redpoll's GPU plugin is missing: {}", error.what());
  }
  if (std::string_view(entry()->version) != REDPOLL_VERSION)
    fail<UnsupportedError>("the GPU plugin is of Redpoll {}, but this is {}", entry()->version, REDPOLL_VERSION);
  return *entry();
}

const plugin::Api& api() {
  static const plugin::Api& loaded = load_plugin();
  return loaded;
}

void check_process() {
  if (!can_call_driver())
    fail<UnsupportedError>("a GPU cannot be used in a process that was forked after its parent had looked for one");
}

std::span<const plugin::Adapter> all_adapters() {
  check_process();
  const plugin::Adapter* first = nullptr;
  size_t count = 0;
  if (api().adapters(&first, &count) != Status::kOk) throw UnsupportedError(api().last_error());
  // Handlers run in reverse, so this one comes before those of the drivers.
  if (driver_generation.exchange(fork_generation()) == 0) std::atexit([] { driver_generation = -1; });
  return {first, count};
}

std::vector<Adapter> usable_among(std::span<const plugin::Adapter> all) {
  using enum DeviceTraits::Kind;
  std::vector<Adapter> usable;
  for (const DeviceTraits::Kind kind : {kDiscrete, kIntegrated, kVirtual, kSoftware}) {
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].lack != nullptr || all[i].traits.kind != kind) continue;
      const std::string_view name = all[i].name;
      const auto twins = std::ranges::count(all.first(i), name, &plugin::Adapter::name);
      usable.push_back({i, printable(name) + (twins > 0 ? text(" #{}", twins + 1) : ""), all[i].traits});
    }
  }
  return usable;
}

std::string in_lower_case(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

bool holds(std::string_view name, std::string_view part) {
  return in_lower_case(name).find(in_lower_case(part)) != std::string::npos;
}

}  // namespace

std::string_view name_of(DeviceTraits::Kind kind) {
  using enum DeviceTraits::Kind;
  if (kind == kDiscrete) return "discrete";
  if (kind == kIntegrated) return "integrated";
  return kind == kVirtual ? "virtual" : "software";
}

bool can_call_driver() { return driver_generation == 0 || driver_generation == fork_generation(); }

std::vector<Adapter> usable_adapters() {
  try {
    return usable_among(all_adapters());
  } catch (const UnsupportedError&) {
    return {};
  }
}

Adapter find_adapter(std::string_view part) {
  const std::span all = all_adapters();
  const std::vector<Adapter> usable = usable_among(all);
  // One device's whole name may be part of another's.
  if (const auto same = std::ranges::find(usable, part, &Adapter::name); same != usable.end()) return *same;
  std::vector<std::string> others;
  for (const Adapter& adapter : usable) {
    const bool is_software = adapter.traits.kind == DeviceTraits::Kind::kSoftware;
    if (part.empty() ? !is_software : holds(adapter.name, part)) return adapter;
    others.push_back(
        text("'gpu:{}'{}", adapter.name, is_software ? ", which is software and must be asked for by name" : ""));
  }
  for (const plugin::Adapter& adapter : all) {
    if (adapter.lack != nullptr)
      others.push_back(text("'{}', which cannot be used because {}", printable(adapter.name), adapter.lack));
  }
  fail<UnsupportedError>("there is no GPU{}: Vulkan's drivers found {}",
                         part.empty() ? "" : text(" whose name holds '{}'", printable(part)),
                         others.empty() ? "no device" : join(others, "; "));
}

std::shared_ptr<const Gpu> Gpu::open(const Adapter& adapter) {
  static std::mutex lock;
  static auto* const opened = new std::map<size_t, std::shared_ptr<const Gpu>>;
  const std::lock_guard held(lock);
  std::shared_ptr<const Gpu>& gpu = (*opened)[adapter.number];
  if (!gpu || gpu->is_lost_) gpu = std::make_shared<Gpu>(adapter);
  return gpu;
}

Gpu::Gpu(Adapter adapter) : adapter_(std::move(adapter)) { check(api().open(adapter_.number, &device_)); }

Gpu::~Gpu() {
  if (can_call_driver()) api().close(device_);
}

plugin::Pipeline* Gpu::compile(const char* shader, std::span<const int> constants) const {
  check_usable();
  plugin::Pipeline* pipeline = nullptr;
  check(api().compile(device_, shader, constants.data(), constants.size(), &pipeline));
  return pipeline;
}

void Gpu::check_usable() const {
  check_process();
  if (is_lost_) fail<UnsupportedError>("the GPU '{}' was lost, so the model must be loaded again", adapter_.name);
}

void Gpu::check(Status status) const {
  if (status == Status::kOk) return;
  if (status == Status::kOutOfMemory)
    fail<LimitError>("the GPU '{}' is out of memory: {}", adapter_.name, api().last_error());
  if (status == Status::kLost) is_lost_ = true;
  check_usable();
  fail<UnsupportedError>("the GPU '{}' failed: {}", adapter_.name, api().last_error());
}

Buffer::Buffer(std::shared_ptr<const Gpu> gpu, const MemoryBudget& budget, int64_t bytes, plugin::Memory memory)
    : gpu_(std::move(gpu)), reservation_(budget, bytes), bytes_(bytes) {
  static std::atomic<uint64_t> count = 0;
  serial_ = ++count;
  gpu_->check_usable();
  if (bytes > gpu_->traits().max_buffer_bytes)
    fail<LimitError>("a buffer of {} bytes is beyond the GPU's limit of {}", bytes, gpu_->traits().max_buffer_bytes);
  gpu_->check(api().allocate(gpu_->device_, bytes, memory, &buffer_, &mapped_));
}

Buffer::~Buffer() {
  if (can_call_driver()) api().release(buffer_);
}

Commands::Commands(std::shared_ptr<const Gpu> gpu, std::span<const plugin::Command> commands, bool is_timed)
    : gpu_(std::move(gpu)), count_(commands.size()) {
  gpu_->check_usable();
  gpu_->check(api().record(gpu_->device_, commands.data(), commands.size(), is_timed, &commands_));
}

Commands::~Commands() {
  if (!can_call_driver()) return;
  if (is_pending_) api().wait(commands_, kInt64Max);
  api().discard(commands_);
}

void Commands::submit() {
  gpu_->check_usable();
  gpu_->check(api().submit(commands_));
  is_pending_ = true;
}

void Commands::wait() {
  constexpr int64_t kNanosecondsBetweenChecks = 5'000'000;
  Status status = Status::kOk;
  while (is_pending_ && (status = api().wait(commands_, kNanosecondsBetweenChecks)) == Status::kPending) Watch::check();
  gpu_->check(status);
  is_pending_ = false;
}

std::vector<double> Commands::end_times() const {
  std::vector<double> seconds(count_);
  gpu_->check(api().end_times(commands_, seconds.data()));
  return seconds;
}

}  // namespace redpoll::vulkan
