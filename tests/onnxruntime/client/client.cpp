#include "client.hpp"

#include <cmath>
#include <sstream>

namespace {

template <class T>
void print(std::ostream& out, const Ort::ConstValue& value, size_t count) {
  const auto* elements = static_cast<const T*>(value.GetTensorRawData());
  for (size_t i = 0; i < count; ++i) out << ' ' << std::round(static_cast<double>(elements[i]) * 256) / 256 + 0.0;
}

void print_elements(std::ostream& out, const Ort::ConstValue& value) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const size_t count = info.GetElementCount();
  switch (info.GetElementType()) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return print<float>(out, value, count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
      return print<double>(out, value, count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
      return print<int64_t>(out, value, count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING:
      for (size_t i = 0; i < count; ++i) out << " '" << value.GetStringTensorElement(i) << "'";
      return;
    default:
      return print<uint8_t>(out, value, value.GetTensorSizeInBytes());
  }
}

}  // namespace

Ort::Session open(const Ort::Env& env, const std::string& name, const Ort::SessionOptions& options) {
  return {env, (name + ".onnx").c_str(), options};
}

std::string describe(const OrtTypeInfo* type) {
  const Ort::ConstTypeInfo info(type);
  std::ostringstream out;
  if (info.GetONNXType() == ONNX_TYPE_TENSOR) {
    const auto tensor = info.GetTensorTypeAndShapeInfo();
    const Names names = tensor.GetSymbolicDimensions();
    out << "tensor " << tensor.GetElementType() << " [";
    for (size_t axis = 0; axis < names.size(); ++axis) out << ' ' << tensor.GetShape()[axis] << names[axis];
    out << " ]";
  } else if (info.GetONNXType() == ONNX_TYPE_SEQUENCE) {
    out << "sequence of " << describe(info.GetSequenceTypeInfo().GetSequenceElementType());
  } else if (info.GetONNXType() == ONNX_TYPE_MAP) {
    const auto map = info.GetMapTypeInfo();
    out << "map from " << map.GetMapKeyType() << " to " << describe(map.GetMapValueType());
  } else if (info.GetONNXType() == ONNX_TYPE_OPTIONAL) {
    out << "optional " << describe(info.GetOptionalTypeInfo().GetOptionalElementType());
  }
  return out.str();
}

std::string describe(const OrtValue* content) {
  const Ort::ConstValue value(content);
  if (!value.HasValue()) return "nothing";
  std::ostringstream out;
  out << describe(value.GetTypeInfo());
  if (value.IsTensor()) print_elements(out, value);
  for (int i = 0; !value.IsTensor() && i < static_cast<int>(value.GetCount()); ++i)
    out << " {" << describe(value.GetValue(i, Ort::AllocatorWithDefaultOptions())) << "}";
  return out.str();
}

void show(const std::string& label, const Values& values) {
  for (const Ort::Value& value : values) say(label, describe(value));
}

void attempt(const std::string& label, const std::function<void()>& action) {
  try {
    action();
    say(label, ORT_OK);
  } catch (const Ort::Exception& error) {
    say(label, error.GetOrtErrorCode(), *error.what() != '\0' ? "with a message" : "without a message");
    std::cerr << label << ": " << error.what() << '\n';
  }
}

void report(const std::string& label, OrtStatus* status) {
  attempt(label, [&] { Ort::ThrowOnError(status); });
}

Ort::Value strings(const Names& elements) {
  const int64_t count = std::ssize(elements);
  Ort::Value value =
      Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(elements.data(), elements.size());
  return value;
}

Ort::Value over(void* data, size_t bytes, const Shape& shape, ONNXTensorElementDataType type) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(memory, data, bytes, shape.data(), shape.size(), type);
}

Values run(Ort::Session& session, const Names& inputs, const Values& values, const Names& outputs,
           const Ort::RunOptions& options) {
  return session.Run(options, inputs.data(), values.data(), inputs.size(), outputs.data(), outputs.size());
}

int main() {
  std::cerr << Ort::GetBuildInfoString() << '\n';
  say("version", Ort::GetVersionString().substr(0, 2), OrtGetApiBase()->GetApi(1) != nullptr,
      OrtGetApiBase()->GetApi(1000) != nullptr);
  const Ort::Status status("broken", ORT_NO_MODEL);
  say("status", status.GetErrorCode(), status.GetErrorMessage());
  Ort::SessionOptions pooled;
  pooled.DisablePerSessionThreads();
  {
    Ort::ThreadingOptions threading;
    threading.SetGlobalIntraOpNumThreads(2).SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
    const Ort::Env env(threading, ORT_LOGGING_LEVEL_FATAL);
    const Ort::Env again(ORT_LOGGING_LEVEL_FATAL);
    say("one environment", static_cast<const OrtEnv*>(env) == static_cast<const OrtEnv*>(again));
    attempt("global pool", [&] { open(again, "affine", pooled); });
  }
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
  env.DisableTelemetryEvents();
  attempt("no global pool", [&] { open(env, "affine", pooled); });
  try_options();
  try_sessions(env);
  try_memory(env);
  try_values();
  try_runs(env);
  try_bindings(env);
  say("done");
}
