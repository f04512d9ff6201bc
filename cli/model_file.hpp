#pragma once

#include "commands.hpp"
#include "import/outline.hpp"

namespace redpoll::cli {

/// The model that the arguments name, open for the importers.
struct ModelFile {
  explicit ModelFile(const Arguments& arguments)
      : file(arguments.model),
        source{file.bytes(),
               &file,
               arguments.model,
               arguments.options.outputs,
               MemoryBudget(arguments.options.memory_limit),
               arguments.options.signature} {}

  MappedFile file;
  ModelSource source;
};

}  // namespace redpoll::cli
