#include "import/tflite/fields.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace redpoll::tflite {
namespace {

// A table of the file, which may be absent, and the schema's description of it, if it has one.
struct Described {
  size_t declared() const { return type != nullptr ? type->num_elems : 0; }

  const flatbuffers::Table* table;
  const flatbuffers::TypeTable* type;
};

template <class Table>
Described described(const Table* table) {
  return {reinterpret_cast<const flatbuffers::Table*>(table), Table::MiniReflectTypeTable()};
}

Described member_of(const flatbuffers::TypeTable& alternatives, int64_t number, const void* table) {
  if (number == 0) return {};
  const int64_t* end = alternatives.values + alternatives.num_elems;
  const int64_t* found = std::find(alternatives.values, end, number);
  return {static_cast<const flatbuffers::Table*>(table),
          found == end ? nullptr
                       : alternatives.type_refs[alternatives.type_codes[found - alternatives.values].sequence_ref]()};
}

std::array<Described, 2> options_of(const schema::Operator& op) {
  return {member_of(*schema::OptionsTypeTable(), static_cast<int64_t>(op.options_type()), op.options()),
          member_of(*schema::MoreOptionsTypeTable(), static_cast<int64_t>(op.more_options_type()), op.more_options())};
}

flatbuffers::voffset_t slot_of(size_t field) {
  return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(field));
}

// Leaves `found` as it is unless it is empty and the table has an unknown field.
void look_in(const Described& what, std::string_view name, std::string& found) {
  constexpr size_t kMostFields = 256;  // Far more than a table has, and few enough to go through for each operator.
  if (what.table == nullptr) return;
  const size_t entries =
      flatbuffers::ReadScalar<flatbuffers::voffset_t>(what.table->GetVTable()) / sizeof(flatbuffers::voffset_t);
  // The first two entries are sizes.
  for (size_t field = what.declared(); found.empty() && field + 2 < entries; ++field) {
    if (field == kMostFields || what.table->CheckField(slot_of(field)))
      found = text("the unknown field {} of {}", field, name);
  }
}

}  // namespace

std::string find_unknown_field(std::string_view file, const schema::OperatorCode& code, const schema::Operator& op) {
  if (op.custom_format() != 0) return text("custom options of the format {}", int{op.custom_format()});
  std::string found;
  look_in(described(&code), "the operator's code", found);
  look_in(described(&op), "the operator", found);
  for (const Described& options : options_of(op)) {
    // The file's verification passes over a member of a union that the schema lacks.
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()),
                                   std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
    validate(options.table == nullptr || options.table->VerifyTableStart(verifier),
             "an operator's options are damaged");
    look_in(options, "the options", found);
  }
  return found;
}

std::string find_unknown_field(const schema::Model& file, const schema::Tensor& tensor) {
  std::string found;
  look_in(described(&tensor), "a tensor", found);
  if (file.buffers() != nullptr && tensor.buffer() < file.buffers()->size())
    look_in(described(file.buffers()->Get(tensor.buffer())), "a buffer", found);
  if (const schema::Quantization* quantization = tensor.quantization()) {
    look_in(described(quantization), "a tensor's quantization", found);
    look_in(described(quantization->details_as_Blockwise()), "a tensor's blocks", found);
  }
  if (const schema::Sparsity* sparsity = tensor.sparsity()) {
    look_in(described(sparsity), "a tensor's sparsity", found);
    for (size_t i = 0; sparsity->levels() != nullptr && i < sparsity->levels()->size(); ++i)
      look_in(described(sparsity->levels()->Get(i)), "a level of a sparse tensor", found);
  }
  return found;
}

// No list among the options is deprecated, so each has been verified.
size_t count_listed_options(std::string_view file, const schema::Operator& op) {
  size_t count = 0;
  for (const Described& options : options_of(op)) {
    for (size_t field = 0; options.table != nullptr && field < options.declared(); ++field) {
      const flatbuffers::TypeCode& code = options.type->type_codes[field];
      if (code.is_repeating == 0 && code.base_type != flatbuffers::ET_STRING) continue;
      const auto* list = options.table->GetPointer<const flatbuffers::Vector<char>*>(slot_of(field));
      if (list == nullptr || list->size() == 0) continue;
      validate(code.base_type != flatbuffers::ET_LONG || (list->data() - file.data()) % sizeof(int64_t) == 0,
               "an operator's options are damaged");
      count += list->size();
    }
  }
  return count;
}

}  // namespace redpoll::tflite
