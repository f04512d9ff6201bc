// A model in one GGUF file, or in several that are named like "model-00001-of-00003.gguf".
#pragma once

#include "import/gguf/header.hpp"
#include "import/import.hpp"

namespace redpoll::gguf {

/// The keys of the first part, and the tensors of all. It must not outlive the source.
struct Parts {
  /// The source may be any of the parts. Throws ModelError if one is missing or does not belong with the others.
  explicit Parts(const ModelSource& source);

  Header header;
  std::vector<std::unique_ptr<MappedFile>> others;
};

}  // namespace redpoll::gguf
