#include "sound.hpp"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <numeric>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "shared_library.hpp"

namespace redpoll::cli {
namespace {

/// The bytes, as a file that the library moves through.
struct Cursor {
  static int64_t length(Cursor* cursor) { return std::ssize(cursor->bytes); }
  static int64_t tell(Cursor* cursor) { return cursor->at; }
  static int64_t seek(int64_t offset, int whence, Cursor* cursor) {
    const int64_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? cursor->at : length(cursor);
    if (offset < -origin || offset > kInt64Max - origin) return -1;
    return cursor->at = origin + offset;
  }
  static int64_t read(char* target, int64_t count, Cursor* cursor) {
    if (cursor->at >= length(cursor) || count < 0) return 0;
    const auto copied = static_cast<int64_t>(cursor->bytes.copy(target, count, cursor->at));
    cursor->at += copied;
    return copied;
  }

  std::string_view bytes;
  int64_t at = 0;
};

/// The part of libsndfile's C interface that is used here.
struct Sndfile {
  static constexpr int kRead = 0x10;
  static constexpr int kUnrecognisedFormat = 1;
  struct Info {
    int64_t frames;
    int sample_rate, channels, format, sections, is_seekable;
  };
  struct VirtualIo {
    int64_t (*length)(Cursor*) = Cursor::length;
    int64_t (*seek)(int64_t, int, Cursor*) = Cursor::seek;
    int64_t (*read)(char*, int64_t, Cursor*) = Cursor::read;
    int64_t (*write)(const char*, int64_t, Cursor*) = nullptr;
    int64_t (*tell)(Cursor*) = Cursor::tell;
  };

  SharedLibrary library{"libsndfile", 1, "sounds need libsndfile, which Debian calls libsndfile1"};
  void* (*open_virtual)(VirtualIo*, int mode, Info*, Cursor*) = library["sf_open_virtual"];
  int64_t (*read_frames)(void* file, double* samples, int64_t frames) = library["sf_readf_double"];
  int (*error)(void* file) = library["sf_error"];
  const char* (*error_text)(void* file) = library["sf_strerror"];
  int (*close)(void* file) = library["sf_close"];
};

}  // namespace

std::optional<Sound> read_sound(std::string_view bytes) {
  static const Sndfile kSndfile;
  Cursor cursor{bytes};
  Sndfile::VirtualIo io;
  Sndfile::Info info{};
  const std::unique_ptr<void, int (*)(void*)> file(kSndfile.open_virtual(&io, Sndfile::kRead, &info, &cursor),
                                                   kSndfile.close);
  if (!file && kSndfile.error(nullptr) == Sndfile::kUnrecognisedFormat) return std::nullopt;
  if (!file) fail<InputError>("the sound cannot be decoded: {}", kSndfile.error_text(nullptr));

  // In blocks, because a stream's header need not know its length.
  constexpr int64_t kBlockFrames = 4096;
  constexpr int64_t kBytesPerSample = 4 * sizeof(double);  // With the spare room of the list, and the tensor.
  Reservation held(MemoryBudget(0));
  std::vector<double> block(kBlockFrames * info.channels);
  Sound sound{info.sample_rate};
  for (int64_t frames = kBlockFrames; frames == kBlockFrames;) {
    frames = kSndfile.read_frames(file.get(), block.data(), kBlockFrames);
    if (kSndfile.error(file.get()) != 0)
      fail<InputError>("the sound cannot be decoded: {}", kSndfile.error_text(file.get()));
    held.grow(frames * kBytesPerSample);
    for (auto frame = block.begin(); frame != block.begin() + frames * info.channels; frame += info.channels)
      sound.samples.push_back(std::accumulate(frame, frame + info.channels, 0.0) / info.channels);
  }
  if (sound.samples.empty()) fail<InputError>("the sound is empty: it holds no samples");
  return sound;
}

}  // namespace redpoll::cli
