#include "import/gguf/parts.hpp"

#include "base/error.hpp"

namespace redpoll::gguf {
namespace {

// What each part says of itself.
struct Split {
  explicit Split(const Fields& fields)
      : index(size_in(fields, "split.no", 0)),
        count(size_in(fields, "split.count", 0)),
        tensors(size_in(fields, "split.tensors.count", 0)) {}

  std::string suffix(int64_t part) const { return text("-{:05}-of-{:05}.gguf", part + 1, count); }

  int64_t index;
  int64_t count;
  int64_t tensors;  // Of all the parts.
};

Header parse_part(const MappedFile& file, const std::string& name, const Split& given, int64_t index) {
  try {
    Header part = parse_header(file.bytes(), &file);
    const Split own(part.fields);
    validate(own.index == index && own.count == given.count && own.tensors == given.tensors,
             "it does not belong with the other parts: it is part {} of {}, of a model with {} tensors", own.index + 1,
             own.count, own.tensors);
    return part;
  } catch (const Error&) {
    rethrow_with_context(printable(name));
  }
}

}  // namespace

Parts::Parts(const ModelSource& source) : header(parse_header(source.bytes, source.file)) {
  const Split split(header.fields);
  if (split.count <= 1) return;
  std::string stem = source.path.filename().string();
  validate(split.index < split.count && stem.ends_with(split.suffix(split.index)),
           "this is part {} of {}, so it must be loaded by a path that ends in '{}', beside the other parts",
           split.index + 1, split.count, split.suffix(split.index));
  stem.resize(stem.size() - split.suffix(split.index).size());

  Header given = std::exchange(header, {});
  for (int64_t index = 0; index < split.count; ++index) {
    const std::string name = stem + split.suffix(index);
    Header part = index == split.index ? std::exchange(given, {})
                                       : parse_part(*others.emplace_back(source.open_beside(name)), name, split, index);
    header.tensors.insert(header.tensors.end(), part.tensors.begin(), part.tensors.end());
    if (index > 0) continue;
    header.version = part.version;
    header.fields = std::move(part.fields);
  }
  validate(std::ssize(header.tensors) == split.tensors, "the {} parts have {} tensors between them, but should have {}",
           split.count, header.tensors.size(), split.tensors);
}

}  // namespace redpoll::gguf
