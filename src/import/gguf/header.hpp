// The header of one GGUF file: key-value pairs, and then a list of tensors. All that is parsed points into the file.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/extents.hpp"
#include "base/function_ref.hpp"
#include "ops/core/block_types.hpp"

namespace redpoll {
class MappedFile;
}

namespace redpoll::gguf {

using Element = std::variant<int64_t, uint64_t, double, bool, std::string_view>;

/// A key's value. Its elements are decoded on demand, so that a vocabulary costs nothing to those who skip it.
struct Field {
  void for_each(FunctionRef<void(const Element&)> visit) const;

  /// Of a field that is no array.
  Element scalar() const;

  /// Such as "uint32".
  std::string_view type_name() const;

  std::uint32_t type;  ///< Of each element.
  bool is_array;
  int64_t count;
  std::string_view bytes;
};

using Fields = std::map<std::string_view, Field>;

struct StoredTensor {
  std::string_view name;
  Extents shape;  ///< Outermost axis first, which is the reverse of the file's order.
  std::string type_name;
  const BlockType* type;   ///< Null for a type that Redpoll lacks. Then there are no bytes either.
  std::string_view bytes;  ///< They overlap no other tensor's.
  const MappedFile* file;
};

struct Header {
  std::uint32_t version;
  Fields fields;
  std::vector<StoredTensor> tensors;
};

/// `file` holds the bytes, or is null. Throws ModelError unless the header is sound and the tensors lie in the file.
Header parse_header(std::string_view bytes, const MappedFile* file);

/// A number from 0 to 2^31 - 1, of any integer type. Throws ModelError for anything else.
int64_t size_from(std::string_view key, const Element& element);

/// The same of a field, or `absent`.
int64_t size_in(const Fields& fields, std::string_view key, int64_t absent);

/// Empty if the key is absent. Throws ModelError unless it is a string.
std::string_view string_in(const Fields& fields, std::string_view key);

}  // namespace redpoll::gguf
