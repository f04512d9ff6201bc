#include "import/tflite/import.hpp"

namespace redpoll::tflite {

bool recognises(std::string_view bytes) { return bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3"; }
ImportedModel import_model(const ModelSource& /*source*/) { throw UnsupportedError("TFLite files cannot be read"); }
std::vector<std::string> known_operators() { return {}; }

}  // namespace redpoll::tflite
