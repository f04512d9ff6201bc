// What people have in place of a model: a file for another program, or a download that went wrong.
#include "import/lookalikes.hpp"

#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "import/import.hpp"

namespace redpoll {
namespace {

using namespace std::string_view_literals;

struct Lookalike {
  const char* what;
  const char* advice;
};
using Verdict = std::optional<Lookalike>;

constexpr const char* kFromOrigin = "load the ONNX file that it was made from";
constexpr const char* kFromPyTorch = "export the model with torch.onnx.export";
constexpr const char* kFromTensorFlow = "convert it with TensorFlow's TFLite converter, or with tf2onnx";
constexpr const char* kFromKeras = "load it in Keras, and export it as ONNX or TFLite";
constexpr const char* kFromTrees = "convert it with onnxmltools";
constexpr const char* kExportAgain = "export the original model as ONNX or TFLite";
constexpr const char* kModelFirst = "give the model first, and this as its input";

constexpr Lookalike kCompressed{"compressed, and no model as it is", "unpack it first"};
constexpr Lookalike kZlib{"compressed with zlib, as a joblib pickle is", "convert a scikit-learn model with skl2onnx"};
constexpr Lookalike kGgml{"a GGML file, the format that came before GGUF", "get a GGUF file of the model"};
constexpr Lookalike kPyTorch{"a PyTorch checkpoint", kFromPyTorch};
constexpr Lookalike kXgboost{"an XGBoost model", kFromTrees};
constexpr Lookalike kTensorRt{"a TensorRT engine", kFromOrigin};
constexpr Lookalike kNcnn{"a part of an ncnn model", kExportAgain};
constexpr Lookalike kCaffe{"a Caffe model", "convert it with MNN's converter"};
constexpr Lookalike kPaddle{"a PaddlePaddle model", "convert it with paddle2onnx"};
constexpr Lookalike kImage{"an image, not a model", kModelFirst};
constexpr Lookalike kTaskBundle{"a MediaPipe task bundle", "unzip it, and load a TFLite model that it holds"};

struct Mark {
  size_t offset;
  std::string_view bytes;
  Lookalike lookalike;
};

// The first that fits counts. None fits an MNN file, which starts with a small 32-bit number.
constexpr Mark kFileMarks[] = {
    {0, "version https://git-lfs", {"a Git LFS pointer, not the model itself", "fetch it with 'git lfs pull'"}},
    {4, "ORTM", {"an ORT file, ONNX Runtime's own format", kFromOrigin}},
    {4, "ET12", {"an ExecuTorch program", kFromPyTorch}},
    {4, "PTMF", {"a PyTorch Mobile model", kFromPyTorch}},
    {4, "CIR0", {"a Circle model", kExportAgain}},
    {4, "\0\0\0\0{\""sv, {"a safetensors file, which holds weights and no graph", "export the model as ONNX or GGUF"}},
    {2, "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19", kPyTorch},
    {0, "\x89HDF\r\n", {"an HDF5 file, such as a Keras model", kFromKeras}},
    {0, "\x93NUMPY", {"a NumPy array, not a model", kModelFirst}},
    {0, "LITERTLM", {"a LiteRT-LM bundle", "get a GGUF or ONNX file of the model"}},
    {0, "ptrt", kTensorRt},
    {0, "ftrt", kTensorRt},
    {0, "RKNN", {"an RKNN model", kExportAgain}},
    {0, "7767517", kNcnn},
    {0, "\xDD\x85\x76\0"sv, kNcnn},
    {0, "\x47\x6B\x30\x01", kNcnn},
    {0, "binf", kXgboost},
    {0, "{L\0\0\0\0\0\0\0\7learner"sv, kXgboost},
    {0, "CBM1", {"a CatBoost model", "save it with format='onnx'"}},
    {0, "lmgg", kGgml},
    {0, "fmgg", kGgml},
    {0, "tjgg", kGgml},
    {0, "\x1F\x8B\x08", kCompressed},
    {0, "\xFD\x37zXZ", kCompressed},
    {0, "\x28\xB5\x2F\xFD", kCompressed},
    {0, "7z\xBC\xAF", kCompressed},
    {0, "BZh", kCompressed},
    {0, "\x78\x5E", kZlib},
    {0, "\x78\x9C", kZlib},
    {0, "\x78\xDA", kZlib},
    {0, "\x7F\x45LF", {"a program or a compiled library, not a model", kExportAgain}},
    {0, "\xFF\xD8\xFF", kImage},
    {0, "\x89PNG", kImage},
};

bool has_at(std::string_view bytes, size_t offset, std::string_view mark) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(mark);
}

bool holds(std::string_view bytes, std::string_view part) { return bytes.find(part) != std::string_view::npos; }

// A FlatBuffer, as an MNN file is, starts with the offset of its root. That is a small number.
bool starts_with_offset(std::string_view bytes) { return has_at(bytes, 2, "\0\0"sv); }

Verdict name_by_mark(std::string_view bytes) {
  for (const Mark& mark : kFileMarks) {
    if (has_at(bytes, mark.offset, mark.bytes)) return mark.lookalike;
  }
  if (starts_with_offset(bytes)) return std::nullopt;
  if (has_at(bytes, 257, "ustar")) return Lookalike{"a tar archive", "unpack it first"};
  const bool is_pickle = bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5;
  if (!is_pickle) return std::nullopt;
  return Lookalike{"a Python pickle, such as joblib writes", "convert the model to ONNX, as skl2onnx does"};
}

// By the names of its files, which are listed at its end. MediaPipe puts zeros first, to align them.
Verdict name_archive(std::string_view bytes) {
  constexpr size_t kListBytes = 1 << 20;
  if (!has_at(bytes, bytes.substr(0, 8).find_first_not_of('\0'), "PK\x03\x04")) return std::nullopt;
  const std::string_view list = bytes.substr(bytes.size() - std::min(bytes.size(), kListBytes));
  if (holds(list, "/archive_format")) return Lookalike{"a PyTorch program from torch.export", kFromPyTorch};
  if (holds(list, "/constants.pkl")) return Lookalike{"a TorchScript model of PyTorch", kFromPyTorch};
  if (holds(list, "/data.pkl")) return Lookalike{"a PyTorch checkpoint, in a zip archive", kFromPyTorch};
  if (holds(list, "model.weights.h5")) return Lookalike{"a Keras model", kFromKeras};
  if (holds(list, "TF_LITE_") || (bytes[0] == 0 && holds(list, ".tflite"))) return kTaskBundle;
  if (holds(list, ".tflite")) return Lookalike{"a zip archive, such as a MediaPipe task bundle", kTaskBundle.advice};
  if (holds(list, ".npyPK") && !holds(list, ".onnx")) return Lookalike{"a zip archive of NumPy arrays", kModelFirst};
  return Lookalike{"a zip archive, not a model", "unpack it first"};
}

Verdict name_text(std::string_view bytes) {
  constexpr size_t kStartBytes = 1024;
  std::string start;  // In lower case, without white space.
  for (const char c : bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0, kStartBytes)) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
    if (byte < ' ' || byte == 0xFF) return std::nullopt;
    start += static_cast<char>(std::tolower(byte));
  }
  if (start.starts_with("<!doctype") || start.starts_with("<html") || start.starts_with("<head"))
    return Lookalike{"an HTML page, not a model", "the download link probably leads to a page about the file"};
  if (start.starts_with('<') && holds(start, "<net")) return Lookalike{"an OpenVINO IR model", kExportAgain};
  if (start.starts_with("{\"learner\"")) return kXgboost;
  if (start.starts_with("{\"base_code\"")) return kPaddle;
  if (start.starts_with("treeversion=")) return Lookalike{"a LightGBM model", kFromTrees};
  if (holds(start, "ir_version:") || holds(start, "\"ir_version\":"))
    return Lookalike{"an ONNX model in a text form", "save it in the binary form, with onnx.save"};
  if (holds(start, "layer{") || holds(start, "layers{")) return kCaffe;
  if (start.starts_with("node{")) return Lookalike{"a TensorFlow GraphDef in its text form", kFromTensorFlow};
  const bool is_json = start.starts_with('{') || start.starts_with("[{");
  return Lookalike{is_json ? "JSON text, and no model" : "text, and no model",
                   "look for a .onnx, .tflite, .mnn or .gguf file"};
}

/// The fields of a protobuf message, by their numbers. There are none if the bytes are no whole message.
class Message {
 public:
  explicit Message(std::string_view bytes) {
    constexpr size_t kMaxFields = 64;
    try {
      for (protozero::pbf_reader reader(bytes.data(), bytes.size()); fields_.size() < kMaxFields && reader.next();) {
        Field field{reader.wire_type()};
        const std::uint32_t number = reader.tag();
        if (field.type == Type::length_delimited) {
          const protozero::data_view view = reader.get_view();
          field.bytes = {view.data(), view.size()};
        } else {
          reader.skip();
        }
        fields_.emplace(number, field);
      }
    } catch (const protozero::exception&) {
      fields_.clear();
    }
  }

  bool has_integer(std::uint32_t number) const { return has(number, Type::varint); }
  bool has_float(std::uint32_t number) const { return has(number, Type::fixed32); }
  bool has_bytes(std::uint32_t number) const { return has(number, Type::length_delimited); }
  std::uint32_t highest() const { return fields_.empty() ? 0 : fields_.rbegin()->first; }

  /// The first value of a field, as a message.
  Message operator[](std::uint32_t number) const { return Message(has_bytes(number) ? fields_.at(number).bytes : ""); }

 private:
  using Type = protozero::pbf_wire_type;
  struct Field {
    Type type;
    std::string_view bytes;
  };

  bool has(std::uint32_t number, Type type) const {
    return fields_.contains(number) && fields_.at(number).type == type;
  }

  std::map<std::uint32_t, Field> fields_;
};

Verdict name_message(const Message& file) {
  constexpr std::uint32_t kFirstCoreMlKind = 200;  // A version and a description, then a field for each kind of model.
  if (file.has_integer(1) && file.has_bytes(2) && file.highest() >= kFirstCoreMlKind)
    return Lookalike{"a Core ML model", kExportAgain};

  constexpr std::uint32_t kMetaGraphs = 2;
  if (file.highest() == kMetaGraphs && file[kMetaGraphs].has_bytes(1) && file[kMetaGraphs].has_bytes(2))
    return Lookalike{"a TensorFlow SavedModel", kFromTensorFlow};

  constexpr std::uint32_t kCaffeLayers = 100;
  constexpr std::uint32_t kOldCaffeLayers = 2;  // Each has a name in field 4, and a kind in field 5.
  if (file[kCaffeLayers].has_bytes(1) || (file[kOldCaffeLayers].has_bytes(4) && file[kOldCaffeLayers].has_integer(5)))
    return kCaffe;

  // The others start with a list: of nodes with a name and an operator, of numbered blocks, or of scored pieces.
  constexpr std::uint32_t kHighestOfLists = 5;
  const Message item = file[1];
  if (file.highest() > kHighestOfLists) return std::nullopt;
  if (item.has_bytes(1) && item.has_bytes(2)) return Lookalike{"a TensorFlow GraphDef", kFromTensorFlow};
  if (item.has_integer(1) && item.has_integer(2) && item.has_bytes(3)) return kPaddle;
  if (item.has_bytes(1) && item.has_float(2))
    return Lookalike{"a SentencePiece tokenizer, not a model", "look for a .onnx or .gguf file"};
  return std::nullopt;
}

}  // namespace

void refuse_lookalikes(std::string_view bytes) {
  validate(!bytes.empty(), "the model is empty: it has 0 bytes");
  constexpr std::uint32_t kOnnxGraph = 7;
  const Message message(bytes);
  if (message.has_bytes(kOnnxGraph)) return;
  for (const Verdict& verdict : {name_by_mark(bytes), name_archive(bytes), name_text(bytes), name_message(message)}) {
    if (verdict) fail<UnreadableError>("the file is {}; {}", verdict->what, verdict->advice);
  }
}

}  // namespace redpoll
