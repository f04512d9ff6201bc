#include "onnxruntime/key_value_pairs.hpp"

#include <memory>

#include "onnxruntime/options.hpp"
#include "onnxruntime/status.hpp"

namespace redpoll::ort {
namespace {

void list_entries(OrtKeyValuePairs& pairs) {
  pairs.keys.clear();
  pairs.values.clear();
  for (const auto& [key, value] : pairs.entries) {
    pairs.keys.push_back(key.c_str());
    pairs.values.push_back(value.c_str());
  }
}

// These functions have no status, so a failure reaches only the log.
void edit_entries(const char* function, OrtKeyValuePairs* pairs, FunctionRef<void(Entries&)> edit) noexcept {
  ReleaseStatus(status_of(function, [&] {
    edit(given(pairs, "the list")->entries);
    list_entries(*pairs);
  }));
}

}  // namespace

const char* value_at(const Entries& entries, const char* key) noexcept {
  const auto found = key != nullptr ? entries.find(key) : entries.end();
  return found != entries.end() ? found->second.c_str() : nullptr;
}

void CreateKeyValuePairs(OrtKeyValuePairs** out) noexcept {
  if (out != nullptr) *out = new (std::nothrow) OrtKeyValuePairs;
}

void AddKeyValuePair(OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
  edit_entries(__func__, pairs, [&](Entries& entries) {
    if (*given(key, "the key") != '\0') entries.insert_or_assign(key, given(value, "the value"));
  });
}

void RemoveKeyValuePair(OrtKeyValuePairs* pairs, const char* key) noexcept {
  edit_entries(__func__, pairs, [&](Entries& entries) { entries.erase(given(key, "the key")); });
}

const char* GetKeyValue(const OrtKeyValuePairs* pairs, const char* key) noexcept {
  return pairs != nullptr ? value_at(pairs->entries, key) : nullptr;
}

void GetKeyValuePairs(const OrtKeyValuePairs* pairs, Texts* keys, Texts* values, size_t* count) noexcept {
  if (pairs == nullptr || keys == nullptr || values == nullptr || count == nullptr) return;
  *keys = pairs->keys.data();
  *values = pairs->values.data();
  *count = pairs->values.size();
}

void GetSessionOptionsConfigEntries(const OrtSessionOptions& options, OrtKeyValuePairs*& out) {
  auto pairs = std::make_unique<OrtKeyValuePairs>();
  pairs->entries = options.entries;
  list_entries(*pairs);
  out = pairs.release();
}

}  // namespace redpoll::ort
