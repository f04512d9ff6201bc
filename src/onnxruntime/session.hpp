#pragma once

#include "api/session.hpp"
#include "onnxruntime/job_queue.hpp"
#include "onnxruntime/options.hpp"

namespace redpoll::ort {

/// A model with its feeds and outputs as ONNX Runtime reports them.
struct LoadedModel {
  LoadedModel(std::unique_ptr<const Session> loaded, const OrtSessionOptions& options);

  const Metadata& metadata() const { return engine->metadata(); }
  std::span<const TensorInfo> inputs() const { return std::span(feeds).first(engine->inputs().size()); }
  std::span<const TensorInfo> initializers() const { return std::span(feeds).subspan(engine->inputs().size()); }

  std::unique_ptr<const Session> engine;
  std::vector<TensorInfo> feeds;
  std::vector<TensorInfo> outputs;
  bool has_fixed_sizes;  ///< If so, `feeds` allow less than the engine does.
};

struct OrtSession {
  std::shared_ptr<const LoadedModel> model;  ///< Runs in the background share it, since a callback may release this.
  JobQueue background;
};

}  // namespace redpoll::ort
