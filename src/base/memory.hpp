#pragma once

#include <redpoll/tensor.hpp>

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "base/arithmetic.hpp"

namespace redpoll {

/// Every block starts on a cache line, which is also the widest vector.
inline constexpr int64_t kAlignment = 64;

/// About what a tensor in a list takes beside its elements, which the budget does not see by itself.
inline constexpr int64_t kBytesPerListedTensor = 256;

class IdleBlocks;

/// The source of all of a model's large allocations. A block counts against the limit until it is freed.
/// Copies share one account, and all methods are thread-safe.
class MemoryBudget {
 public:
  /// While this lives, what its thread takes belongs to the model, as weights and caches do. Anything else belongs to a
  /// run, and does not count in a child that is forked meanwhile.
  class Lasting {
   public:
    Lasting();
    ~Lasting();
    Lasting(const Lasting&) = delete;
    Lasting& operator=(const Lasting&) = delete;
  };

  /// A limit of 0 stands for the memory that the process may use.
  explicit MemoryBudget(size_t limit);

  /// These return uninitialised memory, or throw LimitError.
  std::shared_ptr<void> allocate(int64_t bytes) const;
  Tensor tensor(DType dtype, std::vector<int64_t> shape) const;
  static std::shared_ptr<void> allocate_uncounted(int64_t bytes);

  /// Copies the strings. Throws InputError if `shape` holds another count.
  Tensor strings(std::span<const std::string_view> strings, std::vector<int64_t> shape) const;

  Tensor copy(const Tensor& source) const;

  /// Whether the elements, and any strings that they stand for, live as long as the tensor.
  static bool owns_elements(const Tensor& tensor);

  /// `source` itself if it owns its elements, else a copy.
  Tensor keep(const Tensor& source) const { return owns_elements(source) ? source : copy(source); }
  Data keep(const Data& source) const;

  /// Stops counting a tensor that now belongs to the caller.
  static void hand_over(const Tensor& tensor);

  int64_t available() const;

  /// They make way whenever they and what is counted would pass the limit together.
  IdleBlocks& idle() const;

  /// Throws LimitError if one block of this size is beyond the limit, whatever else is freed.
  void check_possible(int64_t bytes) const;

  /// An empty tensor takes no memory, but loops and tables still follow its other extents. So those are held to what a
  /// tensor of bytes could have. The shape has been through `checked_count`.
  void check_empty(std::span<const int64_t> shape) const;

 private:
  friend class Reservation;
  struct Account;
  struct Release;
  using Counter = std::atomic<int64_t>;

  std::shared_ptr<Account> account_;
};

/// Counts memory that comes from elsewhere, such as a vector's, against a budget for as long as this lives.
class Reservation {
 public:
  /// This, `resize` and `grow` throw LimitError.
  explicit Reservation(MemoryBudget memory, int64_t bytes = 0);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  void resize(int64_t bytes);
  void grow(int64_t bytes) { resize(checked_add(bytes_, bytes)); }

 private:
  MemoryBudget memory_;
  MemoryBudget::Counter* counter_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace redpoll
