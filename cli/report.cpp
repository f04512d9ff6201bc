#include "report.hpp"

#include <fstream>
#include <iostream>

namespace redpoll::cli {

void Report::print(const Arguments& arguments) const {
  std::cout << (arguments.json ? json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n" : lines) << std::flush;
}

Json describe_failure() {
  const auto failure = [](const char* kind, const std::string& message) {
    return Json{{"kind", kind}, {"message", printable(message)}};
  };
  try {
    throw;
  } catch (const ModelError& error) {
    return failure("model", error.what());
  } catch (const UnsupportedError& error) {
    return failure("unsupported", error.what());
  } catch (const InputError& error) {
    return failure("input", error.what());
  } catch (const LimitError& error) {
    return failure("limit", error.what());
  } catch (const std::bad_alloc&) {
    return failure("limit", "the system is out of memory");
  } catch (const std::filesystem::filesystem_error& error) {
    return failure("file", text("{}: {}", error.path1().string(), error.code().message()));
  } catch (const std::exception& error) {
    return failure("internal", error.what());
  }
}

Status report_failure(const Arguments& arguments) {
  const Json failure = describe_failure();
  std::cerr << "redpoll: " << failure["message"].get<std::string>() << "\n";
  Report{{{"error", failure}}}.print(arguments);
  return failure["kind"] == "unsupported" ? Status::kUnsupported : Status::kFailure;
}

void report_feeds(Report& report, const Session& session, const std::vector<Data>& feeds) {
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (!feeds[i].is_tensor()) continue;
    report.json["feeds"][session.feeds()[i].name] = feeds[i].tensor().shape();
    report.lines += text("input        {}  {}\n", session.feeds()[i].name, to_string(feeds[i].tensor().shape()));
  }
}

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  std::ofstream file(path, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  if (!file) throw std::filesystem::filesystem_error("cannot write", path, {errno, std::generic_category()});
}

}  // namespace redpoll::cli
