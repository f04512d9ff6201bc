// ONNX Runtime's C API in our own terms: its enumerations, its two open structures, and the functions that we serve.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

namespace redpoll::ort {

using std::int32_t;
using std::int64_t;
using std::size_t;
using std::uint32_t;

inline constexpr uint32_t kApiVersion = 32;

enum class ErrorCode {
  kOk = 0,
  kFail = 1,
  kInvalidArgument = 2,
  kNoSuchFile = 3,
  kRuntimeException = 6,
  kInvalidProtobuf = 7,
  kNotImplemented = 9,
  kInvalidGraph = 10,
};

enum class ElementType { kUndefined };  ///< See `dtype_for`.
enum class ValueType { kUnknown = 0, kTensor = 1, kSequence = 2, kMap = 3, kOptional = 6 };
enum class LogLevel {};
enum class ExecutionMode { kSequential, kParallel };
enum class OptimizationLevel { kNone = 0, kLayout = 3, kAll = 99 };
enum class AllocatorType { kDevice = 0 };
enum class MemoryType { kCpu = -1, kDefault = 0 };
enum class DeviceType { kCpu = 0, kGpu = 1 };
enum class DeviceMemory { kDefault = 0, kHostAccessible = 5 };

struct OrtArenaCfg {};
struct OrtEnv;
struct OrtIoBinding;
struct OrtKeyValuePairs;
struct OrtMapTypeInfo;
struct OrtMemoryInfo;
struct OrtModelMetadata;
struct OrtOptionalTypeInfo;
struct OrtPrepackedWeightsContainer {};
struct OrtRunOptions;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtThreadingOptions;
struct OrtTypeInfo;
struct OrtValue;

using Text = std::string_view;
using Texts = const char* const*;
using Path = const std::filesystem::path&;
using Inputs = const OrtValue* const*;
using Prepacked = OrtPrepackedWeightsContainer;
using Logger = void (*)(void*, LogLevel, const char*, const char*, const char*, const char*);
using RunCallback = void (*)(void* context, OrtValue** outputs, size_t count, OrtStatus* status);

/// The caller may make one of its own, and may call ours directly. The version says how many members there are.
struct OrtAllocator {
  uint32_t version;
  void* (*allocate)(OrtAllocator*, size_t bytes);
  void (*free)(OrtAllocator*, void* block);
  const OrtMemoryInfo* (*info)(const OrtAllocator*);
  void* (*reserve)(OrtAllocator*, size_t bytes);
};

struct OrtEnvCreationOptions {
  uint32_t version;
  int32_t log_level;
  const char* log_id;
  Logger logger;
  void* logger_context;
  const OrtThreadingOptions* threading;
};

#define SERVED(name, ...) void name(__VA_ARGS__);
#define DIRECT(name, result, ...) result name(__VA_ARGS__) noexcept;
#include "onnxruntime/slots.def"

}  // namespace redpoll::ort
