// Sizes and strides as the shaders take them.
#pragma once

#include "backends/vulkan/shader_types.hpp"
#include "ops/core/window.hpp"
#include "passes/views.hpp"

namespace redpoll::vulkan {

/// Shaders count in 32 bits. Throws LimitError beyond that.
int to_int(int64_t number);

/// For up to four operands.
glsl::Nest nest_of(const Extents& shape, std::span<const Layout> operands);

inline constexpr int kMaxWindowRank = 3;

/// From a call's first input to its output. The count is left to the caller.
glsl::Sliding sliding_of(const Window& window, const Call& call);

/// These hold for every input.
bool is_in_quads(const Dim& extent);
bool has_rows_in_quads(const Value* value);
bool is_dense_along(const StridedView& view, int axis_from_end);
/// Whether it can be read four neighbours at a time along that axis, each four aligned.
bool is_in_quads_along(const StridedView& view, int axis_from_end);

}  // namespace redpoll::vulkan
