// What the two stand-ins for ONNX Runtime, the library and the Python module, must say alike.
#pragma once

#include "api/session.hpp"

namespace redpoll {

/// Whether results with this entry in a session's or a run's configuration are those that Redpoll gives.
bool honours_entry(std::string_view key, std::string_view value);

/// Some of the session's feeds or outputs, with the extents that ONNX Runtime would report. Each is a number that
/// inference has found, or else the file's own word, or else a name that the file uses elsewhere, or else "".
std::vector<TensorInfo> as_declared(const Session& session, std::vector<TensorInfo> infos);

}  // namespace redpoll
