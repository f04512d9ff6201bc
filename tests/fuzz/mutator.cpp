#include "mutator.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <array>
#include <cstring>
#include <utility>

namespace redpoll::fuzz {

int64_t Mutator::awkward_number() {
  if (below(2) == 0) return static_cast<int64_t>(below(12)) - 3;
  constexpr std::array kPowers{4, 6, 8, 12, 16, 20, 24, 30, 31, 32, 55, 56, 62, 63};
  const uint64_t size = (uint64_t{1} << kPowers[below(kPowers.size())]) - below(2);
  return static_cast<int64_t>(below(4) == 0 ? 0 - size : size);
}

void Mutator::change_number(std::string& bytes) {
  const size_t size = std::array<size_t, 4>{1, 4, 4, 8}[below(4)];
  if (bytes.size() < size) return;
  const int64_t number = awkward_number();
  std::memcpy(&bytes[below(bytes.size() / size) * size], &number, size);
}

bool Mutator::change_field(std::string& bytes) try {
  using Wire = protozero::pbf_wire_type;
  if (bytes.empty()) return false;
  for (protozero::pbf_reader all(bytes); all.next();) all.skip();

  // The field is the one around a random byte.
  const size_t chosen = below(bytes.size());
  protozero::pbf_reader reader(bytes);
  protozero::pbf_reader field;
  size_t begin = 0;
  size_t end = 0;
  while (end <= chosen && reader.next()) {
    field = reader;
    reader.skip();
    begin = std::exchange(end, bytes.size() - reader.length());
  }

  const auto tag = field.tag();
  std::string changed;
  protozero::pbf_writer writer(changed);
  if (below(16) == 0) {
    for (size_t copies = 2 * below(2); copies > 0; --copies) changed += bytes.substr(begin, end - begin);
  } else if (field.wire_type() == Wire::varint) {
    writer.add_int64(tag, awkward_number());
  } else if (field.wire_type() == Wire::length_delimited) {
    std::string inner = field.get_string();
    if (!change_field(inner)) change_number(inner);
    writer.add_string(tag, inner);
  } else {
    changed = bytes.substr(begin, end - begin);
    changed.back() = static_cast<char>(below(256));  // A float's sign and exponent.
  }
  bytes.replace(begin, end - begin, changed);
  return true;
} catch (const protozero::exception&) {
  return false;
}

}  // namespace redpoll::fuzz
