// Hash tables, and skip-grams. A table is two of the model's variables: its keys, and then its values.
#include "import/tflite/operators/tables.hpp"
#include "ops/core/movement.hpp"
#include "ops/core/reshape.hpp"
#include "ops/core/search.hpp"
#include "ops/special/find_keys.hpp"
#include "ops/special/tokens.hpp"

namespace redpoll::tflite {
namespace {

std::span<Value*, 2> table_of(Operation& n) {
  const int64_t number = n.integer(0);
  validate(n.input(0).kind == TensorDef::Kind::kHandle && number >= 0 && number < std::ssize(n.variables()) - 1,
           "input 0 is no handle of a hash table");
  return std::span(n.variables()).subspan(number).first<2>();
}

Value* as_vector(Builder& b, Value* x) { return reshape(b, x, {product(x->shape())}); }

// The types of keys and values are those of what is imported.
Values lower_hashtable(Builder& b, Operation& n) {
  validate(n.def().options.AsHashtable() != nullptr, "the options name no table");
  return {b.from_dims(DType::kInt32, {1}, {static_cast<int64_t>(n.def().handle)})};
}

// Only the first import counts.
Values lower_hashtable_import(Builder& b, Operation& n) {
  const auto table = table_of(n);
  if (table[0]->dtype() != kUnassigned) return {};
  for (size_t part = 0; part < 2; ++part) table[part] = as_vector(b, n[1 + part]);
  return {};
}

Values lower_hashtable_find(Builder& b, Operation& n) {
  const auto table = table_of(n);
  validate(table[0]->dtype() != kUnassigned, "the table is read before anything is imported into it");
  Value* otherwise = slice_axis(b, as_vector(b, n[2]), 0, 0, 1);
  return {translate_keys(b, n[1], table[0], table[1], otherwise, Repeats::kFirstWins)};
}

Values lower_hashtable_size(Builder& b, Operation& n) {
  Value* keys = table_of(n)[0];
  return {b.from_dims({keys->dtype() == kUnassigned ? Dim(0) : unique(b, keys, false)[0]->dim(0)})};
}

Values lower_skip_gram(Builder& b, Operation& n) {
  const auto options = n.options<schema::SkipGram>();
  Value* sentence = slice_axis(b, as_vector(b, n[0]), 0, 0, 1);
  return {skip_grams(b, sentence, options.size, options.max_skip, options.includes_shorter)};
}

constexpr OperatorEntry kStringTable[] = {
    {"HASHTABLE", lower_hashtable},
    {"HASHTABLE_FIND", lower_hashtable_find},
    {"HASHTABLE_IMPORT", lower_hashtable_import},
    {"HASHTABLE_SIZE", lower_hashtable_size},
    {"SKIP_GRAM", lower_skip_gram},
};

}  // namespace

OperatorTable string_operators() { return kStringTable; }

}  // namespace redpoll::tflite
