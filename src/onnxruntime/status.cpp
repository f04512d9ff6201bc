#include "onnxruntime/status.hpp"

#include <cstdio>
#include <cstdlib>

#include "import/import.hpp"

namespace redpoll::ort {

struct OrtStatus {
  ErrorCode code;
  std::string message;
};

namespace {

// A null status would mean success. The message is short enough to need no memory.
OrtStatus out_of_memory{ErrorCode::kFail, "out of memory"};

// Inside a handler.
ErrorCode code_of_exception() {
  using enum ErrorCode;
  try {
    throw;
  } catch (const Failure& error) {
    return error.code;
  } catch (const UnreadableError&) {
    return kInvalidProtobuf;
  } catch (const ModelError&) {
    return kInvalidGraph;
  } catch (const UnsupportedError&) {
    return kNotImplemented;
  } catch (const InputError&) {
    return kInvalidArgument;
  } catch (const LimitError&) {
    return kFail;
  } catch (const std::filesystem::filesystem_error& error) {
    return error.code() == std::errc::no_such_file_or_directory ? kNoSuchFile : kFail;
  } catch (...) {
    return kRuntimeException;
  }
}

OrtStatus* status_of_exception(const char* function, const char* reason) noexcept {
  try {
    const std::string message = text("{}: {}", function, printable(reason));
    log_line(message);
    return new OrtStatus{code_of_exception(), message};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

}  // namespace

OrtStatus* status_of(const char* function, FunctionRef<void()> body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return status_of_exception(function, error.what());
  } catch (...) {
    return status_of_exception(function, "a function of the caller's threw");
  }
}

void log_line(std::string_view line) {
  if (std::getenv("REDPOLL_LOG") != nullptr) std::fputs(text("redpoll: {}\n", line).c_str(), stderr);
}

OrtStatus* CreateStatus(ErrorCode code, const char* message) noexcept {
  try {
    return new OrtStatus{code, message != nullptr ? message : ""};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

ErrorCode GetErrorCode(const OrtStatus* status) noexcept { return status != nullptr ? status->code : ErrorCode::kOk; }
const char* GetErrorMessage(const OrtStatus* status) noexcept {
  return status != nullptr ? status->message.c_str() : "";
}

void ReleaseStatus(OrtStatus* status) noexcept {
  if (status != &out_of_memory) delete status;
}

}  // namespace redpoll::ort
