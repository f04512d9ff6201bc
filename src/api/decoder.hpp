// What stands behind LanguageModel and Sequence, in C++, C and Python.
#pragma once

#include <redpoll/language.hpp>

#include <atomic>

#include "import/decoder.hpp"
#include "runtime/plan.hpp"

namespace redpoll {

/// A plan in the form of DecoderInputs, and the dividing of tokens among its runs.
class Decoder {
 public:
  struct Step {
    DecoderSequence* sequence;
    std::span<const Token> tokens;
  };

  /// With `is_plain`, nothing is fused and no kernel is used.
  Decoder(const std::filesystem::path& path, const LanguageOptions& options, bool is_plain = false);

  std::vector<Tensor> step(std::span<const Step> steps) const;

  const std::filesystem::path& path() const { return path_; }
  const DecoderInfo& info() const { return info_; }
  const std::map<std::string, std::string>& metadata() const { return metadata_; }
  int64_t vocabulary() const { return info_.vocabulary; }
  int64_t context() const { return context_; }
  const Backend* backend() const { return backend_.get(); }
  const Program& program() const { return plan_->program(); }

 private:
  // The tokens that a step has yet to append, and where its logits go.
  struct Pending {
    PagedCache& cache;
    std::span<const Token> tokens;
    Tensor& logits;
  };

  void check(const Step& step) const;
  std::vector<int64_t> divide(std::span<const Pending> pending) const;
  void run(std::span<Pending> pending, std::span<const int64_t> counts) const;

  MemoryBudget memory_;
  std::filesystem::path path_;
  DecoderInfo info_;
  std::map<std::string, std::string> metadata_;
  int64_t context_ = 0;
  std::shared_ptr<const Backend> backend_;
  std::unique_ptr<Plan> plan_;
};

class DecoderSequence {
 public:
  explicit DecoderSequence(std::shared_ptr<const Decoder> decoder) : decoder_(std::move(decoder)) {}

  const Decoder& decoder() const { return *decoder_; }
  int64_t size() const { return size_; }
  void truncate(int64_t length);
  std::unique_ptr<DecoderSequence> copy();

 private:
  friend class Decoder;
  class Turn;

  std::shared_ptr<const Decoder> decoder_;
  PagedCache cache_;               // During a step it runs ahead of the size.
  std::atomic<int64_t> size_ = 0;  // Any thread may ask.
  std::atomic<bool> is_busy_ = false;
};

}  // namespace redpoll
