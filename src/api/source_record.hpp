#pragma once

#include <filesystem>
#include <string>

#include "base/function_ref.hpp"
#include "import/import.hpp"

namespace redpoll {

/// The way back to a model's file, for building it again. It holds a copy of the bytes, unless they are many and in a
/// file: those would double the memory of every model that lists its weights as inputs.
class SourceRecord {
 public:
  explicit SourceRecord(const ModelSource& source);

  /// Throws InputError if the file is needed, and is not as it was.
  void read(FunctionRef<void(std::string_view bytes, const MappedFile*, const std::filesystem::path&)> use) const;

 private:
  std::string bytes_;
  std::filesystem::path path_;
  size_t size_;
  std::filesystem::file_time_type written_;
};

}  // namespace redpoll
