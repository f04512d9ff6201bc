#include "import/custom_operators.hpp"

#include "base/allowance.hpp"

namespace redpoll {
namespace {

// Any number of nodes may share one list of the file, so each copy is paid for.
std::vector<int64_t> attribute_shape(size_t count, bool is_list) {
  count_structure(kBytesPerListedTensor + count);
  return is_list ? std::vector{static_cast<int64_t>(count)} : std::vector<int64_t>();
}

}  // namespace

std::shared_ptr<const CustomOperator> find_custom_operator(const ModelSource& source, const std::string& name) {
  if (source.operators == nullptr) return nullptr;
  const auto found = source.operators->find(name);
  return found != source.operators->end() ? found->second : nullptr;
}

Tensor integer_attribute(const MemoryBudget& memory, std::span<const int64_t> values, bool is_list) {
  return memory.copy(Tensor::view(values, attribute_shape(values.size(), is_list)));
}

Tensor real_attribute(const MemoryBudget& memory, std::span<const double> values, bool is_list) {
  return memory.copy(Tensor::view(values, attribute_shape(values.size(), is_list)));
}

Tensor text_attribute(const MemoryBudget& memory, std::span<const std::string_view> values, bool is_list) {
  for (const std::string_view value : values) count_structure(value.size());
  return memory.strings(values, attribute_shape(values.size(), is_list));
}

Tensor bytes_attribute(const MemoryBudget& memory, std::string_view bytes) {
  return memory.copy({DType::kUInt8, attribute_shape(bytes.size(), true), bytes.data()});
}

}  // namespace redpoll
