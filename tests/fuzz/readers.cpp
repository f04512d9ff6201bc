// Reads an array, an archive of arrays, an image or a sound as the command does, and gives it to a model.
#include "api/session.hpp"
#include "image.hpp"
#include "media.hpp"
#include "npy.hpp"
#include "stream.hpp"
#include "wav.hpp"
#include "zip.hpp"

namespace redpoll::fuzz {
namespace {

// Larger images are valid, and only slow.
constexpr int64_t kMaxPixels = 1 << 16;

void read_and_run(std::string_view bytes) {
  static const Model model = Model::load(REDPOLL_EXAMPLES "/digits/digits.onnx", {.threads = 1});
  const TensorInfo& input = model.inputs()[0];
  if (cli::is_zip(bytes)) {
    for (const auto& [name, array] : cli::read_npz(bytes)) model.run(array);
  } else if (cli::is_wav(bytes)) {
    model.run(cli::sound_for(input, bytes, {}));
  } else if (!cli::is_image(bytes)) {
    model.run(cli::read_npy(bytes));
  } else if (cli::count_pixels(bytes) <= kMaxPixels) {
    model.run(cli::image_for(input, bytes, {.crop = bytes.size() % 2 == 1}));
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
