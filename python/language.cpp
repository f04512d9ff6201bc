// Language models in redpoll._native.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "api/decoder.hpp"
#include "api/profile.hpp"
#include "common.hpp"

namespace redpoll {
namespace {

using Tokens = std::vector<Token>;

void open_decoder(Decoder* decoder, const std::filesystem::path& path, int threads, int64_t context,
                  size_t memory_limit, bool maps, bool plain, const std::string& device, bool halves) {
  const InEngine scope;
  new (decoder) Decoder(
      path, {threads, context, memory_limit, maps, device, halves ? Precision::kFloat16 : Precision::kFloat32}, plain);
}

nb::list step_sequences(const Decoder& decoder, const std::vector<std::pair<DecoderSequence*, Tokens>>& pairs,
                        std::optional<double> timeout, const Cancellation* cancellation) {
  std::vector<Decoder::Step> steps;
  steps.reserve(pairs.size());
  for (const auto& [sequence, tokens] : pairs) steps.push_back({sequence, tokens});
  std::vector<Tensor> results;
  {
    const InEngine scope(timeout, cancellation);
    results = decoder.step(steps);
  }
  nb::list arrays;
  for (const Tensor& logits : results) arrays.append(array_from(logits));
  return arrays;
}

nb::tuple append_profiled(DecoderSequence& sequence, const Tokens& tokens) {
  std::vector<StepProfile> steps;
  {
    const InEngine scope;
    const Decoder& decoder = sequence.decoder();
    steps = profile(decoder.backend(), [&] { decoder.step(std::array{Decoder::Step{&sequence, tokens}}); });
  }
  return describe_profile(steps);
}

}  // namespace

void define_language(nb::module_& module) {
  nb::class_<Decoder>(module, "Decoder")
      .def("__init__", open_decoder, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("plain") = false,
           nb::arg("device") = "cpu", nb::arg("halves") = false)
      .def("path", [](const Decoder& decoder) { return nb::str(nb::cast(decoder.path())); })
      .def("vocabulary", &Decoder::vocabulary)
      .def("context", &Decoder::context)
      .def("metadata", [](const Decoder& decoder) { return describe_metadata(decoder.metadata()); })
      .def("batching",
           [](const Decoder& decoder) {
             return std::array{"ragged", "padded", "none"}.at(static_cast<size_t>(decoder.info().batching));
           })
      .def("steps", [](const Decoder& decoder) { return step_names(decoder.program()); })
      .def("step", step_sequences, nb::arg(), nb::arg().none(), nb::arg().none());
  nb::class_<DecoderSequence>(module, "DecoderSequence")
      .def(nb::init<std::shared_ptr<Decoder>>())
      .def("size", &DecoderSequence::size)
      .def("truncate", &DecoderSequence::truncate)
      .def("copy", &DecoderSequence::copy)
      .def("profile", append_profiled);
}

}  // namespace redpoll
