// Puts a language model's own caches in place of a file's past inputs and present outputs.
#pragma once

#include "import/onnx/operation.hpp"

namespace redpoll::onnx {

class Caches {
 public:
  Caches(Builder& b, const DecoderInputs& inputs) : b_(b), inputs_(inputs) {}

  /// A stand-in for an input of [batch, heads, past, size], with nothing behind it. `declared` must outlive this.
  Value* add_past(TensorInfo& declared);

  /// A GroupQueryAttention's outputs, or none unless its past is a pair of stand-ins.
  Values lower_group_query(const Operation& n);

  /// Once the graph is built, finds what it appends to each of the other pasts. Throws UnsupportedError unless each
  /// past comes out, with the new tokens after it, among `outputs`.
  void find_presents(const Values& outputs);

  /// Writes the heads and sizes that the graph has shown into the declarations, and returns whether any was left open
  /// there. If so, the graph has symbols that nothing binds, and must be built again.
  bool complete_declarations();

  /// Gives the pasts that were joined by a Concat their places in the cache, and leaves the graph swept.
  /// Throws UnsupportedError if anything else needs a past.
  CacheLayout connect();

 private:
  struct Entry {
    TensorInfo* declared;
    Value* past;
    Value* tokens = nullptr;   ///< What is appended.
    Value* present = nullptr;  ///< The result of a Concat, or another stand-in.
  };

  Entry* entry_of(const Value* past);
  std::vector<Entry*> joined_in_order_of_use();
  CacheLayer add_layer(const Entry& keys, const Entry& values);

  Builder& b_;
  DecoderInputs inputs_;
  std::map<const Value*, Entry> entries_;
  std::vector<Entry*> in_file_order_;
  CacheLayout layout_;
};

}  // namespace redpoll::onnx
