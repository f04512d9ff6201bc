#include "import/mnn/unknown_fields.hpp"

#include <flatbuffers/minireflect.h>

#include "base/watch.hpp"
#include "import/mnn/storage.hpp"

namespace redpoll::mnn {
namespace {

using flatbuffers::Table;
using flatbuffers::TypeTable;

constexpr size_t kVtableHeader = 2;  // Entries before those of the fields.

/// A field that is present in a table.
struct StoredField {
  size_t number;
  flatbuffers::voffset_t slot;
};

std::vector<StoredField> fields_of(const Table& table) {
  const size_t entries = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable()) / 2;
  count_work(16 * static_cast<int64_t>(entries));
  std::vector<StoredField> fields;
  for (size_t entry = kVtableHeader; entry < entries; ++entry) {
    const auto slot = static_cast<flatbuffers::voffset_t>(2 * entry);
    if (table.CheckField(slot)) fields.push_back({entry - kVtableHeader, slot});
  }
  return fields;
}

// The table, enumeration or union that a member of `type` has. Null for a number or a string.
const TypeTable* member_type(const TypeTable& type, size_t member) {
  const int reference = type.type_codes[member].sequence_ref;
  return reference < 0 ? nullptr : type.type_refs[reference]();
}

// Where `value` is among the members of an enumeration or a union. Negative if it is not.
int64_t member_for(const TypeTable& type, int64_t value) {
  const int64_t member = flatbuffers::LookupEnum(value, type.values, type.num_elems);
  return member < static_cast<int64_t>(type.num_elems) ? member : -1;
}

// Null if there are none.
const TypeTable* options_type(const fb::Op& op) {
  const int64_t member = member_for(*fb::OptionsTypeTable(), static_cast<int>(op.options_type()));
  if (member < 0) fail<UnsupportedError>("options of the kind {}", static_cast<int>(op.options_type()));
  return op.options() != nullptr ? member_type(*fb::OptionsTypeTable(), member) : nullptr;
}

// Some writers store a field that is zero or empty.
bool is_blank(const Table& table, const TypeTable& type, const StoredField& field) {
  const flatbuffers::TypeCode code = type.type_codes[field.number];
  const auto element = static_cast<flatbuffers::ElementaryType>(code.base_type);
  if (code.is_repeating != 0 || element == flatbuffers::ET_STRING) {
    return table.GetPointer<const List<char>*>(field.slot)->size() == 0;
  }
  const std::span bytes(table.GetAddressOf(field.slot),
                        flatbuffers::InlineSize(element, member_type(type, field.number)));
  return std::ranges::count(bytes, 0) == std::ssize(bytes);
}

void check_table(const void* stored, const TypeTable& type, std::string_view part) {
  const Table& table = *static_cast<const Table*>(stored);
  for (const auto [number, slot] : fields_of(table)) {
    if (number >= type.num_elems) fail<UnsupportedError>("the unknown field {} of {}", number, part);
    const flatbuffers::TypeCode code = type.type_codes[number];
    const TypeTable* inner = member_type(type, number);
    const auto refuse_unless = [&, field = number](bool is_known, int64_t value) {
      if (!is_known) fail<UnsupportedError>("the value {} for field {} of {}", value, field, part);
    };
    // Some of MNN's enumerations have only two values, and are truths in the schema.
    if (code.base_type == flatbuffers::ET_BOOL) {
      const auto value = table.GetField<std::uint8_t>(slot, 0);
      refuse_unless(value <= 1, value);
    }
    if (inner == nullptr || inner == fb::IgnoredTypeTable()) continue;
    if (inner->st == flatbuffers::ST_ENUM) {
      const int value = code.base_type == flatbuffers::ET_INT ? table.GetField<std::int32_t>(slot, 0)
                                                              : table.GetField<std::int8_t>(slot, 0);
      refuse_unless(member_for(*inner, value) >= 0, value);
    } else if (inner == fb::OpTypeTable()) {
      if (code.is_repeating == 0) refuse_unknown_fields(*table.GetPointer<const fb::Op*>(slot));
    } else if (inner->st == flatbuffers::ST_TABLE && code.is_repeating == 0) {
      check_table(table.GetPointer<const Table*>(slot), *inner, part);
    } else if (inner->st == flatbuffers::ST_TABLE) {
      for (const Table* item : *table.GetPointer<const List<flatbuffers::Offset<Table>>*>(slot)) {
        check_table(item, *inner, part);
      }
    }
  }
}

}  // namespace

void refuse_unknown_fields(const fb::Net& net) { check_table(&net, *fb::NetTypeTable(), "a table of the net"); }

void refuse_unknown_fields(const fb::Op& op) {
  check_table(&op, *fb::OpTypeTable(), "the operator");
  if (const TypeTable* type = options_type(op)) check_table(op.options(), *type, "a table of options");
}

void refuse_options(const fb::Op& op) {
  const TypeTable* type = options_type(op);
  if (type == nullptr) return;
  const Table& table = *static_cast<const Table*>(op.options());
  for (const StoredField& field : fields_of(table)) {
    const bool is_known = field.number < type->num_elems;
    if (is_known && (member_type(*type, field.number) == fb::IgnoredTypeTable() || is_blank(table, *type, field)))
      continue;
    fail<UnsupportedError>("options of the kind {}", fb::EnumNameOptions(op.options_type()));
  }
}

}  // namespace redpoll::mnn
