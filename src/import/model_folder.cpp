#include "import/model_folder.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "base/error.hpp"
#include "base/paths.hpp"
#include "import/import.hpp"

namespace redpoll {
namespace {

// Of a split GGUF file, whose parts are named like "model-00002-of-00003.gguf".
bool is_later_part(std::string_view name) {
  constexpr std::string_view kFirst = "-00001-of-";
  constexpr size_t kEnding = std::string_view("-00001-of-00003.gguf").size();
  if (name.size() < kEnding || !name.ends_with(".gguf")) return false;
  const std::string_view ending = name.substr(name.size() - kEnding);
  return ending.starts_with("-0") && ending.substr(6, 4) == "-of-" && !ending.starts_with(kFirst);
}

// In order. A link counts by its own name, as in a download cache. Hidden files are other programs' notes.
std::vector<std::string> models_in(const std::filesystem::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); !error && entry != decltype(entry)();
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if ((name.ends_with(".onnx") || name.ends_with(".gguf")) && !name.starts_with('.') && !is_later_part(name))
      names.insert(name);
  }
  validate(!error, "the folder '{}' cannot be read: {}", printable(folder.string()), error.message());
  return {names.begin(), names.end()};
}

}  // namespace

std::filesystem::path find_decoder_file(const std::filesystem::path& path) {
  std::error_code ignored;  // Opening the file says what is wrong with it.
  if (!std::filesystem::is_directory(path, ignored)) return path;
  std::filesystem::path folder = path;
  std::vector<std::string> names = models_in(folder);
  if (names.empty() && std::filesystem::is_directory(path / "onnx", ignored)) names = models_in(folder /= "onnx");
  validate(!names.empty(), "the folder '{}' has no .gguf or .onnx file", printable(path.string()));
  if (names.size() == 1) return folder / path_from(names[0]);
  if (std::ranges::none_of(names, [](const std::string& name) { return name.ends_with(".gguf"); })) {
    for (const char* usual : {"model.onnx", "decoder_model_merged.onnx"}) {
      if (std::ranges::count(names, usual) > 0) return folder / usual;
    }
  }
  fail<InputError>("the folder '{}' has several models, so give the path of one: {}", printable(folder.string()),
                   printable(join(names, ", ")));
}

}  // namespace redpoll
