// I/O binding, and buffers that are both an input and an output.
#include <cmath>

#include "client.hpp"

namespace {

void try_plain_binding(const Ort::Env& env) {
  Ort::Session session = open(env, "affine");
  Ort::IoBinding binding(session);
  say("nothing bound", binding.GetOutputNames().size(), binding.GetOutputValues().size());
  float x[3] = {1, 2, 3};
  int64_t best = -1;
  binding.BindInput("x", tensor<float>({0, 0, 0}, {1, 3}));
  binding.BindInput("x", over(x, sizeof x, {1, 3}));
  attempt("no outputs bound", [&] { session.Run({}, binding); });
  binding.BindOutput("best", over(&best, sizeof best, {1, 1}, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64));
  binding.BindOutput("y", Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
  binding.SynchronizeInputs();
  session.Run({}, binding);
  binding.SynchronizeOutputs();
  say("bound", binding.GetOutputNames().at(0), binding.GetOutputNames().at(1), best);
  const Values first = binding.GetOutputValues();
  show("first run", first);
  x[1] = 20;
  session.Run({}, binding);
  show("the same values after a second", first);

  attempt("bind unknown input", [&] { binding.BindInput("z", over(x, sizeof x, {1, 3})); });
  binding.BindOutput("z", over(x, sizeof x, {1, 3}));
  attempt("bound unknown output", [&] { session.Run({}, binding); });
  binding.ClearBoundInputs();
  binding.ClearBoundOutputs();
  say("cleared", binding.GetOutputNames().size());
}

void try_state(const Ort::Env& env) {
  Ort::Session session = open(env, "state");
  const Ort::Value total = tensor<float>({1, 2, 3, 4}, {2, 2});
  Ort::IoBinding binding(session);
  binding.BindInput("a", total);
  binding.BindInput("b", tensor<float>({10, 20, 30, 40}, {2, 2}));
  binding.BindOutput("sum", total);
  for (int i = 0; i < 3; ++i) session.Run({}, binding);
  say("running total", describe(total));
}

// What lies beyond the tokens so far starts as NaN, and must neither be read nor be written.
void try_cache(const Ort::Env& env) {
  Ort::Session session = open(env, "decoder");
  const Ort::Value keys = tensor(std::vector<float>(2 * 12 * 8, NAN), {1, 2, 12, 8});
  const Ort::Value values = tensor(std::vector<float>(2 * 12 * 8, NAN), {1, 2, 12, 8});
  Ort::IoBinding binding(session);
  binding.BindInput("past_k", keys);
  binding.BindInput("past_v", values);
  binding.BindOutput("present_k", keys);
  binding.BindOutput("present_v", values);
  int total = 0;
  int drawn = 0;
  for (const int tokens : {6, 1, 1, 2}) {
    const auto draw = [&](int width) {
      std::vector<float> elements(static_cast<size_t>(tokens) * width);
      for (float& element : elements) element = static_cast<float>(++drawn * 7 % 11 - 5) / 4;
      return tensor(elements, {1, tokens, width});
    };
    total += tokens;
    for (const char* name : {"q", "k", "v"}) binding.BindInput(name, draw(*name == 'q' ? 32 : 16));
    binding.BindInput("last", tensor<int32_t>({total - 1}, {1}));
    binding.BindInput("total", tensor<int32_t>({total}, {}));
    binding.BindOutput("y", Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
    session.Run({}, binding);
    show("decoded", binding.GetOutputValues());
  }
  say("own keys", describe(keys));
}

}  // namespace

void try_bindings(const Ort::Env& env) {
  try_plain_binding(env);
  try_state(env);
  try_cache(env);
}
