// Graphs in Graphviz's language. Constants are left out.
#pragma once

#include "api/session.hpp"
#include "import/outline.hpp"

namespace redpoll::cli {

/// The file's own nodes.
std::string draw(const Outline& outline);

/// The steps that run, each with the file's nodes whose work it does.
std::string draw(const Session& session);

}  // namespace redpoll::cli
