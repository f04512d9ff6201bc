// A graph of the file after it has been read: it refers to the file no more, and can be built any number of times.
#pragma once

#include "import/mnn/operation.hpp"

namespace redpoll::mnn {

/// Tensors go by their numbers in the file. An operator may overwrite one.
struct Net {
  struct Step {
    OriginPtr origin;
    std::vector<int64_t> inputs;  ///< Negative for an absent one.
    std::vector<int64_t> outputs;
    Lowering lowering;
  };

  /// Gives a value for each of the outputs.
  Values build(Builder& b, const Values& arguments) const;

  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  std::vector<Format> output_formats;
  std::vector<Step> steps;
};

}  // namespace redpoll::mnn
