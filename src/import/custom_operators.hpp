// What the importers share for the caller's own operators.
#pragma once

#include "import/import.hpp"
#include "ops/core/custom.hpp"

namespace redpoll {

/// Put it among what is `missing` when a custom operator would do. `refuse_missing` then ends with it.
inline constexpr const char* kCustomOperatorHint =
    ". You can supply a custom operator with the option 'operators': see docs/custom-operators.md";

/// Null if the caller has given none of this name.
std::shared_ptr<const CustomOperator> find_custom_operator(const ModelSource& source, const std::string& name);

/// Attributes in the one form that custom operators see, whatever the format: a scalar, or with `is_list` a vector.
Tensor integer_attribute(const MemoryBudget& memory, std::span<const int64_t> values, bool is_list);
Tensor real_attribute(const MemoryBudget& memory, std::span<const double> values, bool is_list);
Tensor text_attribute(const MemoryBudget& memory, std::span<const std::string_view> values, bool is_list);

/// A vector of uint8.
Tensor bytes_attribute(const MemoryBudget& memory, std::string_view bytes);

}  // namespace redpoll
