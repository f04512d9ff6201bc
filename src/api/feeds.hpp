// Holding what a caller gives to what the model declares.
#pragma once

#include <redpoll/redpoll.hpp>

#include <unordered_map>

namespace redpoll {

/// Such as "float32[batch, 3, 224, 224]".
std::string describe_type(const TensorInfo& info);
std::string describe(const Tensor& tensor);

/// The keys refer to `infos`. Of equal names, the first counts.
std::unordered_map<std::string_view, int> positions_by_name(std::span<const TensorInfo> infos);

/// These throw InputError. `buffers` is empty, or has a tensor or null for each output.
void check_feed(const TensorInfo& info, const Data& feed);
void check_buffers(std::span<const TensorInfo> outputs, std::span<const Tensor* const> buffers);

}  // namespace redpoll
