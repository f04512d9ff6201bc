// The table of functions, and the two symbols that the library exports.
#include <array>

#include "onnxruntime/binding.hpp"
#include "onnxruntime/entry.hpp"
#include "onnxruntime/environment.hpp"
#include "onnxruntime/key_value_pairs.hpp"
#include "onnxruntime/metadata.hpp"
#include "onnxruntime/type_info.hpp"

namespace redpoll::ort {
namespace {

// Clients parse this, so it names the release whose table is served and nothing else.
constexpr const char* kVersionString = "1.32.0";
static_assert(kApiVersion == 32);

// More than any of the other tables has.
constexpr size_t kSubtableSlots = 256;

namespace names {
#define SLOT(name) constexpr const char* name = #name;  // NOLINT(bugprone-macro-parentheses)
#include "onnxruntime/slots.def"
}  // namespace names

using AnySlot = void (*)();

template <class Function>
AnySlot any_slot(Function* function) {
  return reinterpret_cast<AnySlot>(function);
}

template <class T>
void release(T* object) noexcept {
  delete object;
}

// The functions from here on are called with arguments that they do not declare, which the caller clears away.
template <const char* const& kName>
OrtStatus* refuse() noexcept {
  return status_of(kName, [] { fail<UnsupportedError>("Redpoll does not serve this part of ONNX Runtime's API"); });
}

template <const char* const& kName>
OrtStatus* lack_provider() noexcept {
  return status_of(kName,
                   [] { throw Failure(ErrorCode::kFail, "the execution provider is not enabled in this build"); });
}

std::uintptr_t zero() noexcept { return 0; }

template <const char* const& kName>
const AnySlot* subtable() noexcept {
  static const auto slots = [] {
    std::array<AnySlot, kSubtableSlots> refusals;
    refusals.fill(any_slot(refuse<kName>));
    return refusals;
  }();
  return slots.data();
}

const AnySlot* api_of_version(uint32_t version) noexcept {
  static const AnySlot slots[] = {
#define SERVED(name, ...) any_slot(Entry<__VA_ARGS__>::call<names::name, name>),
#define DIRECT(name, ...) any_slot(name),
#define RELEASE(name, type) any_slot(release<type>),
#define HINT(name, ...) any_slot(Entry<__VA_ARGS__>::call<names::name, Entry<__VA_ARGS__>::ignore>),
#define PROVIDER(name) any_slot(lack_provider<names::name>),
#define REFUSED(name) any_slot(refuse<names::name>),
#define SILENT(name) any_slot(zero),
#define SUBTABLE(name) any_slot(subtable<names::name>),
#include "onnxruntime/slots.def"
  };
  return version >= 1 && version <= kApiVersion ? slots : nullptr;
}

struct OrtApiBase {
  const AnySlot* (*api)(uint32_t version);
  const char* (*version_string)();
};

constexpr OrtApiBase kBase{api_of_version, [] { return kVersionString; }};

}  // namespace

const char* GetBuildInfoString() noexcept { return "Redpoll " REDPOLL_VERSION ", serving ONNX Runtime's C API"; }

extern "C" {

REDPOLL_API const void* OrtGetApiBase() noexcept { return &kBase; }

REDPOLL_API OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options,
                                                                    int /*uses_arena*/) noexcept {
  return status_of(__func__, [&] { given(options, "an argument"); });
}
}

}  // namespace redpoll::ort
