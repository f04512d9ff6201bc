#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace redpoll {

/// A file's bytes, read-only. A regular file is mapped; anything else, such as a pipe, is read whole.
class MappedFile {
 public:
  /// Throws std::filesystem::filesystem_error.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }

  /// Keeps the bytes alive beyond this object. Null unless they are mapped.
  const std::shared_ptr<void>& mapping() const { return mapped_; }

  /// Whether `part` starts in the mapping.
  bool maps(std::string_view part) const;

  /// Drops the pages under `part` from memory, if it lies in the mapping. They can still be read again.
  void release(std::string_view part) const;

 private:
  void open(int descriptor);

  std::string_view bytes_;
  std::string streamed_;
  std::shared_ptr<void> mapped_;
};

}  // namespace redpoll
