// What the commands print and write.
#pragma once

#include <nlohmann/json.hpp>

#include "api/session.hpp"
#include "base/error.hpp"
#include "commands.hpp"

namespace redpoll::cli {

using Json = nlohmann::ordered_json;

/// The same findings for programs and for people. Text from a file must go into `lines` through `printable`.
struct Report {
  void print(const Arguments& arguments) const;

  Json json = Json::object();
  std::string lines;
};

/// Inside a handler: the exception's "kind" and "message".
Json describe_failure();

/// Notes the shapes that the model is given.
void report_feeds(Report& report, const Session& session, const std::vector<Data>& feeds);

/// Throws std::filesystem::filesystem_error.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace redpoll::cli
