#include <redpoll/tensor.hpp>

#include <cstring>

#include "base/error.hpp"
#include "base/extents.hpp"
#include "base/memory.hpp"
#include "base/strings.hpp"
#include "base/tensor_list.hpp"

namespace redpoll {
namespace {

std::string_view describe(const Data& data) {
  if (data.is_none()) return "an empty optional";
  if (data.is_map()) return "a map";
  return data.is_tensor() ? "a tensor" : "a sequence";
}

}  // namespace

Tensor::Tensor(DType dtype, std::vector<int64_t> shape) : Tensor(MemoryBudget(0).tensor(dtype, std::move(shape))) {
  std::memset(data_, 0, bytes());
  if (dtype == DType::kString) *this = MemoryBudget(0).keep(*this);
}

Tensor Tensor::from_strings(std::span<const std::string_view> strings, std::vector<int64_t> shape) {
  return MemoryBudget(0).strings(strings, std::move(shape));
}

std::vector<std::string_view> Tensor::strings() const {
  expect_dtype(DType::kString);
  const TensorRef ref(*this);
  auto views = zeroed_vector<std::string_view>(ref.count());
  for (int64_t i = 0; i < std::ssize(views); ++i) views[i] = string_at(ref, i);
  return views;
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, const void* data, std::shared_ptr<void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(checked_count(shape_)),
      data_(const_cast<void*>(data)),
      owner_(std::move(owner)) {
  if (data == nullptr && size_ > 0) fail<InputError>("a tensor of shape {} has no data", to_string(shape_));
}

void Tensor::expect_dtype(DType dtype) const {
  if (dtype != dtype_) fail<InputError>("the tensor holds {}, not {}", name_of(dtype_), name_of(dtype));
}

void Tensor::expect_size(size_t size) const {
  if (size != size_) fail<InputError>("the shape {} needs {} elements, but got {}", to_string(shape_), size_, size);
}

Data::Data(std::vector<Tensor> sequence) : content_(std::make_shared<const TensorList>(std::move(sequence))) {}

const Tensor& Data::tensor() const {
  if (!is_tensor()) fail<InputError>("expected a tensor, but got {}", describe(*this));
  return std::get<Tensor>(content_);
}

const TensorList& TensorList::of(const Data& data) {
  if (!data.is_sequence()) fail<InputError>("expected a sequence, but got {}", describe(data));
  return *std::get<std::shared_ptr<const TensorList>>(data.content_);
}

const std::vector<Tensor>& Data::sequence() const { return TensorList::of(*this).items(); }

const Map& Data::map() const {
  if (!is_map()) fail<InputError>("expected a map, but got {}", describe(*this));
  return *std::get<std::shared_ptr<const Map>>(content_);
}

}  // namespace redpoll
