#pragma once

#include <redpoll/redpoll.hpp>

#include <string>
#include <vector>

namespace redpoll::cli {

struct Arguments {
  std::string model;
  Options options;
  std::vector<std::string> inputs;  ///< NAME=FILE, or a FILE for the only input.
  std::vector<std::string> sizes;   ///< NAME=NUMBER for a size that varies, or NAME=AxBxC for an input's shape.
  std::string folder = ".";
  std::string trace;
  double seconds = 2;
};

void inspect(const Arguments& arguments);
void run(const Arguments& arguments);
void bench(const Arguments& arguments);
void profile(const Arguments& arguments);

}  // namespace redpoll::cli
