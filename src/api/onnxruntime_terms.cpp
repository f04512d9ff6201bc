#include "api/onnxruntime_terms.hpp"

#include <algorithm>

namespace redpoll {
namespace {

// ONNX Runtime's CPU build reads no keys but those with these beginnings. The rest are for other providers, or are the
// program's own.
constexpr std::string_view kMeaningfulKeys[] = {"ep.context_enable", "mlas.", "optimization.", "session."};

// The beginnings of those that affect nothing but speed, memory, logging or saving.
constexpr std::string_view kTuningKeys[] = {
    "mlas.disable_kleidiai",
    "mlas.kleidiai.",
    "mlas.nchwc_",
    "optimization.constant_folding_",
    "optimization.disable_specified_optimizers",
    "optimization.minimal_build_optimizations",
    "session.allow_released_opsets_only",
    "session.disable_aot_function_inlining",
    "session.disable_model_compile",
    "session.disable_prepacking",
    "session.disable_qdq_constant_folding",
    "session.dynamic_block_base",
    "session.external_data_loader.",
    "session.force_spinning_stop",
    "session.graph_optimizations_loop_level",
    "session.inter_op",
    "session.intra_op",
    "session.optimized_model_",
    "session.prepack.",
    "session.qdqisint8allowed",
    "session.save_",
    "session.strict_",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
    "session.use_external_initializer_file_buffers_directly",
    "session.use_memory_mapped_ort_model",
    "session.use_ort_model_bytes_",
};

// Those that affect results, with the value that describes what Redpoll does.
constexpr std::pair<std::string_view, std::string_view> kFixedEntries[] = {
    {"ep.context_enable", "0"},
    {"mlas.enable_gemm_fastmath_arm64_bfloat16", "0"},
    {"mlas.use_lut_gemm", "0"},
    {"optimization.enable_cast_chain_elimination", "0"},
    {"optimization.enable_gelu_approximation", "0"},
    {"session.disable_cpu_ep_fallback", "0"},
    {"session.disable_quant_qdq", "0"},
    {"session.enable_quant_qdq_cleanup", "0"},
    {"session.load_model_format", "ONNX"},
    {"session.set_denormal_as_zero", "1"},
    {"session.x64quantprecision", "1"},
};

}  // namespace

bool honours_entry(std::string_view key, std::string_view value) {
  const auto begins_key = [&](std::string_view start) { return key.starts_with(start); };
  return std::ranges::none_of(kMeaningfulKeys, begins_key) || std::ranges::any_of(kTuningKeys, begins_key) ||
         std::ranges::count(kFixedEntries, std::pair(key, value)) > 0;
}

std::vector<TensorInfo> as_declared(const Session& session, std::vector<TensorInfo> infos) {
  std::map<std::string_view, std::span<const Dimension>> declared;
  std::set<Dimension> named;
  for (const TensorInfo& info : session.declared()) {
    if (!info.shape) continue;
    declared[info.name] = *info.shape;
    named.insert(info.shape->begin(), info.shape->end());
  }
  const Dimension unknown = "";
  for (TensorInfo& info : infos) {
    const std::span<const Dimension> said = declared[info.name];
    if (!info.shape && !said.empty()) info.shape.emplace(said.begin(), said.end());
    for (size_t axis = 0; info.shape && axis < info.shape->size(); ++axis) {
      Dimension& extent = (*info.shape)[axis];
      if (std::holds_alternative<int64_t>(extent)) continue;
      if (said.size() == info.shape->size() && said[axis] != unknown) {
        extent = said[axis];
      } else if (!named.contains(extent)) {
        extent = unknown;
      }
    }
  }
  return infos;
}

}  // namespace redpoll
