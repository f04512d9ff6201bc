#include "import/gguf/keys.hpp"

#include <cmath>
#include <limits>

#include "base/error.hpp"
#include "import/import.hpp"

namespace redpoll::gguf {
namespace {

// NaN for a string.
double number_from(const Element& element) {
  const auto convert = []<class T>(const T& value) -> double {
    if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(value);
    return NAN;
  };
  return std::visit(convert, element);
}

}  // namespace

Keys::Keys(const Fields& fields, std::string_view architecture, std::set<std::string>& missing)
    : fields_(fields), prefix_(text("{}.", architecture)), missing_(missing) {}

const Field* Keys::find(std::string_view key) {
  const auto found = fields_.find(text("{}{}", prefix_, key));
  return found != fields_.end() ? *read_.insert(&found->second).first : nullptr;
}

std::optional<Element> Keys::scalar(std::string_view key, bool is_required) {
  const Field* field = find(key);
  validate(field != nullptr || !is_required, "the key '{}{}' is missing", prefix_, key);
  if (field == nullptr) return {};
  if (field->is_array) {
    refuse(text("a value for each layer in the key '{}{}'", prefix_, key));
    refuse_missing(missing_);
  }
  return field->scalar();
}

int64_t Keys::count(std::string_view key, std::optional<int64_t> absent) {
  const std::optional<Element> element = scalar(key, !absent);
  return element ? size_from(text("{}{}", prefix_, key), *element) : absent.value_or(0);
}

int64_t Keys::size(std::string_view key, std::optional<int64_t> absent) {
  const int64_t number = count(key, absent);
  validate(number > 0, "the key '{}{}' cannot be 0", prefix_, key);
  return number;
}

float Keys::real(std::string_view key, std::optional<float> absent) {
  const std::optional<Element> element = scalar(key, !absent);
  const double number = element ? number_from(*element) : absent.value_or(0);
  validate(number >= 0 && number <= std::numeric_limits<float>::max(),
           "the key '{}{}' must be a finite number, and not negative", prefix_, key);
  return static_cast<float>(number);
}

std::string_view Keys::string(std::string_view key) {
  find(key);
  return string_in(fields_, text("{}{}", prefix_, key));
}

void Keys::allow(std::string_view key, double neutral) {
  const Field* field = find(key);
  if (field != nullptr && (field->is_array || number_from(field->scalar()) != neutral)) read_.erase(field);
}

void Keys::refuse_unread() {
  for (const auto& [key, field] : fields_) {
    // The second kind says that the weights are stored in a rotated basis.
    if ((key.starts_with(prefix_) || key.starts_with("prism.")) && !read_.contains(&field))
      refuse(text("the key '{}'", printable(key)));
  }
}

}  // namespace redpoll::gguf
