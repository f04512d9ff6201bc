#include "import/import.hpp"

#include <algorithm>
#include <cstring>

#include "base/allowance.hpp"
#include "base/error.hpp"
#include "base/mapped_tensor.hpp"
#include "base/os/machine.hpp"
#include "base/paths.hpp"
#include "base/strings.hpp"
#include "import/custom_operators.hpp"
#include "import/gguf/import.hpp"
#include "import/lookalikes.hpp"
#include "import/mnn/import.hpp"
#include "import/onnx/import.hpp"
#include "import/tflite/import.hpp"

namespace redpoll {
namespace {

namespace fs = std::filesystem;

// A large tensor is copied in pieces of this size, so that it is never in memory twice.
constexpr size_t kCopyBytes = size_t{1} << 20;
// The system maps this much around each page that is read, so it would soon bring a smaller part back.
constexpr size_t kMinReleasedBytes = size_t{64} << 10;
// Smaller tensors hardly add to a model's memory, and rewrites should be free to fold them.
constexpr size_t kMinMappedBytes = size_t{64} << 10;

/// One that the build leaves out has only its name, and still knows its files.
struct FrontEnd {
  const char* name;
  bool (*recognises)(std::string_view bytes);
  ImportedModel (*import_model)(const ModelSource&) = nullptr;
  Metadata (*read_metadata)(const ModelSource&) = nullptr;
  Outline (*read_outline)(const ModelSource&) = nullptr;
  std::vector<std::string> (*known_operators)() = nullptr;
};

// clang-format off
constexpr FrontEnd kFrontEnds[] = {
    {"gguf", gguf::recognises,
#ifndef REDPOLL_WITHOUT_GGUF
     gguf::import_model, gguf::read_metadata, gguf::read_outline
#endif
    },
    {"tflite", tflite::recognises,
#ifndef REDPOLL_WITHOUT_TFLITE
     tflite::import_model, tflite::read_metadata, tflite::read_outline, tflite::known_operators
#endif
    },
    {"mnn", mnn::recognises,
#ifndef REDPOLL_WITHOUT_MNN
     mnn::import_model, mnn::read_metadata, mnn::read_outline, mnn::known_operators
#endif
    },
    {"onnx", [](std::string_view) { return true; },  // Its files have no mark.
#ifndef REDPOLL_WITHOUT_ONNX
     onnx::import_model, onnx::read_metadata, onnx::read_outline, onnx::known_operators
#endif
    },
};
// clang-format on

const FrontEnd& front_end_for(const ModelSource& source) {
  if (!gguf::recognises(source.bytes) && !tflite::recognises(source.bytes)) refuse_lookalikes(source.bytes);
  const FrontEnd& found =
      *std::ranges::find_if(kFrontEnds, [&](const FrontEnd& x) { return x.recognises(source.bytes); });
  if (!source.signature.empty() && found.recognises != tflite::recognises)
    fail<InputError>("only TFLite files have signatures");
  if (found.import_model == nullptr)
    fail<UnsupportedError>("the model needs what this build of Redpoll leaves out: the {} front end", found.name);
  return found;
}

bool is_within(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

}  // namespace

const TensorInfo* SubgraphRequest::find(std::string_view name) const {
  const auto found = std::ranges::find(given, name, &TensorInfo::name);
  return found != given.end() ? &*found : nullptr;
}

void ModelSource::take(std::string_view part, void* target) const {
  for (size_t done = 0; done < part.size(); done += kCopyBytes) {
    const std::string_view piece = part.substr(done, kCopyBytes);
    std::memcpy(static_cast<char*>(target) + done, piece.data(), piece.size());
    if (file != nullptr && piece.size() >= kMinReleasedBytes) file->release(piece);
  }
}

std::optional<Tensor> ModelSource::map(DType dtype, const std::vector<int64_t>& shape, std::string_view part) const {
  if (!maps_weights || file == nullptr || !file->maps(part) || part.size() < kMinMappedBytes) return std::nullopt;
  // Narrower elements are spread out as they are read, and kernels may read bytes by words.
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(part.data()) % std::max(size_of(dtype), alignof(float)) == 0;
  if (dtype == DType::kBool || bits_of(dtype) < 8 || !is_aligned) return std::nullopt;
  return mapped_tensor(dtype, shape, *file, part, memory);
}

std::unique_ptr<MappedFile> ModelSource::open_beside(const std::string& name) const {
  validate(!path.empty(), "the weights are in the file '{}', so the model must be loaded by its path", name);
  const fs::path relative = path_from(name);
  validate(relative.is_relative() && std::ranges::count(relative, "..") == 0,
           "the weights file '{}' is outside the model's folder", name);
  try {
    // A download cache links both the model and its weights into one store, so the model's real folder counts too.
    const fs::path folder = real_path(fs::absolute(path).parent_path());
    const fs::path real = real_path(folder / relative);
    validate(is_within(real, folder) || (path.has_filename() && real.parent_path() == real_path(path).parent_path()),
             "the weights file '{}' is a link that leads out of the model's folder", name);
    validate(fs::is_regular_file(real), "the weights file '{}' is not a regular file", name);
    auto opened = std::make_unique<MappedFile>(real);
    Allowance::extend(std::ssize(opened->bytes()));
    return opened;
  } catch (const fs::filesystem_error& error) {
    fail<ModelError>("the weights file '{}' cannot be read: {}", name, error.code().message());
  }
}

ImportedModel import_model(const ModelSource& source) {
  Allowance::extend(std::ssize(source.bytes));
  return front_end_for(source).import_model(source);
}

Metadata read_metadata(const ModelSource& source) {
  const Allowance allowance(source.memory, std::ssize(source.bytes));
  return front_end_for(source).read_metadata(source);
}

Outline read_outline(const ModelSource& source) {
  const Allowance allowance(source.memory, std::ssize(source.bytes));
  return front_end_for(source).read_outline(source);
}

std::map<std::string, std::vector<std::string>> known_operators() {
  std::map<std::string, std::vector<std::string>> names;
  for (const FrontEnd& front_end : kFrontEnds) {
    if (front_end.known_operators != nullptr) names[front_end.name] = front_end.known_operators();
  }
  return names;
}

void refuse_missing(const std::set<std::string>& missing) {
  if (missing.empty()) return;
  std::vector<std::string> items(missing.begin(), missing.end());
  const bool has_hint = std::erase(items, kCustomOperatorHint) > 0;
  fail<UnsupportedError>("the model needs what Redpoll lacks: {}{}", join(items, "; "),
                         has_hint ? kCustomOperatorHint : "");
}

bool is_text(std::string_view raw) {
  while (!raw.empty()) {
    const size_t length = character_size(raw);
    if (length == 0 || raw[0] == '\0') return false;
    raw.remove_prefix(length);
  }
  return true;
}

}  // namespace redpoll
