#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace redpoll::cli {

struct Sound {
  int64_t sample_rate;
  std::vector<double> samples;  ///< The mean of the channels, with full scale at 1.
};

inline bool is_wav(std::string_view bytes) {
  return bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WAVE";
}

/// Throws InputError if it is damaged or compressed.
Sound read_wav(std::string_view bytes);

}  // namespace redpoll::cli
