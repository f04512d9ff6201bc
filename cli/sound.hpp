// Sound files, as libsndfile decodes them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace redpoll::cli {

struct Sound {
  int64_t sample_rate;
  std::vector<double> samples;  ///< The mean of the channels, with full scale at 1.
};

/// Nothing if the bytes are in no format of sound. Throws InputError if they are damaged, or hold no samples.
std::optional<Sound> read_sound(std::string_view bytes);

}  // namespace redpoll::cli
