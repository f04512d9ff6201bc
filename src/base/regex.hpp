#pragma once

#include <memory>
#include <string_view>

#include "base/arithmetic.hpp"

namespace redpoll {

/// A regular expression over UTF-8, in the syntax that RE2 and PCRE share. It is matched without backtracking.
class Regex {
 public:
  /// Throws ModelError for a pattern that is not valid.
  explicit Regex(std::string_view pattern);

  /// What one thread needs to match it.
  class Matcher {
   public:
    explicit Matcher(const Regex& regex);

    /// The bytes of the longest match that begins at `start`, or -1. The caller has checked that `text` is UTF-8.
    int64_t longest(std::string_view text, size_t start);

   private:
    struct State;

    std::shared_ptr<State> state_;
  };

 private:
  std::shared_ptr<void> code_;
};

}  // namespace redpoll
