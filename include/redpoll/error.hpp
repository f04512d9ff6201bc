#pragma once

#include <redpoll/export.h>

#include <stdexcept>

namespace redpoll {

/// The base of every error that Redpoll reports about a model or a run.
class REDPOLL_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The file is not a valid model.
class REDPOLL_API ModelError : public Error {
 public:
  using Error::Error;
};

/// The model is valid but needs something that Redpoll lacks. The message lists all of it.
class REDPOLL_API UnsupportedError : public Error {
 public:
  using Error::Error;
};

/// These inputs or options cannot be run. The model still works.
class REDPOLL_API InputError : public Error {
 public:
  using Error::Error;
};

/// A limit on memory, time or size was reached, or the run was cancelled. The model still works.
class REDPOLL_API LimitError : public Error {
 public:
  using Error::Error;
};

}  // namespace redpoll
