#pragma once

#include "import/onnx/operation.hpp"

namespace redpoll::onnx {

/// Under LongRoPE, an If picks one pair of rotary tables up to some total length, and another beyond it. The keys in a
/// cache would then be turned by the wrong angles, and a sequence would depend on its companions and on its chunks.
/// So the context decides once, for all positions. By default it ends where the first pair does.
class TableSwitch {
 public:
  /// `context` is 0 for the default.
  TableSwitch(const Dim& longest, int64_t context) : longest_(longest), context_(context) {}

  /// The results of the branch that the context takes, or none if this is another kind of If.
  Values lower_if(Builder& b, const Operation& n);

  /// The longest context with the first tables, or kInt64Max if there is no switch.
  int64_t short_context() const { return short_context_; }

 private:
  Dim longest_;
  int64_t context_;
  int64_t short_context_ = kInt64Max;
};

}  // namespace redpoll::onnx
