// Language models, a token at a time. Turning text into tokens is left to the caller.
#pragma once

#include <redpoll/export.h>
#include <redpoll/device.hpp>
#include <redpoll/error.hpp>
#include <redpoll/run_options.hpp>
#include <redpoll/tensor.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace redpoll {

using Token = std::int32_t;

struct LanguageOptions {
  int threads = 0;               ///< The most threads that one step uses; 0 for one on each physical core.
  std::int64_t context = 0;      ///< The most tokens in a sequence; 0 for as many as the model was made for.
  std::size_t memory_limit = 0;  ///< Bytes of weights, caches and working memory; 0 for the machine's memory.
  bool mmap = true;              ///< Read a GGUF file's weights where they lie. The file must then not change.
  std::string device = "cpu";    ///< As in Options. A GPU holds the caches too.
  Precision precision = Precision::kFloat32;  ///< Or kFloat16, for a GPU.
};

class Decoder;
class DecoderSequence;

/// Some tokens, with the keys and values that the model has made of them. It keeps its model alive.
///
/// Whatever fails leaves the sequence as it was. Use it from one thread at a time, or get an InputError.
class REDPOLL_API Sequence {
 public:
  Sequence(Sequence&& other) noexcept;
  Sequence& operator=(Sequence&& other) noexcept;
  ~Sequence();

  std::int64_t size() const;

  /// Returns the logits after the last token, as float32 of [vocabulary]. Throws InputError if there are no tokens or
  /// one is outside the vocabulary, and LimitError if they do not fit in the context.
  Tensor append(std::span<const Token> tokens, const RunOptions& options = {});

  /// Keeps the first `length` tokens. Throws InputError if there are fewer.
  void truncate(std::int64_t length);

  /// The two share the memory of their common start.
  Sequence copy() const;

 private:
  friend class LanguageModel;

  explicit Sequence(std::unique_ptr<DecoderSequence> state);
  DecoderSequence& state() const;

  std::unique_ptr<DecoderSequence> state_;
};

/// A loaded language model. Copies share it, and any number of threads may use it at once.
class REDPOLL_API LanguageModel {
 public:
  struct Step {
    Sequence& sequence;
    std::span<const Token> tokens;
  };

  /// Opens a GGUF file, an ONNX decoder, or the folder of either. Throws as Model::load does.
  static LanguageModel load(const std::filesystem::path& path, const LanguageOptions& options = {});

  std::int64_t vocabulary() const;
  std::int64_t context() const;

  /// As in Model.
  const std::map<std::string, std::string>& metadata() const;

  /// An empty sequence. It takes memory as it fills.
  Sequence start() const;

  /// Appends to several sequences in one pass over the weights, and returns the logits of each. If it fails, none has
  /// changed.
  std::vector<Tensor> step(std::span<const Step> steps, const RunOptions& options = {}) const;

 private:
  explicit LanguageModel(std::shared_ptr<const Decoder> decoder) : decoder_(std::move(decoder)) {}

  std::shared_ptr<const Decoder> decoder_;
};

}  // namespace redpoll
