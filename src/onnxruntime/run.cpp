// Runs whose inputs and outputs are given as arrays.
#include "onnxruntime/request.hpp"
#include "onnxruntime/status.hpp"

namespace redpoll::ort {
namespace {

Request request_from(const OrtSession& session, const OrtRunOptions* options, std::span<const char* const> input_names,
                     Inputs inputs, std::span<const char* const> output_names, OrtValue** outputs) {
  Request request(session.model, options);
  for (size_t i = 0; const OrtValue* input : list_of(inputs, input_names.size()))
    request.feed(given(input_names[i++], "the name of an input"), *given(input, "an input"));
  for (size_t i = 0; const OrtValue* output : list_of(outputs, output_names.size()))
    request.fetch(given(output_names[i++], "the name of an output"), output);
  return request;
}

// If it throws, no entry of `outputs` has changed. The request ends here, because a caller that has its results may
// destroy the allocators of its tensors.
void run_into(Request request, OrtValue** outputs) {
  std::vector<OrtValue> results = request.run();
  std::vector<std::unique_ptr<OrtValue>> made(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (outputs[i] == nullptr) made[i] = std::make_unique<OrtValue>();
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (made[i]) outputs[i] = made[i].release();
    if (outputs[i]->as_tensor() == nullptr) *outputs[i] = std::move(results[i]);
  }
}

}  // namespace

void Run(OrtSession& session, const OrtRunOptions* options, Texts input_names, Inputs inputs, size_t input_count,
         Texts output_names, size_t output_count, OrtValue** outputs) {
  run_into(request_from(session, options, list_of(input_names, input_count), inputs,
                        list_of(output_names, output_count), outputs),
           outputs);
}

// Whatever is wrong with the run itself goes to the callback.
void RunAsync(OrtSession& session, const OrtRunOptions* options, Texts input_names, Inputs inputs, size_t input_count,
              Texts output_names, size_t output_count, OrtValue** outputs, RunCallback callback, void* context) {
  given(callback, "the callback");
  std::optional<Request> request;
  std::exception_ptr mistake;
  try {
    request = request_from(session, options, list_of(input_names, input_count), inputs,
                           list_of(output_names, output_count), outputs);
  } catch (const std::exception&) {
    mistake = std::current_exception();
  }
  session.background.add([=, request = std::move(request)]() mutable {
    OrtStatus* status = status_of(
        "RunAsync", [&] { mistake ? std::rethrow_exception(mistake) : run_into(std::move(*request), outputs); });
    callback(context, outputs, status == nullptr ? output_count : 0, status);
  });
}

}  // namespace redpoll::ort
