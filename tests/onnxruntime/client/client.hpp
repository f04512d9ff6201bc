// A program that knows only ONNX Runtime's own headers. It prints what it sees, but for the wording of errors.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <functional>
#include <iostream>
#include <string>
#include <vector>

using Shape = std::vector<int64_t>;
using Names = std::vector<const char*>;
using Values = std::vector<Ort::Value>;

/// In the working directory.
Ort::Session open(const Ort::Env& env, const std::string& name, const Ort::SessionOptions& options = {});

std::string describe(const OrtValue* value);
std::string describe(const OrtTypeInfo* type);
void show(const std::string& label, const Values& values);

template <class... Items>
void say(const std::string& label, const Items&... items) {
  std::cout << label << ":";
  ((std::cout << ' ' << items), ...);
  std::cout << std::endl;
}

/// These print the error's code, or 0.
void attempt(const std::string& label, const std::function<void()>& action);
void report(const std::string& label, OrtStatus* status);

template <class T>
Ort::Value tensor(const std::vector<T>& elements, const Shape& shape) {
  Ort::Value value = Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::copy(elements.begin(), elements.end(), value.GetTensorMutableData<T>());
  return value;
}

Ort::Value strings(const Names& elements);
Ort::Value over(void* data, size_t bytes, const Shape& shape,
                ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);

template <class... Items>
Values list(Items... items) {
  Values values;
  (values.push_back(std::move(items)), ...);
  return values;
}

Values run(Ort::Session& session, const Names& inputs, const Values& values, const Names& outputs,
           const Ort::RunOptions& options = Ort::RunOptions(nullptr));

void try_options();
void try_sessions(const Ort::Env& env);
void try_memory(const Ort::Env& env);
void try_values();
void try_runs(const Ort::Env& env);
void try_bindings(const Ort::Env& env);
