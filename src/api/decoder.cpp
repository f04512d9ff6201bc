#include "api/decoder.hpp"

#include <deque>

#include "api/devices.hpp"
#include "api/resources.hpp"
#include "base/allowance.hpp"
#include "import/gguf/import.hpp"
#include "import/import.hpp"
#include "import/model_folder.hpp"

namespace redpoll {
namespace {

// The most tokens in one run, which bounds its working memory. With this many, reading the weights no longer shows.
constexpr int64_t kChunkTokens = 256;

}  // namespace

// Sole use of a sequence. At the end, whatever its cache has beyond its size is dropped.
class DecoderSequence::Turn {
 public:
  explicit Turn(DecoderSequence& sequence) : sequence_(sequence) {
    if (sequence.is_busy_.exchange(true))
      fail<InputError>("the sequence is in use: it is in the step twice, or another thread is appending to it");
  }
  ~Turn() {
    sequence_.cache_.truncate(sequence_.size_);
    sequence_.is_busy_ = false;
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  DecoderSequence& sequence_;
};

void DecoderSequence::truncate(int64_t length) {
  const Turn turn(*this);
  if (length < 0 || length > size()) fail<InputError>("a sequence of {} tokens cannot be cut to {}", size(), length);
  size_ = length;
}

std::unique_ptr<DecoderSequence> DecoderSequence::copy() {
  const Turn turn(*this);
  auto other = std::make_unique<DecoderSequence>(decoder_);
  other->cache_ = cache_;
  other->size_ = size();
  return other;
}

Decoder::Decoder(const std::filesystem::path& path, const LanguageOptions& options, bool is_plain)
    : memory_(options.memory_limit), path_(find_decoder_file(path)) {
  if (options.context < 0) fail<InputError>("the context cannot be {}", options.context);
  if (options.precision == Precision::kBFloat16) fail<InputError>("a language model's precision cannot be 'bf16'");
  const int threads = thread_count(options.threads);
  if (!is_plain) backend_ = make_backend(options.device, options.precision, choose_isa(), threads, memory_);
  const Allowance allowance(memory_, 0);
  const auto read = [&] {
    const MappedFile file(path_);
    const bool maps = options.mmap && gguf::recognises(file.bytes());  // Other formats would be slower for it.
    return import_model({file.bytes(), &file, path_, {}, memory_, {}, maps, DecoderRequest{options.context}});
  };
  within_memory([&] {
    ImportedModel model = read();
    if (!model.decoder)
      fail<UnsupportedError>("a language model must be a GGUF file or an ONNX decoder, not {}", model.format);
    info_ = *model.decoder;
    metadata_ = std::move(model.metadata.custom);
    if (options.context > info_.max_context)
      fail<InputError>("the context cannot be {}: the model has only {} positions", options.context, info_.max_context);
    context_ = options.context > 0 ? options.context
                                   : std::min(info_.context > 0 ? info_.context : INT32_MAX, info_.max_context);
    plan_ = std::make_unique<Plan>(*model.graph, Target{memory_, backend_});
  });
}

void Decoder::check(const Step& step) const {
  if (&step.sequence->decoder() != this) fail<InputError>("the sequence belongs to another model");
  if (step.tokens.empty()) fail<InputError>("there are no tokens to append");
  for (const Token token : step.tokens) {
    if (token < 0 || token >= vocabulary())
      fail<InputError>("token {} is outside the vocabulary of {}", token, vocabulary());
  }
  if (std::ssize(step.tokens) > context_ - step.sequence->size()) {
    fail<LimitError>("the context of {} tokens is full: the sequence has {}, and {} more do not fit", context_,
                     step.sequence->size(), step.tokens.size());
  }
}

std::vector<Tensor> Decoder::step(std::span<const Step> steps) const {
  return within_memory([&] {
    std::deque<DecoderSequence::Turn> turns;
    std::vector<Tensor> logits(steps.size());
    std::vector<Pending> pending;
    for (const Step& step : steps) {
      turns.emplace_back(*step.sequence);
      check(step);
      step.sequence->cache_.reserve(std::ssize(step.tokens), info_.cache, memory_,
                                    backend_ ? backend_->page_store() : nullptr);
      pending.push_back({step.sequence->cache_, step.tokens, logits[pending.size()]});
    }
    const FlushDenormals flush;
    while (std::ranges::any_of(pending, [](const Pending& own) { return !own.tokens.empty(); }))
      run(pending, divide(pending));
    for (const Step& step : steps) step.sequence->size_ = step.sequence->cache_.length();
    return logits;
  });
}

// How many tokens of each go into the next run.
std::vector<int64_t> Decoder::divide(std::span<const Pending> pending) const {
  using enum DecoderInfo::Batching;
  const auto most = [&](const Pending& own) {
    using enum DecoderInfo::Chunking;
    const bool takes_several = info_.chunking == kAlways || (info_.chunking == kIfEmpty && own.cache.length() == 0);
    return std::min<int64_t>(std::ssize(own.tokens), takes_several ? kChunkTokens : 1);
  };
  int64_t each = kChunkTokens;
  if (info_.batching == kPadded) {
    int64_t rows = 0;
    for (const Pending& own : pending) {
      if (!own.tokens.empty()) each = std::min({each, most(own), div_up(kChunkTokens, ++rows)});
    }
  }
  std::vector<int64_t> counts;
  int64_t taken = 0;
  for (const Pending& own : pending) {
    const bool is_full = taken >= (info_.batching == kNone ? 1 : kChunkTokens);
    const int64_t room = info_.batching == kRagged ? kChunkTokens - taken : each;
    taken += counts.emplace_back(is_full ? 0 : std::min(room, most(own)));
  }
  return counts;
}

void Decoder::run(std::span<Pending> pending, std::span<const int64_t> counts) const {
  std::vector<Segment> segments;
  std::vector<int64_t> tokens;
  std::vector<int64_t> positions;
  std::vector<int64_t> wanted;
  std::vector<Tensor*> results;
  for (size_t i = 0; i < pending.size(); ++i) {
    if (counts[i] == 0) continue;
    Pending& own = pending[i];
    const Segment& segment = segments.emplace_back(own.cache.extend(counts[i]));
    for (int64_t j = 0; j < segment.count; ++j) {
      tokens.push_back(own.tokens[j]);
      positions.push_back(segment.start + j);
    }
    own.tokens = own.tokens.subspan(segment.count);
    if (!own.tokens.empty()) continue;
    wanted.push_back(std::ssize(tokens) - 1);
    results.push_back(&own.logits);
  }

  const int64_t rows = info_.batching == DecoderInfo::Batching::kRagged ? 1 : std::ssize(segments);
  const int64_t longest = std::ranges::max(segments, {}, &Segment::end).end();
  std::vector<int64_t> mask(rows * longest, 1);
  for (int64_t row = 0; row < rows; ++row) std::fill_n(&mask[row * longest], longest - segments[row].end(), 0);
  const std::vector<int64_t> shape{rows, std::ssize(tokens) / rows};
  const std::array<Data, 4> inputs{Tensor::view(tokens, shape), Tensor::view(positions, shape),
                                   Tensor::view(wanted, {std::ssize(wanted)}), Tensor::view(mask, {rows, longest})};
  const Tensor all = plan_->run(inputs, {}, segments)[0].tensor();

  MemoryBudget::hand_over(all);
  for (size_t i = 0; i < results.size(); ++i)
    *results[i] = Tensor(DType::kFloat32, {vocabulary()}, &all.values<float>()[i * vocabulary()], all.owner());
}

}  // namespace redpoll
