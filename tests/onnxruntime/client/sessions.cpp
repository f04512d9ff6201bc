// Options, providers, opening models, and what a session says of itself.
#include <algorithm>
#include <fstream>
#include <iterator>

#include "client.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions*, int);

namespace {

std::string contents(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void show_signature(const std::string& label, const Ort::Session& session) {
  for (size_t i = 0; const std::string& name : session.GetInputNames())
    say(label, "input", name, describe(session.GetInputTypeInfo(i++)));
  // The header's GetOverridableInitializerNames leaks them.
  for (size_t i = 0; i < session.GetOverridableInitializerCount(); ++i) {
    const Ort::AllocatedStringPtr name =
        session.GetOverridableInitializerNameAllocated(i, Ort::AllocatorWithDefaultOptions());
    say(label, "initializer", name.get(), describe(session.GetOverridableInitializerTypeInfo(i)));
  }
  for (size_t i = 0; const std::string& name : session.GetOutputNames())
    say(label, "output", name, describe(session.GetOutputTypeInfo(i++)));
}

void show_metadata(const Ort::ModelMetadata& metadata) {
  Ort::AllocatorWithDefaultOptions allocator;
  say("metadata", metadata.GetProducerNameAllocated(allocator).get(), metadata.GetGraphNameAllocated(allocator).get(),
      metadata.GetDomainAllocated(allocator).get(), metadata.GetDescriptionAllocated(allocator).get(),
      metadata.GetGraphDescriptionAllocated(allocator).get(), metadata.GetVersion());
  std::vector<std::string> keys;
  for (const auto& key : metadata.GetCustomMetadataMapKeysAllocated(allocator)) keys.emplace_back(key.get());
  std::sort(keys.begin(), keys.end());
  for (const std::string& key : keys) say(key, metadata.LookupCustomMetadataMapAllocated(key.c_str(), allocator).get());
  say("absent key", metadata.LookupCustomMetadataMapAllocated("absent", allocator) == nullptr);
}

void try_providers(Ort::SessionOptions& options) {
  say("last provider", Ort::GetAvailableProviders().back());
  report("CPU", OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
  attempt("CUDA", [&] { options.AppendExecutionProvider_CUDA(OrtCUDAProviderOptions()); });
  attempt("CUDA options", [] { const Ort::CUDAProviderOptions cuda; });
  attempt("TensorRT", [&] { options.AppendExecutionProvider_TensorRT(OrtTensorRTProviderOptions()); });
  attempt("ROCm", [&] { options.AppendExecutionProvider_ROCM(OrtROCMProviderOptions()); });
  attempt("OpenVINO", [&] { options.AppendExecutionProvider_OpenVINO_V2(); });
  for (const char* name : {"QNN", "CoreML", "XNNPACK", "Nonsense"})
    attempt(name, [&] { options.AppendExecutionProvider(name); });
}

}  // namespace

void try_options() {
  const OrtApi& api = Ort::GetApi();
  Ort::SessionOptions options;
  options.AddConfigEntry("session.intra_op.allow_spinning", "0")
      .AddConfigEntry("mine", "old")
      .AddConfigEntry("mine", "own");
  const Ort::SessionOptions copy = options.Clone();
  options.AddConfigEntry("later", "1");
  say("entries", copy.GetConfigEntry("mine"), copy.HasConfigEntry("later"), options.HasConfigEntry("later"));
  attempt("absent entry", [&] { copy.GetConfigEntry("later"); });
  attempt("empty key", [&] { options.AddConfigEntry("", "1"); });
  char small[2];
  size_t size = sizeof small;
  report("small buffer", api.GetSessionConfigEntry(copy, "mine", small, &size));
  say("needs", size);
  OrtKeyValuePairs* listed = nullptr;
  report("all entries", api.GetSessionOptionsConfigEntries(copy, &listed));
  Ort::KeyValuePairs pairs(listed);
  pairs.Add("added", "1");
  pairs.Remove("mine");
  say("pairs", pairs.GetKeyValuePairs().size(), pairs.GetValue("added"), pairs.GetValue("mine") == nullptr);
  attempt("level", [&] { options.SetGraphOptimizationLevel(static_cast<GraphOptimizationLevel>(50)); });
  try_providers(options);

  Ort::RunOptions terms;
  say("run defaults", terms.GetRunLogSeverityLevel(), terms.GetRunLogVerbosityLevel(), terms.GetRunTag());
  terms.SetRunTag("tag").SetRunLogSeverityLevel(3).SetRunLogVerbosityLevel(1).AddConfigEntry("gpu_graph_id", "-1");
  say("run options", terms.GetRunLogSeverityLevel(), terms.GetRunLogVerbosityLevel(), terms.GetRunTag(),
      terms.GetConfigEntry("gpu_graph_id"), terms.GetConfigEntry("absent") == nullptr);
}

void try_sessions(const Ort::Env& env) {
  for (const char* name : {"affine", "sequences", "strings", "optionals", "narrow", "maps", "endless"})
    show_signature(name, open(env, name));
  show_metadata(open(env, "affine").GetModelMetadata());
  show_metadata(open(env, "gather").GetModelMetadata());

  Ort::SessionOptions tuned;
  tuned.SetIntraOpNumThreads(1).SetInterOpNumThreads(2).SetExecutionMode(ORT_PARALLEL).DisableCpuMemArena();
  tuned.DisableMemPattern().SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetLogId("id").SetLogSeverityLevel(4);
  tuned.SetDeterministicCompute(true).DisableProfiling().AddFreeDimensionOverrideByName("batch", 2);
  const std::string bytes = contents("affine.onnx");
  Ort::Session fixed(env, std::string(bytes).data(), bytes.size(), tuned);
  show_signature("fixed", fixed);
  attempt("another size", [&] { run(fixed, {"x"}, list(tensor<float>({1, 2, 3}, {1, 3})), {"y"}); });
  Ort::AllocatorWithDefaultOptions allocator;
  say("profile", fixed.EndProfilingAllocated(allocator).get());
  say("memory", fixed.GetMemoryInfoForInputs().at(0).GetAllocatorName(), fixed.GetMemoryInfoForOutputs().size());
  attempt("input 1", [&] { fixed.GetInputNameAllocated(1, allocator); });
  attempt("output 2", [&] { fixed.GetOutputTypeInfo(2); });

  Ort::PrepackedWeightsContainer container;
  say("prepacked", Ort::Session(env, "affine.onnx", tuned, container).GetOutputCount());
  say("no options", open(env, "affine", Ort::SessionOptions(nullptr)).GetInputCount());
  const std::string external = contents("external.onnx");
  tuned.AddConfigEntry("session.model_external_initializers_file_folder_path", ".");
  Ort::Session beside(env, external.data(), external.size(), tuned);
  show("external", run(beside, {"x"}, list(tensor(std::vector<float>(64, 1), {1, 64})), {"y"}));

  attempt("no file", [&] { open(env, "absent"); });
  attempt("invalid graph", [&] { open(env, "invalid"); });
  attempt("cut short", [&] { Ort::Session(env, bytes.data(), bytes.size() / 2, tuned); });
  attempt("text", [&] { Ort::Session(env, "This is no model.", 17, tuned); });
}
