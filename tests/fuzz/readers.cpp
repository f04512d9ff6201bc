// Reads an array, an archive of arrays, an image or a sound as the command does, and gives it to a model.
#include "api/session.hpp"
#include "image.hpp"
#include "media.hpp"
#include "npy.hpp"
#include "stream.hpp"
#include "zip.hpp"

namespace redpoll::fuzz {
namespace {

// These are valid, and only slow.
bool is_large_image(std::string_view bytes) {
  constexpr int64_t kMaxPixels = 1 << 16;
  if (!cli::is_image(bytes)) return false;
  const cli::Image image(bytes);
  return image.height() * image.width() > kMaxPixels;
}

void read_and_run(std::string_view bytes) {
  static const Model model = Model::load(REDPOLL_EXAMPLES "/digits/digits.onnx", {.threads = 1});
  const TensorInfo& input = model.inputs()[0];
  if (cli::is_zip(bytes)) {
    for (const auto& [name, array] : cli::read_npz(bytes)) model.run(array);
  } else if (!is_large_image(bytes)) {
    model.run(cli::tensor_for(input, bytes, {.crop = bytes.size() % 2 == 1}));
  }
}

}  // namespace
}  // namespace redpoll::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {  // NOLINT(readability-identifier-naming)
  try {
    redpoll::fuzz::read_and_run({data, size});
  } catch (const redpoll::Error&) {
    // Any other exception is a finding.
  }
  return 0;
}
