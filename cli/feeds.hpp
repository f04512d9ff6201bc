// A model's inputs, from the files that the command names or from nothing.
#pragma once

#include "api/session.hpp"
#include "commands.hpp"

namespace redpoll::cli {

/// An argument of the form [NAME=]PATH.
struct NamedPath {
  static NamedPath parse(const std::string& argument);

  std::optional<std::string> name;
  std::filesystem::path path;
};

/// Adds what the file holds to `feeds`, which has an entry for each input. Its kind is told from its content.
void read_feed(const Session& session, const NamedPath& file, const MediaOptions& options, std::vector<Data>& feeds);

/// The inputs that the arguments name, and made-up ones for the rest.
std::vector<Data> complete_feeds(const Session& session, const Arguments& arguments);

}  // namespace redpoll::cli
