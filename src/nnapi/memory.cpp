#include "nnapi/memory.hpp"

#include <cstring>
#include <system_error>

#include "base/os/machine.hpp"

using namespace redpoll;
using namespace redpoll::nnapi;

struct ANeuralNetworksMemoryDesc {
  void expect_open() const { expect_state(!is_finished, "the description can no longer be changed"); }

  std::optional<OperandType> type;  // What the roles so far have in common.
  std::vector<int64_t> extents;     // Those that were set before there was a role.
  std::vector<Role> roles;
  bool is_finished = false;
};

namespace {

std::optional<size_t> length_of_file(int fd) {
  try {
    return regular_file_size(fd);
  } catch (const std::system_error&) {
    fail<ModelError>("the descriptor {} is not open", fd);
  }
}

Mapping map_file(size_t size, int protect, int fd, size_t offset) {
  validate(size > 0, "the size is 0");
  // Touching a page beyond the end of a file would kill the process.
  const std::optional<size_t> length = length_of_file(fd);
  validate(!length || (offset <= *length && size <= *length - offset),
           "{} bytes at offset {} lie beyond the end of the file", size, offset);
  try {
    return map_shared(fd, offset, size, protect);
  } catch (const std::system_error&) {
    throw Refusal(ANEURALNETWORKS_UNMAPPABLE, "the file cannot be mapped");
  }
}

int add_role(const char* function, ANeuralNetworksMemoryDesc* desc, const ANeuralNetworksCompilation* compilation,
             Direction direction, uint32_t index, float frequency) {
  return result_of(function, [&] {
    expect_given(desc, compilation);
    desc->expect_open();
    const Role role{compilation->finished(), direction, index};
    OperandType type = compilation->finished()->type_of(direction, index);
    validate(frequency > 0 && frequency <= 1, "the frequency cannot be {}", frequency);
    validate(std::ranges::count(desc->roles, role) == 0, "the role is there already");
    validate(!desc->type || desc->type->has_elements_of(type), "the roles differ in type");
    type.refine(desc->type ? desc->type->extents : desc->extents);
    desc->roles.push_back(role);
    desc->type = std::move(type);
  });
}

}  // namespace

std::span<std::byte> Block::part(size_t offset, size_t length, Direction direction) const {
  validate(offset <= size && length <= size - offset, "{} bytes at offset {} do not lie in a memory of {}", length,
           offset, size);
  validate(direction == Direction::kInput ? is_readable : is_writable, "the memory is protected from this use");
  return {static_cast<std::byte*>(bytes.get()) + offset, length};
}

int ANeuralNetworksMemory_createFromFd(size_t size, int protect, int fd, size_t offset,
                                       ANeuralNetworksMemory** memory) {
  return result_of(__func__, [&] {
    expect_given(memory);
    *memory = nullptr;
    const ANeuralNetworksMemory made;
    const Mapping mapping = map_file(size, protect, fd, offset);
    made.block->bytes = mapping.bytes;
    made.block->size = size;
    made.block->is_readable = mapping.is_readable;
    made.block->is_writable = mapping.is_writable;
    *memory = new ANeuralNetworksMemory(made);
  });
}

int ANeuralNetworksMemory_createFromAHardwareBuffer(const AHardwareBuffer* buffer, ANeuralNetworksMemory** memory) {
  return result_of(__func__, [&] {
    expect_given(buffer, memory);
    *memory = nullptr;
    throw Refusal(ANEURALNETWORKS_UNMAPPABLE, "only Android has hardware buffers");
  });
}

int ANeuralNetworksMemory_createFromDesc(const ANeuralNetworksMemoryDesc* desc, ANeuralNetworksMemory** memory) {
  return result_of(__func__, [&] {
    expect_given(desc, memory);
    *memory = nullptr;
    expect_state(desc->is_finished, "the description is not finished");
    expect(desc->type->is_complete(), ANEURALNETWORKS_OP_FAILED, "the description leaves a dimension unknown");
    const ANeuralNetworksMemory made;
    made.block->size = desc->type->bytes();
    made.block->bytes = MemoryBudget(0).allocate(static_cast<int64_t>(made.block->size));
    made.block->type = desc->type;
    made.block->roles = desc->roles;
    made.block->has_value = false;
    *memory = new ANeuralNetworksMemory(made);
  });
}

int ANeuralNetworksMemory_copy(const ANeuralNetworksMemory* source, const ANeuralNetworksMemory* target) {
  return result_of(__func__, [&] {
    expect_given(source, target);
    const Block& from = *source->block;
    Block& to = *target->block;
    if (&from == &to) return;
    to.has_value = !to.type;
    validate(from.has_value, "nothing has been written to the source");
    validate(from.size == to.size && (!from.type || !to.type ||
                                      (from.type->has_elements_of(*to.type) && from.type->extents == to.type->extents)),
             "the memories differ in size or type");
    std::memmove(to.part(0, to.size, Direction::kOutput).data(), from.part(0, to.size, Direction::kInput).data(),
                 to.size);
    to.has_value = true;
  });
}

void ANeuralNetworksMemory_free(ANeuralNetworksMemory* memory) { delete memory; }

int ANeuralNetworksMemoryDesc_create(ANeuralNetworksMemoryDesc** desc) {
  return result_of(__func__, [&] {
    expect_given(desc);
    *desc = new ANeuralNetworksMemoryDesc;
  });
}

void ANeuralNetworksMemoryDesc_free(ANeuralNetworksMemoryDesc* desc) { delete desc; }

int ANeuralNetworksMemoryDesc_addInputRole(ANeuralNetworksMemoryDesc* desc,
                                           const ANeuralNetworksCompilation* compilation, uint32_t index,
                                           float frequency) {
  return add_role(__func__, desc, compilation, Direction::kInput, index, frequency);
}

int ANeuralNetworksMemoryDesc_addOutputRole(ANeuralNetworksMemoryDesc* desc,
                                            const ANeuralNetworksCompilation* compilation, uint32_t index,
                                            float frequency) {
  return add_role(__func__, desc, compilation, Direction::kOutput, index, frequency);
}

int ANeuralNetworksMemoryDesc_setDimensions(ANeuralNetworksMemoryDesc* desc, uint32_t rank,
                                            const uint32_t* dimensions) {
  return result_of(__func__, [&] {
    expect_given(desc);
    if (rank > 0) expect_given(dimensions);
    desc->expect_open();
    OperandType type = desc->type.value_or(OperandType({ANEURALNETWORKS_TENSOR_BOOL8}));
    type.refine(desc->extents);
    type.refine(extents_of(dimensions, rank));
    desc->extents = type.extents;
    if (desc->type) desc->type = type;
  });
}

int ANeuralNetworksMemoryDesc_finish(ANeuralNetworksMemoryDesc* desc) {
  return result_of(__func__, [&] {
    expect_given(desc);
    desc->expect_open();
    validate(!desc->roles.empty(), "the description has no role");
    desc->is_finished = true;
  });
}
