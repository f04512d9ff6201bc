#pragma once

#include "api/session.hpp"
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
               arguments.options.signature,
               true} {}

  MappedFile file;
  ModelSource source;
};

/// A command ends before its file is likely to change, so it leaves a GGUF file's weights where they are.
inline Session open_session(const std::filesystem::path& model, const Options& options,
                            Session::Mode mode = Session::Mode::kFast) {
  return {model, options, mode, true};
}

}  // namespace redpoll::cli
