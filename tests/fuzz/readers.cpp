// Reads an array, an archive of arrays, an image or a sound as the command does, and gives it to a model.
#include "api/session.hpp"
#include "bytes.hpp"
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

// Otherwise no changed PNG would reach the decoder.
std::string with_right_checksums(std::string_view image) {
  std::string mended(image);
  if (!cli::is_png(image)) return mended;
  for (const cli::PngChunk& chunk : cli::chunks_of(image))
    mended.replace(chunk.sum.data() - image.data(), chunk.sum.size(), cli::big_endian(cli::checksum(chunk.contents)));
  return mended;
}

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
    model.run(cli::image_for(input, with_right_checksums(bytes), {.crop = bytes.size() % 2 == 1}));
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
