#pragma once

#include "onnxruntime/session.hpp"
#include "onnxruntime/value.hpp"

namespace redpoll::ort {

/// One run: what it is fed, and which outputs are wanted where. Once made, it needs nothing of the caller's but the
/// elements of borrowed tensors.
class Request {
 public:
  Request(std::shared_ptr<const LoadedModel> model, const OrtRunOptions* options);

  /// These throw InputError for a name that the model lacks.
  void feed(Text name, const OrtValue& value);

  /// If `target` is a tensor, the result is written into it.
  void fetch(Text name, const OrtValue* target);

  /// A value for each fetch.
  std::vector<OrtValue> run();

 private:
  struct Fetch {
    int output;
    std::optional<DenseTensor> target;
  };

  void complete_feeds();

  std::shared_ptr<const LoadedModel> model_;
  std::shared_ptr<const Cancellation> cancellation_;
  std::vector<Data> feeds_;
  std::vector<Fetch> fetches_;
};

}  // namespace redpoll::ort
