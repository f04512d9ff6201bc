#include "api/feeds.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/extents.hpp"
#include "base/memory.hpp"
#include "runtime/shared_buffers.hpp"

namespace redpoll {
namespace {

void check_tensor(const TensorInfo& info, const Tensor& tensor) {
  check_rank(tensor.shape().size());
  const auto agrees = [](const Dimension& declared, int64_t extent) {
    return !std::holds_alternative<int64_t>(declared) || std::get<int64_t>(declared) == extent;
  };
  if (tensor.dtype() != info.dtype || (info.shape && !std::ranges::equal(*info.shape, tensor.shape(), agrees))) {
    fail<InputError>("input '{}' must be {}, but is {}", info.name, describe_type(info), describe(tensor));
  }
  if (!is_aligned(tensor.data(), tensor.dtype())) {
    fail<InputError>("input '{}' is not aligned for {}", info.name, name_of(tensor.dtype()));
  }
  if (tensor.dtype() == DType::kString && !MemoryBudget::owns_elements(tensor))
    fail<InputError>("the strings of input '{}' must come from Tensor::from_strings", info.name);
}

void check_map(const TensorInfo& info, const Map& map) {
  const bool fits = map.keys.dtype() == info.key_dtype && map.values.dtype() == info.dtype &&
                    map.keys.shape().size() == 1 && map.values.shape() == map.keys.shape();
  if (!fits) {
    fail<InputError>("input '{}' must be a {}, but has keys of {} and values of {}", info.name, describe_type(info),
                     describe(map.keys), describe(map.values));
  }
  for (const Tensor& part : {map.keys, map.values}) check_tensor({info.name, part.dtype()}, part);
}

}  // namespace

std::string describe(const Tensor& tensor) { return text("{}{}", name_of(tensor.dtype()), to_string(tensor.shape())); }

std::string describe_type(const TensorInfo& info) {
  if (info.key_dtype && info.dtype) {
    return text("{} from {} to {}", info.is_sequence ? "sequence of maps" : "map", name_of(*info.key_dtype),
                name_of(*info.dtype));
  }
  std::vector<std::string> extents;
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>())) {
    const auto* name = std::get_if<std::string>(&dimension);
    extents.push_back(name == nullptr ? std::to_string(std::get<int64_t>(dimension)) : (name->empty() ? "?" : *name));
  }
  return text("{}{}{}{}", info.is_optional ? "optional " : "", info.is_sequence ? "sequence of " : "",
              info.dtype ? name_of(*info.dtype) : "unknown", info.shape ? "[" + join(extents) + "]" : "");
}

std::unordered_map<std::string_view, int> positions_by_name(std::span<const TensorInfo> infos) {
  std::unordered_map<std::string_view, int> positions;
  for (int i = 0; i < std::ssize(infos); ++i) positions.emplace(infos[i].name, i);
  return positions;
}

void check_feed(const TensorInfo& info, const Data& feed) {
  if (feed.is_none()) {
    if (!info.is_optional) fail<InputError>("input '{}' is missing; it must be {}", info.name, describe_type(info));
  } else if (feed.is_sequence() != info.is_sequence || feed.is_map() != info.key_dtype.has_value()) {
    fail<InputError>("input '{}' must be {}, but is a {}", info.name, describe_type(info),
                     feed.is_map() ? "map" : (feed.is_tensor() ? "tensor" : "sequence"));
  } else if (feed.is_map()) {
    check_map(info, feed.map());
  } else if (feed.is_sequence()) {
    for (const Tensor& item : feed.sequence()) check_tensor(info, item);
  } else {
    check_tensor(info, feed.tensor());
  }
}

void check_buffers(std::span<const TensorInfo> outputs, std::span<const Tensor* const> buffers) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i] == nullptr) continue;
    if (buffers[i]->dtype() == DType::kString)
      fail<InputError>("strings cannot be written into a buffer, as for output '{}'", outputs[i].name);
    const auto is_shared = [&](const Tensor* other) { return other != nullptr && overlap(*other, *buffers[i]); };
    if (std::ranges::any_of(buffers.first(i), is_shared))
      fail<InputError>("the buffer of output '{}' overlaps another buffer", outputs[i].name);
    if (!is_aligned(buffers[i]->data(), buffers[i]->dtype())) {
      fail<InputError>("the buffer of output '{}' is not aligned", outputs[i].name);
    }
  }
}

}  // namespace redpoll
