// Makes a Map of a function of single elements. The loop is left to the compiler, which vectorizes it.
#pragma once

#include <tuple>

#include "backends/cpu/microkernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace redpoll::cpu::REDPOLL_TARGET {

#if defined(__clang__)
#define REDPOLL_INDEPENDENT
#else
// Each round reads its own elements before it writes them, so the result may be an operand.
#define REDPOLL_INDEPENDENT _Pragma("GCC ivdep")
#endif

/// Any byte but 0 is true.
enum class Flag : std::uint8_t {};

HWY_INLINE bool is_set(Flag flag) { return flag != Flag{}; }
HWY_INLINE std::uint8_t flag(bool is_true) { return is_true ? 1 : 0; }

template <class Function, class... T, size_t... kIndex>
HWY_INLINE void map_elements(const void* const* operands, void* result, int64_t count, std::index_sequence<kIndex...>) {
  const std::tuple<const T*...> x{static_cast<const T*>(operands[kIndex])...};
  auto* const y = static_cast<std::invoke_result_t<Function, T...>*>(result);
  REDPOLL_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) y[i] = Function()(std::get<kIndex>(x)[i]...);
}

template <class Function, class... T>
HWY_FLATTEN void map_function(const void* const* operands, void* result, int64_t count) {
  map_elements<Function, T...>(operands, result, count, std::index_sequence_for<T...>());
}

/// `T` are the types of the operands.
template <class... T, class Function>
constexpr Map map_of(Function /*function*/) {
  return map_function<Function, T...>;
}

}  // namespace redpoll::cpu::REDPOLL_TARGET
HWY_AFTER_NAMESPACE();
