// Holds our declarations to ONNX Runtime's own header. It prints each difference, and then how many slots it compared.
#include <cxxabi.h>
#include <onnxruntime_c_api.h>

#include <iostream>

#include "onnxruntime/entry.hpp"

namespace redpoll::ort {
namespace {

// A type without what the two sides may spell differently: namespaces, noexcept, and the names of enumerations.
template <class T>
struct Spelling {
  static std::string text() {
    if constexpr (std::is_enum_v<T>) return sizeof(T) == sizeof(int) ? "int" : "another enum";
    const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(typeid(T*).name(), nullptr, nullptr, nullptr),
                                                      std::free);
    const std::string_view whole = name.get();
    return std::string(whole.substr(0, whole.size() - 1).substr(whole.rfind(':') + 1));
  }
};

template <class T>
struct Spelling<T*> {
  static std::string text() {
    return Spelling<std::remove_const_t<T>>::text() + (std::is_const_v<T> ? " const*" : "*");
  }
};

template <class Result, class... Parameters, bool kIsNoexcept>
struct Spelling<Result(Parameters...) noexcept(kIsNoexcept)> {
  static std::string text() {
    return Spelling<Result>::text() + "(" + ((Spelling<Parameters>::text() + ", ") + ... + ")");
  }
};

struct Comparison {
  void expect(bool holds, const char* name, const std::string& what) {
    if (!holds) std::cout << name << ": " << what << '\n';
  }

  // `ours` is a whole signature, or for a slot that we do not serve, "status" or "no status".
  void slot(const char* name, size_t offset, const std::string& theirs, const std::string& ours) {
    expect(offset == compared++ * sizeof(void*), name, "it is out of place");
    const bool has_status = theirs.starts_with("OrtStatus*(");
    expect(ours == theirs || ours == (has_status ? "status" : "no status"), name, ours + " is not " + theirs);
  }

  size_t compared = 0;
};

// Slots that are newer than the header are passed over.
template <class Api>
void compare_slots(Comparison& comparison) {
#define COMPARE(name, ...)                \
  if constexpr (requires { &Api::name; }) \
    comparison.slot(#name, offsetof(Api, name), Spelling<decltype(Api::name)>::text(), __VA_ARGS__);
#define SERVED(name, ...) COMPARE(name, Spelling<Entry<__VA_ARGS__>::Slot>::text())
#define HINT SERVED
#define DIRECT(name, ...) COMPARE(name, Spelling<decltype(&(name))>::text())
#define RELEASE(name, type) COMPARE(name, "void(" #type "*, )*")
#define PROVIDER(name) COMPARE(name, "status")
#define REFUSED(name) COMPARE(name, "status")
#define SLOT(name) COMPARE(name, "no status")
#include "onnxruntime/slots.def"
}

void compare_members(Comparison& comparison) {
#define MEMBER(type, ours, theirs)                                                                            \
  comparison.expect(offsetof(type, ours) == offsetof(::type, theirs) &&                                       \
                        Spelling<decltype(type::ours)>::text() == Spelling<decltype(::type::theirs)>::text(), \
                    #type, #ours)
  MEMBER(OrtAllocator, allocate, Alloc);
  MEMBER(OrtAllocator, free, Free);
  MEMBER(OrtAllocator, info, Info);
  MEMBER(OrtAllocator, reserve, Reserve);
  MEMBER(OrtEnvCreationOptions, threading, threading_options);
}

}  // namespace
}  // namespace redpoll::ort

int main() {
  redpoll::ort::Comparison comparison;
  redpoll::ort::compare_slots<OrtApi>(comparison);
  redpoll::ort::compare_members(comparison);
  std::cout << comparison.compared << " of " << sizeof(OrtApi) / sizeof(void*) << " slots\n";
}
