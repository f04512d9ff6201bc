#include "base/regex.hpp"

#include "base/error.hpp"

#ifdef REDPOLL_WITHOUT_REGEX

namespace redpoll {

Regex::Regex(std::string_view /*pattern*/) {
  fail<UnsupportedError>("regular expressions, which this build leaves out");
}
Regex::Matcher::Matcher(const Regex& regex) : state_(std::static_pointer_cast<State>(regex.code_)) {}
int64_t Regex::Matcher::longest(std::string_view /*text*/, size_t /*start*/) { return state_ ? 0 : -1; }

}  // namespace redpoll

#else

#define PCRE2_CODE_UNIT_WIDTH 8
#define PCRE2_STATIC
#include <pcre2.h>

#include <array>
#include <exception>

#include "base/watch.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the linker names it. See CMakeLists.txt.
extern "C" void __wrap__pcre2_jit_free_8(void* /*machine_code*/, void* /*allocator*/) {}

namespace redpoll {
namespace {

// The matcher takes six integers for each state that is active at once, and time for each pair of them.
constexpr size_t kRegexWorkspace = 6 * 2048;
// Only assertions and recursion count against these, and RE2's syntax has neither.
constexpr std::uint32_t kRegexCalls = 1024;
constexpr std::uint32_t kRegexDepth = 16;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()); }

std::string regex_message(int error) {
  std::array<char, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

}  // namespace

struct Regex::Matcher::State {
  // PCRE2 calls this at each item of the pattern, so that a long match can be stopped. It cannot pass an exception on.
  static int count_step(pcre2_callout_block* /*where*/, void* state) {
    try {
      count_work(256);
      return 0;
    } catch (...) {
      static_cast<State*>(state)->failure = std::current_exception();
      return PCRE2_ERROR_CALLOUT;
    }
  }

  std::exception_ptr failure;
  std::shared_ptr<void> code;
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> found{pcre2_match_data_create(1, nullptr),
                                                                       pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits{pcre2_match_context_create(nullptr),
                                                                              pcre2_match_context_free};
  std::array<int, kRegexWorkspace> workspace;
};

Regex::Regex(std::string_view pattern) {
  constexpr std::uint32_t kOptions = PCRE2_UTF | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY | PCRE2_NO_AUTO_POSSESS |
                                     PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
  int error = 0;
  size_t offset = 0;
  pcre2_code* code = pcre2_compile(code_units(pattern), pattern.size(), kOptions, &error, &offset, nullptr);
  if (code == nullptr)
    fail<ModelError>("a regular expression is not valid at its byte {}: {}", offset, regex_message(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
}

Regex::Matcher::Matcher(const Regex& regex) : state_(std::make_shared<State>()) {
  if (!state_->found || !state_->limits) throw std::bad_alloc();
  state_->code = regex.code_;
  pcre2_set_callout(state_->limits.get(), State::count_step, state_.get());
  pcre2_set_match_limit(state_->limits.get(), kRegexCalls);
  pcre2_set_depth_limit(state_->limits.get(), kRegexDepth);
}

int64_t Regex::Matcher::longest(std::string_view text, size_t start) {
  count_work(256);
  const int status = pcre2_dfa_match(static_cast<const pcre2_code*>(state_->code.get()), code_units(text), text.size(),
                                     start, PCRE2_NO_UTF_CHECK, state_->found.get(), state_->limits.get(),
                                     state_->workspace.data(), kRegexWorkspace);
  if (state_->failure) std::rethrow_exception(state_->failure);
  if (status == PCRE2_ERROR_NOMATCH) return -1;
  if (status < 0) fail<LimitError>("a regular expression cannot be matched: {}", regex_message(status));
  return static_cast<int64_t>(pcre2_get_ovector_pointer(state_->found.get())[1] - start);
}

}  // namespace redpoll

#endif
