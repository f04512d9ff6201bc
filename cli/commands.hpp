#pragma once

#include <redpoll/redpoll.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace redpoll::cli {

enum class Status { kSuccess = 0, kFailure = 1, kUsageError = 2, kUnsupported = 3, kFindings = 4 };

/// How an image or a sound becomes a tensor. What is left out follows from the model's input.
struct MediaOptions {
  std::vector<int64_t> size;  ///< The height and the width.
  bool crop = false;          ///< Keeps the proportions, and cuts off what is left over.
  std::string layout;         ///< "nchw" or "nhwc".
  bool bgr = false;
  std::optional<double> scale;
  std::vector<double> mean;
  std::vector<double> deviation;
  int64_t sample_rate = 0;
};

struct Arguments {
  std::filesystem::path model;
  Options options;
  bool json = false;
  std::vector<std::string> inputs;  ///< NAME=FILE, or a FILE for the only input.
  std::vector<std::string> sizes;   ///< NAME=NUMBER for a size that varies, or NAME=AxBxC for an input's shape.
  MediaOptions media;

  std::filesystem::path graph;  ///< For inspect.
  std::filesystem::path plan;

  std::filesystem::path folder;  ///< For run.
  int64_t top = 0;
  std::filesystem::path labels;
  bool progress = false;

  std::vector<std::string> against;  ///< For verify.
  double tolerance = 1e-3;

  std::filesystem::path trace;  ///< For bench and profile.
  double seconds = 2;
};

Status inspect(const Arguments& arguments);
Status run(const Arguments& arguments);
Status verify(const Arguments& arguments);
Status bench(const Arguments& arguments);
Status profile(const Arguments& arguments);
Status list_devices(const Arguments& arguments);

/// Replaces this process with the program `redpoll-chat` beside it, which reads the arguments itself.
Status chat(std::span<const std::string> arguments);

/// Inside a handler: reports the exception.
Status report_failure(const Arguments& arguments);

}  // namespace redpoll::cli
