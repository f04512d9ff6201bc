#include "import/mnn/operation.hpp"

#include "import/mnn/operators/tables.hpp"

namespace redpoll::mnn {

Value* Operands::operator[](size_t index) const {
  validate(optional(index) != nullptr, "input {} is missing", index);
  return values[index];
}

Values Operands::from(size_t first) const {
  Values rest;
  for (size_t i = first; i < values.size(); ++i) rest.push_back((*this)[i]);
  return rest;
}

const std::map<fb::OpType, const OperatorEntry*>& operator_table() {
  static const auto table = [] {
    std::map<fb::OpType, const OperatorEntry*> entries;
    for (const auto family : kFamilies) {
      for (const OperatorEntry& entry : family()) entries[entry.type] = &entry;
    }
    return entries;
  }();
  return table;
}

}  // namespace redpoll::mnn
