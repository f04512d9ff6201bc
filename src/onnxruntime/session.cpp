#include "onnxruntime/session.hpp"

#include "api/onnxruntime_terms.hpp"
#include "onnxruntime/allocator.hpp"
#include "onnxruntime/environment.hpp"
#include "onnxruntime/status.hpp"
#include "onnxruntime/type_info.hpp"

namespace redpoll::ort {
namespace {

std::vector<TensorInfo> with_sizes(std::vector<TensorInfo> infos, const std::map<std::string, int64_t>& sizes) {
  for (TensorInfo& info : infos) {
    if (!info.shape) continue;
    for (Dimension& dimension : *info.shape) {
      const auto* name = std::get_if<std::string>(&dimension);
      if (name != nullptr && sizes.contains(*name)) dimension = sizes.at(*name);
    }
  }
  return infos;
}

using Loader = FunctionRef<std::unique_ptr<Session>(const Options&)>;

OrtSession* open_session(const OrtEnv& env, const OrtSessionOptions& options, std::string_view source, Loader load) {
  if (options.uses_global_pool && !env.global_pool)
    throw Failure(ErrorCode::kFail, "the session has no threads of its own, and the environment has no global pool");
  const int threads = options.uses_global_pool ? env.global_pool->threads : options.threads;
  auto model = std::make_shared<const LoadedModel>(load({.threads = std::max(threads, 0)}), options);
  const int used = model->engine->threads();
  log_line(text("opened {} with threads={}", printable(source), used));
  return new OrtSession{std::move(model), JobQueue(used)};
}

const TensorInfo& info_at(std::span<const TensorInfo> infos, size_t index) {
  if (index >= infos.size())
    throw Failure(ErrorCode::kFail, text("there is no number {} among {}", index, infos.size()));
  return infos[index];
}

void list_memory(std::span<const TensorInfo> infos, std::span<const OrtMemoryInfo*> out) {
  if (out.size() != infos.size()) fail<InputError>("there are {} of them, not {}", infos.size(), out.size());
  for (const OrtMemoryInfo*& memory : out) AllocatorGetInfo(default_allocator(), memory);
}

}  // namespace

LoadedModel::LoadedModel(std::unique_ptr<const Session> loaded, const OrtSessionOptions& options)
    : engine(std::move(loaded)),
      feeds(with_sizes(as_declared(*engine, engine->feeds()), options.fixed_sizes)),
      outputs(with_sizes(as_declared(*engine, engine->outputs()), options.fixed_sizes)),
      has_fixed_sizes(!options.fixed_sizes.empty()) {}

void CreateSession(const OrtEnv& env, Path path, const OrtSessionOptions* options, OrtSession*& out) {
  out = open_session(env, options != nullptr ? *options : OrtSessionOptions(), path.string(),
                     [&](const Options& own) { return std::make_unique<Session>(path, own); });
}

void CreateSessionFromArray(const OrtEnv& env, const void* data, size_t size, const OrtSessionOptions* options,
                            OrtSession*& out) {
  const std::span bytes = list_of(static_cast<const char*>(data), size);
  const char* folder = options != nullptr ? value_at(options->entries, kDataFolderKey) : nullptr;
  out = open_session(env, options != nullptr ? *options : OrtSessionOptions(), text("{} bytes", size),
                     [&](const Options& own) {
                       return std::make_unique<Session>(Text(bytes.data(), size), own, Session::Mode::kFast,
                                                        std::nullopt, folder != nullptr ? folder : "");
                     });
}

// Each session packs its own weights.
void CreatePrepackedWeightsContainer(Prepacked*& out) { out = new Prepacked; }

void CreateSessionWithPrepackedWeightsContainer(const OrtEnv& env, Path path, const OrtSessionOptions* options,
                                                Prepacked* /*container*/, OrtSession*& out) {
  CreateSession(env, path, options, out);
}

void CreateSessionFromArrayWithPrepackedWeightsContainer(const OrtEnv& env, const void* data, size_t size,
                                                         const OrtSessionOptions* options, Prepacked* /*container*/,
                                                         OrtSession*& out) {
  CreateSessionFromArray(env, data, size, options, out);
}

void SessionGetInputCount(const OrtSession& session, size_t& out) { out = session.model->inputs().size(); }
void SessionGetOutputCount(const OrtSession& session, size_t& out) { out = session.model->outputs.size(); }
void SessionGetOverridableInitializerCount(const OrtSession& session, size_t& out) {
  out = session.model->initializers().size();
}

void SessionGetInputName(const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
  out = allocate_text(allocator, info_at(session.model->inputs(), index).name).release();
}

void SessionGetOutputName(const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
  out = allocate_text(allocator, info_at(session.model->outputs, index).name).release();
}

void SessionGetOverridableInitializerName(const OrtSession& session, size_t index, OrtAllocator& allocator,
                                          char*& out) {
  out = allocate_text(allocator, info_at(session.model->initializers(), index).name).release();
}

void SessionGetInputTypeInfo(const OrtSession& session, size_t index, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(type_info_of(info_at(session.model->inputs(), index)));
}

void SessionGetOutputTypeInfo(const OrtSession& session, size_t index, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(type_info_of(info_at(session.model->outputs, index)));
}

void SessionGetOverridableInitializerTypeInfo(const OrtSession& session, size_t index, OrtTypeInfo*& out) {
  out = new OrtTypeInfo(type_info_of(info_at(session.model->initializers(), index)));
}

void SessionGetMemoryInfoForInputs(const OrtSession& session, const OrtMemoryInfo** out, size_t count) {
  list_memory(session.model->inputs(), list_of(out, count));
}

void SessionGetMemoryInfoForOutputs(const OrtSession& session, const OrtMemoryInfo** out, size_t count) {
  list_memory(session.model->outputs, list_of(out, count));
}

// The name of a profile's file, which is empty where profiling is off.
void SessionEndProfiling(OrtSession& /*session*/, OrtAllocator& allocator, char*& out) {
  out = allocate_text(allocator, "").release();
}

}  // namespace redpoll::ort
