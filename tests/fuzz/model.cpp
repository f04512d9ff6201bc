// Loads a model and runs it. The input is the file, then its feeds, then the length of the feeds in two bytes.
#include <unistd.h>

#include <fstream>

#include "api/decoder.hpp"
#include "api/session.hpp"
#include "base/error.hpp"
#include "base/watch.hpp"
#include "import/outline.hpp"
#include "mutator.hpp"
#include "stream.hpp"

namespace redpoll::fuzz {
namespace {

constexpr size_t kMemoryLimit = size_t{16} << 20;
constexpr std::chrono::milliseconds kTimeout{50};

// A rank, as many extents, and the elements. What the model declares goes first.
Tensor tensor_for(const TensorInfo& input, Stream& stream, const MemoryBudget& memory) {
  std::vector<int64_t> shape(stream.next<uint8_t>() % (kMaxRank + 2));
  for (int64_t& extent : shape) extent = stream.next<uint16_t>();
  if (input.shape) shape.resize(input.shape->size(), 1);
  for (size_t axis = 0; input.shape && axis < shape.size(); ++axis) {
    if (const auto* fixed = std::get_if<int64_t>(&(*input.shape)[axis])) shape[axis] = *fixed;
  }
  Tensor tensor = memory.tensor(input.dtype.value_or(DType::kFloat32), shape);
  stream.fill(tensor.data(), tensor.bytes());
  if (tensor.dtype() != DType::kString) return tensor;
  // Each element's bytes are a string, up to the first zero.
  std::vector<std::string_view> strings;
  for (std::string_view rest(static_cast<char*>(tensor.data()), tensor.bytes()); !rest.empty(); rest.remove_prefix(8))
    strings.push_back(rest.substr(0, std::min<size_t>(rest.substr(0, 8).find('\0'), 8)));
  return memory.strings(strings, shape);
}

// Each starts with a count of tensors, which matters to a sequence or an optional.
std::vector<Data> feeds_for(const Session& session, Stream& stream) {
  const MemoryBudget memory(kMemoryLimit / 4);
  std::vector<Data> feeds;
  for (const TensorInfo& input : session.inputs()) {
    const size_t count = stream.next<uint8_t>() % 8;
    if (input.key_dtype) {
      const std::vector<Dimension> shape{static_cast<int64_t>(count)};
      feeds.emplace_back(Map{tensor_for({"", input.key_dtype, shape}, stream, memory),
                             tensor_for({"", input.dtype, shape}, stream, memory)});
      continue;
    }
    std::vector<Tensor> items(input.is_sequence ? count : 1);
    for (Tensor& item : items) item = tensor_for(input, stream, memory);
    if (input.is_optional && count == 0) {
      feeds.emplace_back();
    } else {
      feeds.push_back(input.is_sequence ? Data(items) : Data(items[0]));
    }
  }
  return feeds;
}

// Any other exception is a finding.
template <class Action>
bool succeeds(const Action& action) {
  try {
    const Watch watch({.timeout = kTimeout});
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void load_and_run(std::string_view file, Stream feeds) {
  succeeds([&] {
    const ModelSource source{.bytes = file, .memory = MemoryBudget(kMemoryLimit)};
    read_metadata(source);
    read_outline(source);
  });
  std::optional<Session> session;
  if (!succeeds([&] { session.emplace(file, Options{.threads = 1, .memory_limit = kMemoryLimit}); })) return;
  // The second run meets what the first left behind, be that other sizes, state or an error.
  for (int run = 0; run < 2; ++run) succeeds([&] { session->run(feeds_for(*session, feeds)); });
}

// A language model needs a path. Its weights are mapped, and its sequences have caches.
void decode(std::string_view file) {
  const std::filesystem::path path = std::filesystem::temp_directory_path() / text("redpoll-fuzz-{}.gguf", getpid());
  std::ofstream(path, std::ios::binary) << file;
  succeeds([&] {
    const auto decoder = std::make_shared<Decoder>(path, LanguageOptions{.threads = 1, .memory_limit = kMemoryLimit});
    DecoderSequence first(decoder), second(decoder);
    const std::vector<Token> tokens{0, static_cast<Token>(decoder->vocabulary() - 1), 0};
    decoder->step(std::array{Decoder::Step{&first, tokens}, Decoder::Step{&second, std::span(tokens).first(2)}});
    decoder->step(std::array{Decoder::Step{&first, std::span(tokens).first(1)}});
  });
  std::filesystem::remove(path);
}

// `input` has at least two bytes.
std::pair<std::string_view, std::string_view> split(std::string_view input) {
  const size_t rest = input.size() - 2;
  const size_t feed_bytes = std::min<size_t>(Stream(input.substr(rest)).next<uint16_t>(), rest);
  return {input.substr(0, rest - feed_bytes), input.substr(rest - feed_bytes, feed_bytes)};
}

}  // namespace
}  // namespace redpoll::fuzz

// NOLINTBEGIN(readability-identifier-naming): these are libFuzzer's names.
using namespace redpoll::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  if (size < 2) return 0;
  const auto [file, feeds] = split({data, size});
  const std::vector<char> alone(file.begin(), file.end());  // So that reading beyond its end shows.
  load_and_run({alone.data(), alone.size()}, Stream(feeds));
  if (file.starts_with("GGUF")) decode(file);
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  Mutator mutator(seed);
  if (size < 2 || mutator.below(4) == 0) return LLVMFuzzerMutate(data, size, max_size);
  std::pair<std::string, std::string> parts(split({data, size}));
  auto& [file, feeds] = parts;
  if (mutator.below(6) == 0) {
    mutator.change_number(feeds);
  } else if (!mutator.change_field(file)) {
    mutator.change_number(file);
  }
  const std::string input = file + feeds + std::string(data + size - 2, 2);
  return input.copy(data, max_size);
}
// NOLINTEND(readability-identifier-naming)
