#include "runtime/shared_buffers.hpp"

#include <algorithm>

#include "base/function_ref.hpp"

namespace redpoll {
namespace {

struct AddressRange {
  explicit AddressRange(const Tensor& tensor)
      : begin(reinterpret_cast<std::uintptr_t>(tensor.data())), end(begin + tensor.bytes()) {}

  bool operator==(const AddressRange&) const = default;
  bool overlaps(const AddressRange& other) const { return std::max(begin, other.begin) < std::min(end, other.end); }

  std::uintptr_t begin;
  std::uintptr_t end;
};

void for_each_tensor(const Data& data, FunctionRef<void(const Tensor&)> visit) {
  if (data.is_tensor()) {
    visit(data.tensor());
  } else if (data.is_map()) {
    visit(data.map().keys);
    visit(data.map().values);
  } else if (data.is_sequence()) {
    for (const Tensor& item : data.sequence()) visit(item);
  }
}

}  // namespace

bool overlap(const Tensor& x, const Tensor& y) { return AddressRange(x).overlaps(AddressRange(y)); }

SharedBuffers::SharedBuffers(const Program& program, std::span<const Data> inputs,
                             std::span<const Tensor* const> buffers)
    : usable_(buffers.begin(), buffers.end()) {
  if (buffers.empty()) return;
  std::vector<AddressRange> read;
  for (const Data& input : inputs) for_each_tensor(input, [&](const Tensor& tensor) { read.emplace_back(tensor); });
  for (size_t i = 0; i < usable_.size(); ++i) {
    if (usable_[i] == nullptr) continue;
    const AddressRange written(*usable_[i]);
    const int updated = program.updated_inputs[i];
    const bool is_in_place = updated >= 0 && AddressRange(inputs[updated].tensor()) == written;
    if (std::ranges::count_if(read, [&](const AddressRange& x) { return x.overlaps(written); }) > (is_in_place ? 1 : 0))
      withheld_.push_back(std::exchange(usable_[i], nullptr));
  }
}

void SharedBuffers::separate(std::span<Data> results, const MemoryBudget& memory) const {
  if (withheld_.empty()) return;
  for (Data& result : results) {
    std::vector<Tensor> parts;
    for_each_tensor(result, [&](const Tensor& part) {
      const auto is_shared = [&](const Tensor* buffer) { return overlap(*buffer, part); };
      parts.push_back(std::ranges::any_of(withheld_, is_shared) ? memory.copy(part) : part);
    });
    if (result.is_tensor()) result = parts[0];
    if (result.is_map()) result = Map{parts[0], parts[1]};
    if (result.is_sequence()) result = std::move(parts);
  }
}

}  // namespace redpoll
