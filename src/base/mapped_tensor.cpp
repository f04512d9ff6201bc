#include "base/mapped_tensor.hpp"

#include "base/os/machine.hpp"

namespace redpoll {
namespace {

// Weights that were packed after all should not stay in memory twice.
struct DropPart {
  void operator()(Reservation* reservation) const {
    delete reservation;
    drop_pages(part.data(), part.size());
  }

  std::shared_ptr<void> mapping;
  std::string_view part;
};

}  // namespace

Tensor mapped_tensor(DType dtype, std::vector<int64_t> shape, const MappedFile& file, std::string_view part,
                     const MemoryBudget& memory) {
  prefer_huge_pages(file.mapping().get(), file.bytes().size());
  return {dtype, std::move(shape), part.data(),
          std::shared_ptr<void>(new Reservation(memory, std::ssize(part)), DropPart{file.mapping(), part})};
}

bool is_mapped(const Tensor& tensor) { return std::get_deleter<DropPart>(tensor.owner()) != nullptr; }

}  // namespace redpoll
