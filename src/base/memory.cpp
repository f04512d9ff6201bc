#include "base/memory.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "base/error.hpp"
#include "base/extents.hpp"
#include "base/idle_blocks.hpp"
#include "base/os/machine.hpp"
#include "base/pieces.hpp"
#include "base/poison.hpp"
#include "base/strings.hpp"
#include "base/tensor_list.hpp"

namespace redpoll {

namespace {

constinit thread_local int lasting_scopes = 0;

}  // namespace

struct MemoryBudget::Account {
  // What the runs of one process hold. A forked child starts anew, because the threads of those runs are not in it.
  struct RunTally {
    explicit RunTally(RunTally* before) : parents(before) {}

    int generation = fork_generation();
    RunTally* parents;  // Owned. Blocks from before the fork still refund to it.
    Counter bytes = 0;
  };

  explicit Account(int64_t most) : limit(most) {}
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account() {
    for (RunTally* tally = latest; tally != &first;) delete std::exchange(tally, tally->parents);
  }

  Counter& running() {
    RunTally* tally = latest.load(std::memory_order_acquire);
    if (tally->generation == fork_generation()) return tally->bytes;
    auto fresh = std::make_unique<RunTally>(tally);
    return latest.compare_exchange_strong(tally, fresh.get()) ? fresh.release()->bytes : tally->bytes;
  }

  Counter& current() { return lasting_scopes > 0 ? lasting : running(); }

  void charge(Counter& counter, int64_t bytes) {
    const int64_t others = &counter == &lasting ? running() : lasting;
    int64_t before = counter.load();
    do {
      if (bytes > limit - others - before)
        fail<LimitError>("{} more bytes would pass the memory limit of {}, of which {} are in use", bytes, limit,
                         others + before);
    } while (!counter.compare_exchange_weak(before, before + bytes));
    if (const int64_t room = limit - others - before - bytes; idle.bytes() > room) idle.shrink_to(room);
  }

  int64_t limit;
  Counter lasting = 0;
  RunTally first{nullptr};
  std::atomic<RunTally*> latest = &first;
  IdleBlocks idle;
};

struct MemoryBudget::Release {
  void refund() {
    if (account) *counter -= bytes;
    account.reset();
  }
  void operator()(void* block) {
    refund();
    std::free(block);
  }

  std::shared_ptr<void> allocate() && {
    // Aligning by hand keeps to malloc's quick path, which matters for the outputs of small models.
    void* block = std::malloc(bytes + kAlignment);
    if (block == nullptr) {
      refund();
      fail<LimitError>("the system refused {} bytes of memory", bytes);
    }
    const int64_t size = bytes;
    prepare_pages(block, size);
    std::shared_ptr<void> owner(block, std::move(*this));
    size_t space = size + kAlignment;
    set_usable(block, size + kAlignment, false);
    std::align(kAlignment, size, block, space);
    set_usable(block, size, true);
    return {owner, block};
  }

  int64_t bytes;
  std::shared_ptr<Account> account;
  Counter* counter = nullptr;
  bool holds_strings = false;
};

MemoryBudget::Lasting::Lasting() { ++lasting_scopes; }
MemoryBudget::Lasting::~Lasting() { --lasting_scopes; }

MemoryBudget::MemoryBudget(size_t limit)
    : account_(std::make_shared<Account>(limit == 0 ? usable_memory()
                                                    : static_cast<int64_t>(std::min<size_t>(limit, usable_memory())))) {
}

std::shared_ptr<void> MemoryBudget::allocate(int64_t bytes) const {
  Counter& counter = account_->current();
  account_->charge(counter, bytes);
  return Release{bytes, account_, &counter}.allocate();
}

std::shared_ptr<void> MemoryBudget::allocate_uncounted(int64_t bytes) { return Release{bytes}.allocate(); }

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
  copy_bytes(result.data(), source.data(), static_cast<int64_t>(source.bytes()));
  return result;
}

Data MemoryBudget::keep(const Data& source) const {
  if (source.is_none()) return {};
  if (source.is_tensor()) return keep(source.tensor());
  if (source.is_map()) return Map{keep(source.map().keys), keep(source.map().values)};
  if (TensorList::of(source).owns_elements()) return source;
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

int64_t MemoryBudget::available() const { return account_->limit - account_->lasting - account_->running(); }

IdleBlocks& MemoryBudget::idle() const { return account_->idle; }

Reservation::Reservation(MemoryBudget memory, int64_t bytes) : memory_(std::move(memory)) { resize(bytes); }
Reservation::~Reservation() { resize(0); }

void Reservation::resize(int64_t bytes) {
  if (bytes > bytes_) {
    MemoryBudget::Counter& counter = memory_.account_->current();
    const int64_t moved = &counter == counter_ ? 0 : bytes_;
    memory_.account_->charge(counter, bytes - bytes_ + moved);
    if (moved > 0) *counter_ -= moved;
    counter_ = &counter;
  } else if (bytes < bytes_) {
    *counter_ -= bytes_ - bytes;
  }
  bytes_ = bytes;
}

}  // namespace redpoll
