#include "base/memory.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "base/error.hpp"
#include "base/extents.hpp"
#include "base/os/machine.hpp"
#include "base/poison.hpp"
#include "base/strings.hpp"

namespace redpoll {

struct MemoryBudget::Account {
  void charge(int64_t bytes) {
    int64_t before = used.load();
    do {
      if (bytes > limit - before)
        fail<LimitError>("{} more bytes would pass the memory limit of {}, of which {} are in use", bytes, limit,
                         before);
    } while (!used.compare_exchange_weak(before, before + bytes));
  }

  int64_t limit = 0;
  std::atomic<int64_t> used = 0;
};

struct MemoryBudget::Release {
  void refund() {
    if (account) account->used -= bytes;
    account.reset();
  }
  void operator()(void* block) {
    refund();
    std::free(block);
  }

  std::shared_ptr<Account> account;
  int64_t bytes;
  bool holds_strings = false;
};

MemoryBudget::MemoryBudget(size_t limit) : account_(std::make_shared<Account>()) {
  const int64_t machine = usable_memory();
  account_->limit = limit == 0 ? machine : static_cast<int64_t>(std::min<size_t>(limit, machine));
}

std::shared_ptr<void> MemoryBudget::allocate(int64_t bytes) const {
  account_->charge(bytes);

  // Aligning by hand keeps to malloc's quick path, which matters for the outputs of small models.
  Release release{account_, bytes};
  void* block = std::malloc(bytes + kAlignment);
  if (block == nullptr) {
    release.refund();
    fail<LimitError>("the system refused {} bytes of memory", bytes);
  }
  prepare_pages(block, bytes);
  std::shared_ptr<void> owner(block, std::move(release));
  size_t space = bytes + kAlignment;
  set_usable(block, bytes + kAlignment, false);
  std::align(kAlignment, bytes, block, space);
  set_usable(block, bytes, true);
  return {owner, block};
}

Tensor MemoryBudget::tensor(DType dtype, std::vector<int64_t> shape) const {
  std::shared_ptr<void> block = allocate(checked_count(shape) * static_cast<int64_t>(size_of(dtype)));
  const void* data = block.get();
  return {dtype, std::move(shape), data, std::move(block)};
}

Tensor MemoryBudget::strings(std::span<const std::string_view> strings, std::vector<int64_t> shape) const {
  if (checked_count(shape) != std::ssize(strings))
    fail<InputError>("the shape {} needs {} elements, but got {}", to_string(shape), checked_count(shape),
                     strings.size());
  std::shared_ptr<void> block = allocate(packed_size(strings));
  pack_strings(strings, block.get());
  std::get_deleter<Release>(block)->holds_strings = true;
  const void* data = block.get();
  return {DType::kString, std::move(shape), data, std::move(block)};
}

bool MemoryBudget::owns_elements(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.owner() != nullptr;
  const auto* release = std::get_deleter<Release>(tensor.owner());
  return release != nullptr && release->holds_strings;
}

Tensor MemoryBudget::copy(const Tensor& source) const {
  if (source.dtype() == DType::kString) {
    const Reservation views(*this, checked_mul(static_cast<int64_t>(source.size()), sizeof(std::string_view)));
    return strings(source.strings(), source.shape());
  }
  Tensor result = tensor(source.dtype(), source.shape());
  if (source.size() > 0) std::memcpy(result.data(), source.data(), source.bytes());
  return result;
}

Data MemoryBudget::keep(const Data& source) const {
  if (source.is_none()) return {};
  if (source.is_tensor()) return keep(source.tensor());
  if (source.is_map()) return Map{keep(source.map().keys), keep(source.map().values)};
  std::vector<Tensor> items;
  for (const Tensor& item : source.sequence()) items.push_back(keep(item));
  return items;
}

void MemoryBudget::hand_over(const Tensor& tensor) {
  if (auto* release = std::get_deleter<Release>(tensor.owner())) release->refund();
}

void MemoryBudget::check_possible(int64_t bytes) const {
  if (bytes > account_->limit)
    fail<LimitError>("a tensor of {} bytes passes the memory limit of {}", bytes, account_->limit);
}

void MemoryBudget::check_empty(std::span<const int64_t> shape) const {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= std::max<int64_t>(extent, 1);
  if (count > account_->limit)
    fail<LimitError>("the shape {} is too large for the memory limit of {}", to_string(shape), account_->limit);
}

int64_t MemoryBudget::available() const { return account_->limit - account_->used.load(); }

Reservation::Reservation(MemoryBudget memory, int64_t bytes) : memory_(std::move(memory)) { grow(bytes); }
Reservation::~Reservation() { memory_.account_->used -= bytes_; }

void Reservation::grow(int64_t bytes) {
  memory_.account_->charge(bytes);
  bytes_ += bytes;
}

}  // namespace redpoll
