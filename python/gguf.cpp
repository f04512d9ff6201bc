// The key-value pairs of a GGUF file, from which the text layer builds its tokenizer.
#include <nanobind/stl/filesystem.h>

#include "base/allowance.hpp"
#include "common.hpp"
#include "import/gguf/parts.hpp"

namespace redpoll {
namespace {

#ifdef REDPOLL_WITHOUT_GGUF

nb::dict gguf_fields(const std::filesystem::path& /*path*/) {
  throw UnsupportedError("the model needs what this build of Redpoll leaves out: the gguf front end");
}

#else

nb::object object_from(const gguf::Element& element) {
  const auto convert = []<class T>(const T& value) -> nb::object {
    if constexpr (std::is_arithmetic_v<T>) {
      return nb::cast(value);
    } else {
      return nb::bytes(value.data(), value.size());
    }
  };
  return std::visit(convert, element);
}

// Strings are bytes, and arrays are lists.
nb::dict gguf_fields(const std::filesystem::path& path) {
  const MappedFile file(path);
  const ModelSource source{file.bytes(), &file, path, {}, MemoryBudget(0)};
  const Allowance allowance(source.memory, std::ssize(source.bytes));
  const gguf::Parts parts(source);
  nb::dict fields;
  for (const auto& [key, field] : parts.header.fields) {
    count_structure<std::array<void*, 5> >(field.count);  // A list's entry and a small object.
    nb::list elements;
    field.for_each([&](const gguf::Element& element) { elements.append(object_from(element)); });
    fields[printable(key).c_str()] = field.is_array ? elements : nb::object(elements[0]);
  }
  return fields;
}

#endif

}  // namespace

void define_gguf(nb::module_& module) { module.def("gguf_fields", gguf_fields); }

}  // namespace redpoll
