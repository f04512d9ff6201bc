// What a run costs through libonnxruntime.so, beside Redpoll's own C API. The models do next to no work.
//
// Each iteration is all that a caller does for a run: it wraps its inputs, runs, reads each output's address, and
// frees.
#include <benchmark/benchmark.h>
#include <redpoll/redpoll.h>
#include <protozero/pbf_writer.hpp>

#include <array>
#include <string>
#include <vector>

#include "onnxruntime/entry.hpp"

extern "C" const void* OrtGetApiBase();  // NOLINT(readability-identifier-naming)

namespace redpoll::ort {
namespace {

struct Table {
#define SERVED(name, ...) Entry<__VA_ARGS__>::Slot name;
#define RELEASE(name, type) void (*name)(type*);  // NOLINT(bugprone-macro-parentheses)
#define SLOT(name) void* name;                    // NOLINT(bugprone-macro-parentheses)
#include "onnxruntime/slots.def"
};

constexpr int64_t kLength = 4;

// Negates each of so many inputs.
struct Subject {
  explicit Subject(int64_t count) {
    std::string graph;
    for (int64_t i = 0; i < count; ++i) {
      const std::string input = names.emplace_back("input_" + std::to_string(i));
      const std::string output = names.emplace_back("output_" + std::to_string(i));
      graph += field(kNode, field(1, input) + field(2, output) + field(4, "Neg"));
      graph += field(kInput, vector_named(input)) + field(kOutput, vector_named(output));
    }
    model = number(kIrVersion, 10) + field(kGraph, graph) + field(kOpset, number(2, 21));
    for (size_t i = 0; i < names.size(); ++i) (i % 2 == 0 ? inputs : outputs).push_back(names[i].c_str());
  }

  static constexpr int kIrVersion = 1, kGraph = 7, kOpset = 8, kNode = 1, kInput = 11, kOutput = 12;

  static std::string field(int tag, const std::string& content) {
    std::string bytes;
    protozero::pbf_writer(bytes).add_bytes(tag, content);
    return bytes;
  }

  static std::string number(int tag, int64_t value) {
    std::string bytes;
    protozero::pbf_writer(bytes).add_int64(tag, value);
    return bytes;
  }

  static std::string vector_named(const std::string& name) {
    return field(1, name) + field(2, field(1, number(1, 1) + field(2, field(1, number(1, kLength)))));
  }

  std::string model;
  std::vector<std::string> names;
  std::vector<const char*> inputs;
  std::vector<const char*> outputs;
  std::array<float, kLength> x{};
};

void expect_success(bool has_failed) {
  if (has_failed) throw std::runtime_error("a call failed");
}

void own_c_api(benchmark::State& state) {
  const Subject subject(state.range(0));
  redpoll_model* model = nullptr;
  expect_success(redpoll_model_load_bytes(subject.model.data(), subject.model.size(), nullptr, &model));
  for ([[maybe_unused]] const auto iteration : state) {
    redpoll_tensors* feeds = nullptr;
    redpoll_tensors* results = nullptr;
    redpoll_tensors_create(&feeds);
    for (const char* name : subject.inputs)
      redpoll_tensors_add(feeds, name, REDPOLL_FLOAT32, &kLength, 1, subject.x.data());
    expect_success(redpoll_model_run(model, feeds, nullptr, &results));
    const void* y = nullptr;
    for (size_t i = 0; i < subject.outputs.size(); ++i)
      redpoll_tensors_get(results, i, nullptr, nullptr, nullptr, nullptr, &y);
    redpoll_tensors_free(results);
    redpoll_tensors_free(feeds);
  }
  redpoll_model_free(model);
}

void libonnxruntime(benchmark::State& state) {
  Subject subject(state.range(0));
  const Table& api = *(*static_cast<const Table* (*const*)(uint32_t)>(OrtGetApiBase()))(kApiVersion);
  OrtEnv* env = nullptr;
  OrtSession* session = nullptr;
  OrtMemoryInfo* memory = nullptr;
  OrtRunOptions* options = nullptr;
  api.CreateEnv({}, "", &env);
  api.CreateCpuMemoryInfo({}, {}, &memory);
  api.CreateRunOptions(&options);
  expect_success(api.CreateSessionFromArray(env, subject.model.data(), subject.model.size(), nullptr, &session));
  const size_t count = subject.inputs.size();
  std::vector<OrtValue*> inputs(count);
  std::vector<OrtValue*> outputs(count);
  for ([[maybe_unused]] const auto iteration : state) {
    for (OrtValue*& input : inputs)
      api.CreateTensorWithDataAsOrtValue(memory, subject.x.data(), sizeof subject.x, &kLength, 1, ElementType{1},
                                         &input);
    expect_success(api.Run(session, options, subject.inputs.data(), inputs.data(), count, subject.outputs.data(), count,
                           outputs.data()));
    void* y = nullptr;
    for (size_t i = 0; i < count; ++i) {
      api.GetTensorMutableData(outputs[i], &y);
      api.ReleaseValue(std::exchange(outputs[i], nullptr));
      api.ReleaseValue(inputs[i]);
    }
  }
  api.ReleaseRunOptions(options);
  api.ReleaseMemoryInfo(memory);
  api.ReleaseSession(session);
}

BENCHMARK(own_c_api)->Arg(1)->Arg(8)->Arg(64)->Unit(benchmark::kMicrosecond);
BENCHMARK(libonnxruntime)->Arg(1)->Arg(8)->Arg(64)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace redpoll::ort

BENCHMARK_MAIN();
