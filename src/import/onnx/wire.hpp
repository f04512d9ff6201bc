#pragma once

#include <protozero/pbf_reader.hpp>

#include <cstring>
#include <string>
#include <vector>

#include "base/allowance.hpp"
#include "base/error.hpp"
#include "import/import.hpp"

namespace redpoll::onnx {

/// The fields of one protobuf message. Where protozero would assert on a field of the wrong type, this throws.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  /// Moves to the next field and returns its number, or 0 at the end. A field that is not read is skipped.
  std::uint32_t next() {
    if (std::exchange(is_unread_, true)) reader_.skip();
    return reader_.next() ? reader_.tag() : 0;
  }

  int64_t integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }
  std::string name() {
    std::string result = printable(bytes());
    count_structure(sizeof(std::string) + result.size());
    return result;
  }
  std::string string() {
    std::string result(bytes());
    count_structure(sizeof(std::string) + result.size());
    return result;
  }
  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  /// These add a repeated field's numbers, packed or not.
  void append(std::vector<int64_t>& numbers) {
    if (reader_.wire_type() != Wire::length_delimited) return add(numbers, integer());
    for (const int64_t number : expect(Wire::length_delimited).get_packed_int64()) add(numbers, number);
  }
  void append(std::vector<float>& numbers) {
    if (reader_.wire_type() != Wire::length_delimited) return numbers.push_back(real());
    for (const float number : expect(Wire::length_delimited).get_packed_float()) numbers.push_back(number);
  }
  void append(std::vector<double>& numbers) {
    if (reader_.wire_type() != Wire::length_delimited) return numbers.push_back(expect(Wire::fixed64).get_double());
    for (const double number : expect(Wire::length_delimited).get_packed_double()) numbers.push_back(number);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  // Unlike floats, integers take up to eight times the room that they have in the file.
  static void add(std::vector<int64_t>& numbers, int64_t number) {
    if (numbers.size() == numbers.capacity()) count_structure<int64_t>(numbers.size());
    numbers.push_back(number);
  }

  protozero::pbf_reader& expect(Wire type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    is_unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool is_unread_ = false;
};

}  // namespace redpoll::onnx
