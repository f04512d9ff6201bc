#include "jpeg.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "bytes.hpp"

namespace redpoll::cli {
namespace {

enum Marker : uint8_t {
  kStuffing = 0,
  kBaselineFrame = 0xC0,
  kProgressiveFrame = 0xC2,
  kHuffmanTables = 0xC4,
  kFirstRestart = 0xD0,
  kEndOfImage = 0xD9,
  kScan = 0xDA,
  kQuantizationTables = 0xDB,
  kFill = 0xFF,
};

void require(bool condition, std::string_view fault) {
  if (!condition) fail<InputError>("the image cannot be decoded: {}", fault);
}

// What the segments so far have defined. Like stb, it reads a table that overruns its segment to the table's end.
class Segments {
 public:
  explicit Segments(std::string_view jpeg) : jpeg_(jpeg) {}

  void read(uint8_t marker, size_t at, size_t end) {
    if (marker == kHuffmanTables) read_huffman_tables(at, end);
    if (marker == kQuantizationTables) read_quantization_tables(at, end);
    if (marker >= kBaselineFrame && marker <= kProgressiveFrame) read_frame(at, marker == kProgressiveFrame);
    if (marker == kScan) read_scan(at);
  }

  void finish() const { require(std::ranges::all_of(components_, &Component::has_scan), "a channel has no data"); }

 private:
  struct Component {
    uint8_t id;
    uint8_t quantization_table;
    bool has_scan = false;
  };

  uint8_t byte(size_t at) const {
    require(at < jpeg_.size(), "it is cut short");
    return jpeg_[at];
  }

  void read_huffman_tables(size_t at, size_t end) {
    while (at < end) {
      huffman_tables_.insert(byte(at++));
      size_t codes = 0;
      for (int length = 1; length <= 16; ++length) codes += byte(at++);
      require(codes < 256, text("a Huffman table has {} codes", codes));
      at += codes;
    }
  }

  void read_quantization_tables(size_t at, size_t end) {
    for (; at < end; at += byte(at) < 16 ? 65 : 129) quantization_tables_.insert(byte(at) % 16);
  }

  void read_frame(size_t at, bool is_progressive) {
    require(components_.empty(), "it has two frames");
    is_progressive_ = is_progressive;
    for (size_t i = 0; i < byte(at + 5); ++i) components_.push_back({byte(at + 6 + 3 * i), byte(at + 8 + 3 * i)});
  }

  void read_scan(size_t at) {
    constexpr int kAcTable = 16;
    const size_t end = at + 1 + size_t{2} * byte(at);
    const bool starts_with_dc = byte(end) == 0;
    const bool is_first = starts_with_dc && byte(end + 2) < 16;
    const bool has_ac = !is_progressive_ || !starts_with_dc;
    for (++at; at < end; at += 2) {
      const auto component = std::ranges::find(components_, byte(at), &Component::id);
      if (component == components_.end()) return;  // stb refuses this, and frames of other kinds.
      require(quantization_tables_.contains(component->quantization_table), "a quantization table is missing");
      require(!is_first || huffman_tables_.contains(byte(at + 1) / 16), "a Huffman table is missing");
      require(!has_ac || huffman_tables_.contains(kAcTable + byte(at + 1) % 16), "a Huffman table is missing");
      component->has_scan |= is_first;
    }
  }

  std::string_view jpeg_;
  std::set<int> huffman_tables_;
  std::set<int> quantization_tables_;
  std::vector<Component> components_;
  bool is_progressive_ = false;
};

}  // namespace

void check_jpeg(std::string_view jpeg) {
  Segments segments(jpeg);
  for (size_t at = 2; (at = jpeg.find('\xFF', at)) < jpeg.size() && at + 4 <= jpeg.size();) {
    const uint8_t marker = jpeg[at + 1];
    if (marker == kEndOfImage) break;
    const bool has_length = marker != kStuffing && marker != kFill && (marker < kFirstRestart || marker > kEndOfImage);
    const size_t end = at + (has_length ? 2 + number_at(jpeg, at + 2, 2, true) : 1);
    segments.read(marker, at + 4, end);
    at = end;
  }
  segments.finish();
}

}  // namespace redpoll::cli
