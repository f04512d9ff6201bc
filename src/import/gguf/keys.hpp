// The keys of a file's architecture, such as "llama.block_count". Here they go by their names after the first dot.
#pragma once

#include <optional>
#include <set>

#include "import/gguf/header.hpp"

namespace redpoll::gguf {

/// It notes which keys are read, since any other might change the results. A value of the wrong type is a ModelError.
class Keys {
 public:
  Keys(const Fields& fields, std::string_view architecture, std::set<std::string>& missing);

  /// Null if it is absent.
  const Field* find(std::string_view key);

  /// At least 1. Without `absent`, the key is required.
  int64_t size(std::string_view key, std::optional<int64_t> absent = {});

  /// The same from 0 on.
  int64_t count(std::string_view key, std::optional<int64_t> absent = {});

  /// Finite, and not negative.
  float real(std::string_view key, std::optional<float> absent = {});

  std::string_view string(std::string_view key);

  /// Counts the key as read only if it has the value at which it does nothing.
  void allow(std::string_view key, double neutral);

  /// Lists something among what Redpoll lacks.
  void refuse(std::string what) { missing_.insert(std::move(what)); }

  void refuse_unread();

 private:
  std::optional<Element> scalar(std::string_view key, bool is_required);

  const Fields& fields_;
  std::string prefix_;
  std::set<std::string>& missing_;
  std::set<const Field*> read_;
};

}  // namespace redpoll::gguf
