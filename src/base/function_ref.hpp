#pragma once

#include <utility>

namespace redpoll {

template <class Signature>
class FunctionRef;

/// A callable passed down the stack. Unlike std::function it never allocates, and owns nothing.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Function>
  FunctionRef(const Function& function)
      : function_(&function), call_([](const void* erased, Args... args) -> Result {
          return (*static_cast<const Function*>(erased))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(function_, std::forward<Args>(args)...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Args...);
};

}  // namespace redpoll
