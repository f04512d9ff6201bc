#include "import/model_folder.hpp"

namespace redpoll {

std::filesystem::path find_decoder_file(const std::filesystem::path& path) {
  return std::filesystem::is_directory(path) ? path / "model.onnx" : path;
}

}  // namespace redpoll
