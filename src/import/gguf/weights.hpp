// A file's tensors as values of the graph.
#pragma once

#include "import/gguf/header.hpp"
#include "import/import.hpp"
#include "ops/builder/builder.hpp"

namespace redpoll::gguf {

/// The values get their elements only in `load`, so that no weights are read from a file that is refused.
class Weights {
 public:
  /// Throws ModelError if two have the same name.
  explicit Weights(std::span<const StoredTensor> tensors);

  bool has(std::string_view name) const { return entries_.contains(name); }

  /// This and the next two throw ModelError if the tensor is missing, and those if it has another shape.
  const Extents& shape_of(std::string_view name) { return entry(name).stored->shape; }

  /// float32 of [rows, length], which stays in its stored form. The rows span all but the last axis of `shape`.
  Value* matrix(Builder& b, std::string_view name, const Extents& shape);

  /// A float32 constant.
  Value* vector(Builder& b, std::string_view name, int64_t length);

  /// Lists the tensors that nothing has asked for.
  void refuse_unused(std::set<std::string>& missing) const;

  /// Each tensor must be in use, and have a type that Redpoll knows.
  void load(const ModelSource& source) const;

 private:
  struct Entry {
    const StoredTensor* stored;
    Value* constant = nullptr;
    Value* value = nullptr;
  };

  Entry& entry(std::string_view name);
  Entry& entry(std::string_view name, const Extents& shape);

  std::map<std::string_view, Entry> entries_;
};

}  // namespace redpoll::gguf
