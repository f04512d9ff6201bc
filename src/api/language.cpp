#include <redpoll/language.hpp>

#include "api/decoder.hpp"
#include "base/error.hpp"
#include "base/watch.hpp"

namespace redpoll {

Sequence::Sequence(std::unique_ptr<DecoderSequence> state) : state_(std::move(state)) {}
Sequence::Sequence(Sequence&& other) noexcept = default;
Sequence& Sequence::operator=(Sequence&& other) noexcept = default;
Sequence::~Sequence() = default;

DecoderSequence& Sequence::state() const {
  if (!state_) fail<InputError>("the sequence has been moved from");
  return *state_;
}

int64_t Sequence::size() const { return state().size(); }
void Sequence::truncate(int64_t length) { state().truncate(length); }
Sequence Sequence::copy() const { return Sequence(state().copy()); }

Tensor Sequence::append(std::span<const Token> tokens, const RunOptions& options) {
  const Watch watch(options);
  return state().decoder().step(std::array{Decoder::Step{&state(), tokens}})[0];
}

LanguageModel LanguageModel::load(const std::filesystem::path& path, const LanguageOptions& options) {
  return LanguageModel(std::make_shared<Decoder>(path, options));
}

int64_t LanguageModel::vocabulary() const { return decoder_->vocabulary(); }
int64_t LanguageModel::context() const { return decoder_->context(); }
const std::map<std::string, std::string>& LanguageModel::metadata() const { return decoder_->metadata(); }
Sequence LanguageModel::start() const { return Sequence(std::make_unique<DecoderSequence>(decoder_)); }

std::vector<Tensor> LanguageModel::step(std::span<const Step> steps, const RunOptions& options) const {
  const Watch watch(options);
  std::vector<Decoder::Step> own;
  own.reserve(steps.size());
  for (const Step& step : steps) own.push_back({&step.sequence.state(), step.tokens});
  return decoder_->step(own);
}

}  // namespace redpoll
