#include "api/source_record.hpp"

#include "base/error.hpp"

namespace redpoll {

SourceRecord::SourceRecord(const ModelSource& source) : size_(source.bytes.size()) {
  constexpr size_t kMaxCopiedBytes = size_t{4} << 20;
  if (!source.path.empty()) path_ = std::filesystem::absolute(source.path);
  if (path_.empty() || size_ <= kMaxCopiedBytes || !std::filesystem::is_regular_file(path_)) {
    bytes_ = source.bytes;
  } else {
    written_ = std::filesystem::last_write_time(path_);
  }
}

void SourceRecord::read(
    FunctionRef<void(std::string_view bytes, const MappedFile*, const std::filesystem::path&)> use) const {
  if (!bytes_.empty()) return use(bytes_, nullptr, path_);
  std::error_code ignored;
  if (std::filesystem::last_write_time(path_, ignored) != written_ ||
      std::filesystem::file_size(path_, ignored) != size_)
    fail<InputError>("feeding an initializer needs the model's file as it was loaded, but '{}' has changed or is gone",
                     path_.string());
  const MappedFile file(path_);
  use(file.bytes(), &file, path_);
}

}  // namespace redpoll
