#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnxruntime/api.hpp"

namespace redpoll::ort {

using Entries = std::map<std::string, std::string, std::less<>>;

/// Null if there is no such key.
const char* value_at(const Entries& entries, const char* key) noexcept;

struct OrtKeyValuePairs {
  Entries entries;

  // What GetKeyValuePairs points to.
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

}  // namespace redpoll::ort
