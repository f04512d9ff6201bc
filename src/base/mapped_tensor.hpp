// Constants that stay in their file, so that processes share one copy of them.
#pragma once

#include "base/memory.hpp"
#include "base/os/mapped_file.hpp"

namespace redpoll {

/// A read-only tensor over `part` of a file that is mapped. It keeps the mapping alive, and counts as memory in use.
Tensor mapped_tensor(DType dtype, std::vector<int64_t> shape, const MappedFile& file, std::string_view part,
                     const MemoryBudget& memory);

/// Whether the elements are such a tensor's. A rewrite or a kernel should then not make a copy of them if it can help
/// it.
bool is_mapped(const Tensor& tensor);

}  // namespace redpoll
