#include "import/mnn/import.hpp"

namespace redpoll::mnn {

bool recognises(std::string_view bytes) {
  return bytes.size() >= 8 && bytes[0] % 4 == 0 && bytes.substr(1, 3) == std::string_view("\0\0\0", 3);
}
ImportedModel import_model(const ModelSource& /*source*/) { throw UnsupportedError("MNN files cannot be read"); }
std::vector<std::string> known_operators() { return {}; }

}  // namespace redpoll::mnn
