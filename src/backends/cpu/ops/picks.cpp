#include "backends/cpu/ops/picks.hpp"

#include <cstring>

namespace redpoll::cpu {
namespace {

template <int64_t kBytes>
void gather_pieces(const std::byte* source, std::span<const int64_t> offsets, int64_t size, std::byte* target) {
  const size_t count = offsets.size();
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) std::memcpy(target + i * kBytes, source + offsets[i] * size, kBytes);
}

}  // namespace

Picks::Picks(const Addressing& addressing, const Extents& data, const Extents& indices)
    : count(indices.product()), addressing_(addressing), data_(data), strides_(dense_strides(data)) {
  const int axis = addressing.axis;
  if (addressing.kind == Addressing::Kind::kAxis) {
    outer = data.product(0, axis);
    outer_stride = data.product(axis, data.size());
    block = data.product(axis + 1, data.size());
  } else if (addressing.kind == Addressing::Kind::kTuples) {
    count = indices.product(0, indices.size() - 1);
    block = data.product(axis + static_cast<int>(indices.back()), data.size());
  }
}

template <class Index>
void Picks::locate(const TensorRef& indices, int64_t first, int64_t picks, int64_t* __restrict offsets) const {
  const int axis = addressing_.axis;
  const Index* const all = indices.as<Index>();
  const auto checked = [&](int64_t position, int64_t length) -> int64_t {
    const int64_t index = all[position];
    if (static_cast<uint64_t>(index) < static_cast<uint64_t>(length)) [[likely]]
      return index;
    return index < 0 && index >= -length ? index + length : read_index(indices, position, length);
  };
  if (addressing_.kind == Addressing::Kind::kAxis) {
    for (int64_t i = 0, length = data_[axis]; i < picks; ++i) offsets[i] = checked(first + i, length) * block;
  } else if (addressing_.kind == Addressing::Kind::kElements) {
    Extents own = strides_;
    const int64_t stride = std::exchange(own[axis], 0);
    const int64_t length = data_[axis];
    const int64_t step = own.back();
    Extents position = unravel(first, indices.shape);
    for (int64_t i = 0; i < picks; advance(position, indices.shape)) {
      const int64_t end = std::min(picks, i + indices.shape.back() - position.back());
      int64_t base = dot(position, own);
#pragma GCC unroll 4
      for (; i < end; ++i, base += step) offsets[i] = base + checked(first + i, length) * stride;
      position.back() = indices.shape.back() - 1;
    }
  } else {
    const auto depth = static_cast<int>(indices.shape.back());
    const int64_t tuples = indices.shape.product(axis, indices.rank() - 1);
    for (int64_t i = 0; i < picks; ++i) offsets[i] = axis == 0 ? 0 : (first + i) / tuples * strides_[axis - 1];
    for (int j = 0; j < depth; ++j) {
      for (int64_t i = 0, length = data_[axis + j], stride = strides_[axis + j]; i < picks; ++i)
        offsets[i] += checked((first + i) * depth + j, length) * stride;
    }
  }
}

void Picks::locate(const TensorRef& indices, int64_t first, int64_t picks, int64_t* offsets) const {
  count_work(4 * picks);
  if (indices.dtype == DType::kInt64) return locate<int64_t>(indices, first, picks, offsets);
  locate<std::int32_t>(indices, first, picks, offsets);
}

std::vector<Picks::Run> Picks::find_runs(const TensorRef& indices) const {
  constexpr int64_t kMinMeanRun = 8;
  std::vector<Run> runs;
  std::array<int64_t, kChunk> offsets;
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t picks = std::min(kChunk, count - first);
    locate(indices, first, picks, offsets.data());
    for (int64_t i = 0; i < picks; ++i) {
      if (runs.empty() || runs.back().source + runs.back().length != offsets[i])
        runs.push_back({offsets[i], (first + i) * block, 0});
      runs.back().length += block;
    }
    if (std::ssize(runs) * kMinMeanRun > count) return {};
  }
  return runs;
}

void gather_blocks(const std::byte* source, std::span<const int64_t> offsets, int64_t size, int64_t block,
                   std::byte* target) {
  const int64_t bytes = size * block;
  // clang-format off
  switch (bytes) {
    case 1:  return gather_pieces<1>(source, offsets, size, target);
    case 2:  return gather_pieces<2>(source, offsets, size, target);
    case 4:  return gather_pieces<4>(source, offsets, size, target);
    case 8:  return gather_pieces<8>(source, offsets, size, target);
    case 12: return gather_pieces<12>(source, offsets, size, target);
    case 16: return gather_pieces<16>(source, offsets, size, target);
    default: break;
  }
  // clang-format on
  for (const int64_t offset : offsets) copy_bytes(std::exchange(target, target + bytes), source + offset * size, bytes);
}

}  // namespace redpoll::cpu
