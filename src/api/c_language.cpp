// The C API's language models.
#include <algorithm>

#include "api/c_support.hpp"
#include "base/paths.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are the C API's names.
struct redpoll_language_model : redpoll::LanguageModel {};
struct redpoll_sequence : redpoll::Sequence {};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace redpoll;
using namespace redpoll::c;

LanguageOptions language_options(const redpoll_options* options) {
  if (options == nullptr) return {};
  if (!options->outputs.empty() || !options->signature.empty() || !options->operators.empty())
    fail<InputError>("a language model takes no outputs, signature or operators");
  return {options->threads,       options->language.context, options->memory_limit,
          options->language.mmap, options->device,           options->precision};
}

std::span<const Token> token_span(const int32_t* tokens, size_t count) {
  return {count > 0 ? required(tokens, "tokens") : tokens, count};
}

float* write_logits(const Tensor& logits, float* target) {
  return target != nullptr ? std::ranges::copy(logits.values<float>(), target).out : nullptr;
}

}  // namespace

redpoll_status redpoll_language_model_load(const char* path, const redpoll_options* options,
                                           redpoll_language_model** model) {
  return create(model,
                [&] { return LanguageModel::load(path_from(required(path, "path")), language_options(options)); });
}

int64_t redpoll_language_model_vocabulary(const redpoll_language_model* model) {
  return model != nullptr ? model->vocabulary() : 0;
}

int64_t redpoll_language_model_context(const redpoll_language_model* model) {
  return model != nullptr ? model->context() : 0;
}

const redpoll_metadata* redpoll_language_model_metadata(const redpoll_language_model* model) {
  return model != nullptr ? wrap(model->metadata()) : nullptr;
}

void redpoll_language_model_free(redpoll_language_model* model) { delete model; }

redpoll_status redpoll_language_model_step(const redpoll_language_model* model, redpoll_sequence* const* sequences,
                                           const int32_t* const* tokens, const size_t* counts, size_t size,
                                           const redpoll_run_options* options, float* logits) {
  return guarded([&] {
    std::vector<LanguageModel::Step> steps;
    steps.reserve(size);
    for (size_t i = 0; i < size; ++i) {
      steps.push_back({*required(required(sequences, "sequences")[i], "sequence"),
                       token_span(required(tokens, "tokens")[i], required(counts, "counts")[i])});
    }
    for (const Tensor& row : required(model, "model")->step(steps, terms_of(options)))
      logits = write_logits(row, logits);
  });
}

redpoll_status redpoll_sequence_create(const redpoll_language_model* model, redpoll_sequence** sequence) {
  return create(sequence, [&] { return required(model, "model")->start(); });
}

redpoll_status redpoll_sequence_copy(const redpoll_sequence* sequence, redpoll_sequence** copy) {
  return create(copy, [&] { return required(sequence, "sequence")->copy(); });
}

int64_t redpoll_sequence_size(const redpoll_sequence* sequence) { return sequence != nullptr ? sequence->size() : 0; }

redpoll_status redpoll_sequence_append(redpoll_sequence* sequence, const int32_t* tokens, size_t count,
                                       const redpoll_run_options* options, float* logits) {
  return guarded([&] {
    write_logits(required(sequence, "sequence")->append(token_span(tokens, count), terms_of(options)), logits);
  });
}

redpoll_status redpoll_sequence_truncate(redpoll_sequence* sequence, int64_t length) {
  return guarded([&] { required(sequence, "sequence")->truncate(length); });
}

void redpoll_sequence_free(redpoll_sequence* sequence) { delete sequence; }
