// Windows 10 and later. NNAPI is not built for it.
#include <windows.h>
// These need what windows.h declares.
#include <fcntl.h>
#include <io.h>
#include <psapi.h>
#include <shellapi.h>
#include <tlhelp32.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <system_error>

#include "base/os/machine.hpp"
#include "base/os/process.hpp"
#include "base/paths.hpp"

namespace redpoll {
namespace {

namespace fs = std::filesystem;

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

// Bindings free a DLL when they are done with it, while the pool's threads still wait in its code.
[[maybe_unused]] const BOOL stays_loaded = [] {
  HMODULE own = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                            reinterpret_cast<const wchar_t*>(&logical_cores), &own);
}();

// Callers compare errors with the portable ones, and Python makes its exceptions of them.
std::error_code last_error() {
  const std::error_condition portable =
      std::system_category().default_error_condition(static_cast<int>(GetLastError()));
  return {portable.value(), portable.category()};
}

[[noreturn]] void fail_windows() { throw std::system_error(last_error()); }

// Functions differ in which of two values stands for a failure.
Handle owned(HANDLE handle) {
  if (handle == nullptr || handle == INVALID_HANDLE_VALUE) fail_windows();
  return {handle, CloseHandle};
}

HANDLE handle_of(int descriptor) { return std::bit_cast<HANDLE>(_get_osfhandle(descriptor)); }

// For the functions that fill a buffer with a path, and return its length.
template <class Fill>
std::wstring filled_path(const Fill& fill) {
  constexpr DWORD kLongestPath = 1 << 15;
  std::wstring path(kLongestPath, L'\0');
  path.resize(fill(path.data(), kLongestPath));
  if (path.empty()) fail_windows();
  return path;
}

// Both are of the process's own group of at most 64 processors.
ULONG_PTR allowed_mask() {
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
  return process != 0 ? process : ~ULONG_PTR{0};
}

std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> topology() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (GetLogicalProcessorInformation(parts.data(), &bytes) == 0) parts.clear();
  return parts;
}

// The masks of the cores that have one of these processors, less their other processors.
std::vector<ULONG_PTR> cores_among(ULONG_PTR processors) {
  std::vector<ULONG_PTR> cores;
  for (const auto& part : topology()) {
    if (part.Relationship == RelationProcessorCore && (part.ProcessorMask & processors) != 0)
      cores.push_back(part.ProcessorMask & processors);
  }
  return cores;
}

int count_cores(ULONG_PTR processors) { return std::max(static_cast<int>(cores_among(processors).size()), 1); }

// A process's threads are listed in the order in which they began.
DWORD first_thread() {
  const Handle list = owned(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0));
  THREADENTRY32 thread{sizeof thread};
  for (BOOL more = Thread32First(list.get(), &thread); more != 0; more = Thread32Next(list.get(), &thread)) {
    if (thread.th32OwnerProcessID == GetCurrentProcessId()) return thread.th32ThreadID;
  }
  return 0;
}

// A program gets one line and splits it itself. Backslashes are special only before a quote.
std::wstring as_argument(const fs::path& argument) {
  std::wstring word = L"\"";
  size_t backslashes = 0;
  for (const wchar_t letter : argument.native()) {
    if (letter == L'"') word.append(backslashes + 1, L'\\');
    backslashes = letter == L'\\' ? backslashes + 1 : 0;
    word += letter;
  }
  return word.append(backslashes, L'\\') + L'"';
}

template <class Address>
void* found_by_loader(Address address, const std::string& name) {
  if (address == nullptr)
    throw std::runtime_error(name + ": " + std::system_category().message(static_cast<int>(GetLastError())));
  return reinterpret_cast<void*>(address);
}

}  // namespace

ArmFeatures arm_features() { return {}; }

int logical_cores() {
  int processors = 0;
  for (const ULONG_PTR core : cores_among(allowed_mask())) processors += std::popcount(core);
  return std::max(processors, 1);
}

int physical_cores() { return count_cores(allowed_mask()); }

int64_t reported_l2_cache_bytes() {
  int64_t least = kInt64Max;
  for (const auto& part : topology()) {
    if (part.Relationship == RelationCache && part.Cache.Level == 2 && (part.ProcessorMask & allowed_mask()) != 0)
      least = std::min<int64_t>(least, part.Cache.Size / count_cores(part.ProcessorMask));
  }
  return least == kInt64Max ? 0 : least;
}

// A thread starts with the mask of its process.
void unpin(std::thread& /*thread*/) noexcept {}

int64_t usable_memory() {
  static const int64_t bytes = [] {
    MEMORYSTATUSEX status{sizeof status};
    GlobalMemoryStatusEx(&status);
    return static_cast<int64_t>(status.ullTotalPhys);
  }();
  return bytes;
}

int64_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return static_cast<int64_t>(counters.PeakWorkingSetSize);
}

// Huge pages need a privilege that few accounts have, and the heap gives a large block back by itself.
void prepare_pages(void* /*block*/, size_t /*bytes*/) {}
void prefer_huge_pages(const void* /*start*/, size_t /*size*/) noexcept {}
void discard_pages(void* /*block*/, size_t /*bytes*/) noexcept {}

std::shared_ptr<void> map_huge_pages(size_t bytes) {
  void* const start = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (start == nullptr) throw std::bad_alloc();
  return {start, [](void* block) { VirtualFree(block, 0, MEM_RELEASE); }};
}

int64_t clock_nanoseconds() {
  static const double per_tick = [] {
    LARGE_INTEGER frequency{};
    QueryPerformanceFrequency(&frequency);
    return 1e9 / static_cast<double>(frequency.QuadPart);
  }();
  LARGE_INTEGER ticks{};
  QueryPerformanceCounter(&ticks);
  return static_cast<int64_t>(static_cast<double>(ticks.QuadPart) * per_tick);
}

// The system's own coarse clock lags by 16 ms.
int64_t coarse_clock_nanoseconds() { return clock_nanoseconds(); }

bool is_main_thread() {
  static const DWORD first = first_thread();
  return GetCurrentThreadId() == first;
}

int fork_generation() { return 1; }

void sleep_on(std::atomic<int>& word, int value, std::optional<int64_t> timeout_nanoseconds) {
  const int64_t milliseconds = std::min<int64_t>(div_up(timeout_nanoseconds.value_or(0), 1'000'000), INT32_MAX);
  WaitOnAddress(&word, &value, sizeof value, timeout_nanoseconds ? static_cast<DWORD>(milliseconds) : INFINITE);
}

void wake_one(std::atomic<int>& word) { WakeByAddressSingle(&word); }

// A path converts between UTF-8 and the system's UTF-16.
std::string with_case(std::string_view text, bool to_upper) {
  std::wstring wide = path_from(text).native();
  const int size = static_cast<int>(wide.size());
  LCMapStringEx(LOCALE_NAME_INVARIANT, to_upper ? LCMAP_UPPERCASE : LCMAP_LOWERCASE, wide.data(), size, wide.data(),
                size, nullptr, nullptr, 0);
  return fs::path(wide).string();
}

// The C++ library's own follows no links, and knows no network shares.
fs::path real_path(const fs::path& path) try {
  const Handle file = owned(CreateFileW(path.c_str(), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                        nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
  const std::wstring real = filled_path([&](wchar_t* buffer, DWORD size) {
    return GetFinalPathNameByHandleW(file.get(), buffer, size, VOLUME_NAME_DOS);
  });
  constexpr std::wstring_view kOfShare = LR"(\\?\UNC\)", kOfDrive = LR"(\\?\)";
  return real.starts_with(kOfShare) ? LR"(\\)" + real.substr(kOfShare.size()) : real.substr(kOfDrive.size());
} catch (const std::system_error& error) {
  throw fs::filesystem_error("cannot find", path, error.code());
}

int open_for_reading(const fs::path& path) {
  const int descriptor = _wopen(path.c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
  if (descriptor < 0) throw std::system_error(errno, std::generic_category());
  return descriptor;
}

void close_descriptor(int descriptor) noexcept { _close(descriptor); }

std::optional<size_t> regular_file_size(int descriptor) {
  if (GetFileType(handle_of(descriptor)) != FILE_TYPE_DISK) return std::nullopt;
  LARGE_INTEGER size{};
  if (GetFileSizeEx(handle_of(descriptor), &size) == 0) fail_windows();
  return static_cast<size_t>(size.QuadPart);
}

size_t read_some(int descriptor, std::span<char> buffer) {
  const int count = _read(descriptor, buffer.data(), static_cast<unsigned>(buffer.size()));
  if (count < 0) throw std::system_error(errno, std::generic_category());
  return static_cast<size_t>(count);
}

Mapping map_for_reading(int descriptor, size_t size) {
  const Handle section = owned(CreateFileMappingW(handle_of(descriptor), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* const start = MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, size);
  if (start == nullptr) fail_windows();
  return {{start, UnmapViewOfFile}, true, false};
}

// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(const void* start, size_t size) noexcept {
  if (size > 0) VirtualUnlock(const_cast<void*>(start), size);
}

// Those of `main` have lost every letter that the system's code page lacks.
std::vector<std::string> own_arguments(int /*count*/, char** /*arguments*/) {
  int count = 0;
  const std::unique_ptr<wchar_t*, decltype(&LocalFree)> wide(CommandLineToArgvW(GetCommandLineW(), &count), LocalFree);
  std::vector<std::string> arguments;
  for (const wchar_t* argument : std::span(wide.get(), count)) arguments.push_back(fs::path(argument).string());
  return arguments;
}

fs::path sibling_program(const std::string& name) {
  const fs::path own =
      filled_path([](wchar_t* buffer, DWORD size) { return GetModuleFileNameW(nullptr, buffer, size); });
  return real_path(own).replace_filename(path_from(name + ".exe"));
}

// A process cannot be replaced, so this one waits, and leaves Ctrl-C to the other.
void become_program(const fs::path& program, std::span<const std::string> arguments) {
  std::wstring line = as_argument(program);
  for (const std::string& argument : arguments) line += L' ' + as_argument(path_from(argument));
  STARTUPINFOW startup{sizeof startup};
  PROCESS_INFORMATION child{};
  if (CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &startup, &child) == 0)
    fail_windows();
  SetConsoleCtrlHandler(nullptr, TRUE);
  WaitForSingleObject(child.hProcess, INFINITE);
  DWORD status = 1;
  GetExitCodeProcess(child.hProcess, &status);
  ExitProcess(status);
}

bool is_error_stream_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != 0;
}

Utf8Terminal::Utf8Terminal() : saved_encoding_(GetConsoleOutputCP()) { SetConsoleOutputCP(CP_UTF8); }
Utf8Terminal::~Utf8Terminal() { SetConsoleOutputCP(saved_encoding_); }

std::string library_file(const std::string& name, int version) { return name + "-" + std::to_string(version) + ".dll"; }

fs::path own_folder() {
  static const wchar_t within = 0;
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, &within,
                     &module);
  return fs::path(filled_path([&](wchar_t* buffer, DWORD size) { return GetModuleFileNameW(module, buffer, size); }))
      .parent_path();
}

// The search takes in PATH, but must not take in the current folder, where a download may have left a file of that
// name.
void* load_library(const std::string& file) {
  SetDllDirectoryW(L"");
  return found_by_loader(LoadLibraryW(path_from(file).c_str()), file);
}

void* find_function(void* library, const char* name) {
  return found_by_loader(GetProcAddress(static_cast<HMODULE>(library), name), name);
}

}  // namespace redpoll
