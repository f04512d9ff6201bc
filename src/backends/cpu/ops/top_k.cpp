// Candidates gather in a list. Whenever that is full its better part is kept, and the worst of those then turns most of
// the remaining elements away with one comparison.
#include <bit>
#include <numeric>
#include "backends/cpu/creators.hpp"
#include "ops/core/search.hpp"

namespace redpoll::cpu {
namespace {

struct Ranked {
  bool operator<(const Ranked& other) const { return key != other.key ? key < other.key : index < other.index; }

  uint64_t key;  // The best is the least.
  int64_t index;
};

// Unsigned numbers in the order of the elements, where NaN is the greatest and both zeros are equal.
template <class T>
uint64_t order_of(T x) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(int64_t{x}) ^ kSign;
  } else {
    const auto bits = std::bit_cast<uint64_t>(x + 0.0);
    return std::isnan(x) ? ~uint64_t{0} : ((bits & kSign) != 0 ? ~bits : bits | kSign);
  }
}

// By one byte of the keys at a time, which keeps equal ones in their order. Returns where the result is.
Ranked* sort_by_bytes(Ranked* list, Ranked* spare, int64_t count) {
  uint64_t varying = 0;
  for_each_item(count, [&](int64_t i) { varying |= list[i].key ^ list[0].key; });
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying >> shift & 0xFF) == 0) continue;
    std::array<int64_t, 257> starts{};
    for_each_item(count, [&](int64_t i) { ++starts[(list[i].key >> shift & 0xFF) + 1]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for_each_item(count, [&](int64_t i) { spare[starts[list[i].key >> shift & 0xFF]++] = list[i]; });
    std::swap(list, spare);
  }
  return list;
}

// Leaves the best `wanted` in order, and returns where. The list has room for twice `room`.
template <class T, bool kGreatest>
const Ranked* select_best(const T* x, int64_t length, int64_t stride, int64_t wanted, Ranked* list, int64_t room) {
  constexpr int64_t kMinByBytes = 512;
  const auto ranked = [&](int64_t i) {
    return Ranked{kGreatest ? ~order_of(x[i * stride]) : order_of(x[i * stride]), i};
  };
  int64_t count = room;
  for_each_item(room, [&](int64_t i) { list[i] = ranked(i); });
  if (room == length && wanted >= kMinByBytes) return sort_by_bytes(list, list + room, count);
  for (int64_t i = room; i < length;) {
    constexpr int64_t kMaxScanned = 1 << 18;
    const int64_t start = i;
    std::nth_element(list, list + wanted - 1, list + count);
    const T worst = x[list[wanted - 1].index * stride];
    count = wanted;
    for (const int64_t end = std::min(length, i + kMaxScanned); i < end; ++i) {
      if (kGreatest ? x[i * stride] <= worst : x[i * stride] >= worst) [[likely]]
        continue;
      if (count == room) break;
      list[count++] = ranked(i);
    }
    count_work(16 * room + i - start);
  }
  std::nth_element(list, list + wanted - 1, list + count);
  std::sort(list, list + wanted);
  return list;
}

template <class T>
Task prepare_top_k(const TopK& op, const Context& context, const Call& call) {
  // A longer list would take too long to sort in one go, where the run cannot be stopped.
  constexpr int64_t kMaxSorted = 1 << 16;
  const AxisSplit from(call.input(0).shape, op.axis);
  const AxisSplit to(call.output().shape, op.axis);
  const int64_t room = to.length > kMaxSorted ? from.length : std::min(from.length, 2 * to.length + 4);
  const int64_t threads = std::min<int64_t>(context.threads.count(), from.lines());
  const auto execute = [=, &op, &context, &call](std::byte* scratch) {
    const auto select = [&](int64_t first, int64_t last, int thread) {
      for (int64_t line = first; line < last; ++line) {
        const T* const x = call.input(0).as<T>() + from.start(line);
        const Ranked* const best =
            (op.greatest ? select_best<T, true>
                         : select_best<T, false>)(x, from.length, from.inner, to.length,
                                                  reinterpret_cast<Ranked*>(scratch) + thread * 2 * room, room);
        for_each_item(to.length, [&, start = to.start(line)](int64_t i) {
          call.output(0).as<T>()[start + i * to.inner] = x[best[i].index * from.inner];
          call.output(1).as<int64_t>()[start + i * to.inner] = best[i].index;
        });
      }
    };
    context.threads.for_ranges(from.lines(), 2 * from.length + 64 * to.length, select);
  };
  return {execute, checked_mul(2 * room * threads, sizeof(Ranked))};
}

}  // namespace

std::unique_ptr<Kernel> create_top_k(const Node& node, const Context& context, PackedWeights& /*packed*/) {
  // clang-format off
  switch (node.inputs[0]->dtype()) {
    case DType::kFloat32: return simple_kernel(node, context, prepare_top_k<float>);
    case DType::kFloat64: return simple_kernel(node, context, prepare_top_k<double>);
    case DType::kInt32:   return simple_kernel(node, context, prepare_top_k<std::int32_t>);
    case DType::kInt64:   return simple_kernel(node, context, prepare_top_k<int64_t>);
    case DType::kInt8:    return simple_kernel(node, context, prepare_top_k<std::int8_t>);
    case DType::kUInt8:   return simple_kernel(node, context, prepare_top_k<std::uint8_t>);
    default:              return nullptr;
  }
  // clang-format on
}

}  // namespace redpoll::cpu
