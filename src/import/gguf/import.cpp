#include "import/gguf/import.hpp"

#include "import/gguf/parts.hpp"
#include "import/gguf/transformer.hpp"

namespace redpoll::gguf {
namespace {

// Empty for a language model that Redpoll can build.
std::string unknown_kind(const Fields& fields, std::string_view architecture) {
  const std::string_view kind = string_in(fields, "general.type");
  if (kind == "adapter" || architecture == "controlvector") return "adapters, such as LoRA";
  if (kind == "mmproj" || architecture == "clip") return "projectors for images and sound";
  if (!kind.empty() && kind != "model") return text("GGUF files of the kind '{}'", printable(kind));
  validate(!architecture.empty(), "the key 'general.architecture' is missing");
  return is_known_architecture(architecture) ? "" : text("the architecture '{}'", printable(architecture));
}

}  // namespace

ImportedModel import_model(const ModelSource& source) {
  const Parts parts(source);
  const Header& header = parts.header;
  std::set<std::string> missing;
  for (const StoredTensor& tensor : header.tensors) {
    if (tensor.type == nullptr) missing.insert("weights of the type " + tensor.type_name);
  }
  const std::string_view architecture = string_in(header.fields, "general.architecture");
  if (const std::string unknown = unknown_kind(header.fields, architecture); !unknown.empty()) {
    missing.insert(unknown);
    refuse_missing(missing);
  }

  ImportedModel model{.format = text("GGUF {}, {}", header.version, architecture)};
  model.metadata = metadata_of(header);
  Keys keys(header.fields, architecture, missing);
  Weights weights(header.tensors);
  try {
    const Description description = describe(architecture, keys, source.decoder ? source.decoder->context : 0);
    build_transformer(model, description, weights, source);
  } catch (const ModelError&) {
    refuse_missing(missing);  // What Redpoll does not understand may be why the rest makes no sense.
    throw;
  }
  weights.refuse_unused(missing);
  refuse_missing(missing);
  weights.load(source);
  return model;
}

}  // namespace redpoll::gguf
