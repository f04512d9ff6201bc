// Run, RunAsync and termination.
#include <future>

#include "client.hpp"

namespace {

Values rows() { return list(tensor<float>({1, 2, 3, -1, 9, 0}, {2, 3})); }

void try_mistakes(Ort::Session& session) {
  attempt("unknown input", [&] { run(session, {"z"}, rows(), {"y"}); });
  attempt("unknown output", [&] { run(session, {"x"}, rows(), {"z"}); });
  attempt("empty name", [&] { run(session, {""}, rows(), {"y"}); });
  attempt("no outputs", [&] { run(session, {"x"}, rows(), {}); });
  attempt("wrong type", [&] { run(session, {"x"}, list(tensor<double>({1, 2, 3}, {1, 3})), {"y"}); });
  attempt("wrong extent", [&] { run(session, {"x"}, list(tensor<float>({1, 2}, {1, 2})), {"y"}); });
  attempt("wrong rank", [&] { run(session, {"x"}, list(tensor<float>({1, 2, 3}, {3})), {"y"}); });
  attempt("null input", [&] { run(session, {"x"}, list(Ort::Value(nullptr)), {"y"}); });
  OrtValue* output = nullptr;
  const Ort::Status missing(Ort::GetApi().Run(session, nullptr, nullptr, nullptr, 0, Names{"y"}.data(), 1, &output));
  // The code differs among ONNX Runtime's releases.
  say("missing input", missing.GetErrorCode() == ORT_FAIL || missing.GetErrorCode() == ORT_RUNTIME_EXCEPTION,
      output == nullptr);
  attempt("a sequence", [&] { run(session, {"x"}, list(Ort::Value::CreateSequence(rows())), {"y"}); });
}

void try_buffers(Ort::Session& session) {
  const auto run_into = [&](Values outputs) {
    session.Run({}, Names{"x"}.data(), rows().data(), 1, Names{"y", "best"}.data(), outputs.data(), 2);
    show("into buffers", outputs);
  };
  float y[6] = {};
  run_into(list(over(y, sizeof y, {2, 2}), Ort::Value(nullptr)));
  say("in the buffer", y[0], y[3], y[4]);
  attempt("wrong buffer", [&] { run_into(list(over(y, sizeof y, {2, 3}), Ort::Value(nullptr))); });
  attempt("buffer's type", [&] { run_into(list(tensor<int32_t>({}, {2, 2}), Ort::Value(nullptr))); });
}

void try_other_kinds(const Ort::Env& env) {
  Ort::Session session = open(env, "strings");
  show("strings", run(session, {"x", "end"}, list(strings({"naïve", ""}), strings({"!"})), {"y"}));
  session = open(env, "sequences");
  Values inputs = list(Ort::Value::CreateSequence(list(tensor<float>({1, 2}, {2}))), tensor<float>({3}, {1}));
  show("sequences", run(session, {"items", "extra"}, inputs, {"longer", "joined", "none"}));
  session = open(env, "maps");
  show("maps", run(session, {"counts"}, list(Ort::Value::CreateMap(strings({"c", "b"}), tensor<float>({1, 2}, {2}))),
                   {"row", "table"}));
  session = open(env, "optionals");
  show("given", run(session, {"x"}, list(tensor<float>({1, 2}, {2})), {"has", "same"}));
  show("left out", run(session, {}, {}, {"has", "same"}));
  session = open(env, "narrow");
  uint8_t nibbles[] = {0xF1, 0x87, 0x53};
  uint16_t halves[] = {0x3C00, 0xC000, 0, 0x3800, 0x4900, 0x3C00};
  inputs = list(over(nibbles, 3, {6}, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4),
                over(halves, 12, {6}, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16));
  show("narrow", run(session, {"q", "h"}, inputs, {"real", "packed", "wide"}));
  session = open(env, "gather");
  show("without an unread input",
       run(session, {"x", "i"}, list(tensor<float>({5, 6}, {2}), tensor<int64_t>({1}, {1})), {"y"}));
  attempt("bad index", [&] {
    run(session, {"x", "i"}, list(tensor<float>({1}, {1}), tensor<int64_t>({4}, {1})), {"y"});
  });
}

struct Background {
  Background(Ort::Session& session, Names input_names, Values values, const Ort::RunOptions& options)
      : names(std::move(input_names)), inputs(std::move(values)) {
    const auto finish = [](void* self, OrtValue** outputs, size_t count, OrtStatus* status) {
      const std::string result = count == 1 ? describe(outputs[0]) : std::to_string(Ort::GetApi().GetErrorCode(status));
      Ort::GetApi().ReleaseStatus(status);
      std::promise<std::string>(std::move(static_cast<Background*>(self)->promise)).set_value(result);
    };
    session.RunAsync(options, names.data(), inputs.data(), inputs.size(), &output_name, &output, 1, finish, this);
  }

  Names names;
  Values inputs;
  const char* output_name = "y";
  Ort::Value output{nullptr};
  std::promise<std::string> promise;
  std::future<std::string> result = promise.get_future();
};

void try_background(const Ort::Env& env) {
  Ort::SessionOptions two_threads;
  two_threads.SetIntraOpNumThreads(2);
  Ort::Session session = open(env, "endless", two_threads);
  const Names names{"trips", "x"};
  const auto trips = [](int64_t count) { return list(tensor<int64_t>({count}, {}), tensor<float>({0}, {1})); };
  Ort::RunOptions options;
  std::vector<std::unique_ptr<Background>> several;
  for (int i = 0; i < 6; ++i) several.push_back(std::make_unique<Background>(session, names, trips(i), options));
  for (const auto& one : several) say("in the background", one->result.get());
  say("mistake in the background", Background(session, {"trips", "z"}, trips(1), options).result.get());

  Background endless(session, names, trips(INT64_MAX), options);
  say("still running", endless.result.wait_for(std::chrono::milliseconds(30)) == std::future_status::timeout);
  options.SetTerminate();
  say("terminated", endless.result.get());
  attempt("still terminated", [&] { run(session, names, trips(1), {"y"}, options); });
  options.UnsetTerminate();
  show("again", run(session, names, trips(1), {"y"}, options));
}

}  // namespace

void try_runs(const Ort::Env& env) {
  Ort::Session session = open(env, "affine");
  show("in another order", run(session, {"x"}, rows(), {"best", "y"}));
  show("no rows", run(session, {"x"}, list(tensor<float>({}, {0, 3})), {"y"}));
  Values inputs = rows();
  inputs.push_back(tensor<float>({0, 100}, {2}));
  show("another bias", run(session, {"x", "bias"}, inputs, {"y"}));
  try_mistakes(session);
  try_buffers(session);
  const Values results = run(session, {"x"}, rows(), {"y"});
  session = Ort::Session(nullptr);
  show("after the session", results);
  try_other_kinds(env);
  try_background(env);
}
