// redpoll._native: sessions. What needs no speed is in the Python package around it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/onnxruntime_terms.hpp"
#include "api/profile.hpp"
#include "api/session.hpp"
#include "base/error.hpp"
#include "common.hpp"
#include "import/outline.hpp"

#ifdef REDPOLL_WITH_COMMAND
#include "program.hpp"
#endif

namespace redpoll {
namespace {

std::vector<Data> feeds_from(const Session& session, nb::handle given, std::vector<nb::object>& held) {
  std::vector<Data> feeds(session.feeds().size());
  if (PyDict_Check(given.ptr())) {
    for (const auto [key, value] : nb::borrow<nb::dict>(given)) {
      std::string_view name;
      if (!nb::try_cast(key, name)) fail<InputError>("an input's name must be text, but is {}", nb::repr(key).c_str());
      if (const int index = session.input_index(name); index >= 0)
        feeds[index] = data_from(value, session.feeds()[index], held);
    }
  } else {
    session.expect_one_input();
    feeds[0] = data_from(given, session.inputs()[0], held);
  }
  return feeds;
}

nb::tuple run_profiled(const Session& session, nb::handle given) {
  std::vector<nb::object> held;
  const std::vector<Data> feeds = feeds_from(session, given, held);
  std::vector<StepProfile> steps;
  {
    const InEngine scope;
    steps = profile(session, feeds);
  }
  return describe_profile(steps);
}

nb::dict run(const Session& session, nb::handle given, std::optional<double> timeout,
             const Cancellation* cancellation) {
  std::vector<nb::object> held;
  const std::vector<Data> feeds = feeds_from(session, given, held);
  std::vector<Data> results;
  {
    const InEngine scope(timeout, cancellation);
    results = session.run(feeds);
  }
  nb::dict named;
  for (size_t i = 0; i < results.size(); ++i) named[session.outputs()[i].name.c_str()] = object_from(results[i]);
  return named;
}

// The content of bytes or of a mapped file, for as long as the object lives. Nothing for any other object.
std::optional<std::string_view> content_of(nb::handle source) {
  if (PyObject_CheckBuffer(source.ptr()) == 0) return std::nullopt;
  Py_buffer buffer;
  if (PyObject_GetBuffer(source.ptr(), &buffer, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const std::string_view content(static_cast<const char*>(buffer.buf), buffer.len);
  PyBuffer_Release(&buffer);
  return content;
}

// The fields of Outline by name, with its entries and steps as tuples.
nb::dict outline_of(nb::handle source, const std::string& signature, int64_t subgraph) {
  const Outline outline = read_outline({.bytes = content_of(source).value_or(""),
                                        .memory = MemoryBudget(0),
                                        .signature = signature,
                                        .subgraph = {{subgraph}}});
  nb::list tensors;
  for (const Outline::Entry& entry : outline.tensors)
    tensors.append(nb::make_tuple(describe_infos({entry.info})[0], entry.signature, entry.is_constant));
  nb::list steps;
  for (const Outline::Step& step : outline.steps)
    steps.append(nb::make_tuple(step.origin.op, step.inputs, step.outputs, step.omitted));
  nb::dict fields;
  fields["tensors"] = tensors;
  fields["steps"] = steps;
  fields["inputs"] = outline.inputs;
  fields["outputs"] = outline.outputs;
  fields["signatures"] = outline.signatures;
  fields["subgraph"] = outline.subgraph;
  fields["subgraphs"] = outline.subgraphs;
  return fields;
}

// The name of a tensor, the name of its type, and its shape.
using GivenType = std::tuple<std::string, std::string, std::vector<int64_t>>;

void open(Session* session, nb::handle source, int threads, size_t memory_limit,
          const std::vector<std::string>& outputs, bool plain, const std::string& signature, bool bfloats,
          const nb::dict& operators, bool maps, std::optional<int64_t> subgraph, const std::vector<GivenType>& given,
          const std::string& device, bool halves) {
  const Precision precision = halves ? Precision::kFloat16 : (bfloats ? Precision::kBFloat16 : Precision::kFloat32);
  const Options options{threads, memory_limit, outputs, signature, precision, operators_from(operators), maps, device};
  const Session::Mode mode = plain ? Session::Mode::kPlain : Session::Mode::kFast;
  std::optional<SubgraphRequest> request;
  if (subgraph) {
    request = {*subgraph};
    for (const auto& [name, dtype, shape] : given)
      request->given.push_back({name, dtype_named(dtype), {{shape.begin(), shape.end()}}});
  }
  if (const std::optional<std::string_view> content = content_of(source)) {
    const InEngine scope;
    new (session) Session(*content, options, mode, request);
    return;
  }
  std::filesystem::path path;
  if (!nb::try_cast(source, path)) throw nb::type_error("a model's source must be bytes or a valid path");
  const InEngine scope;
  new (session) Session(path, options, mode, false, request);
}

nb::dict resources_of(const Session& session) {
  nb::dict arrays;
  for (const auto& [name, tensor] : session.resources()) arrays[name.c_str()] = array_from(tensor);
  return arrays;
}

nb::list describe_devices() {
  nb::list rows;
  for (const DeviceInfo& device : devices()) rows.append(nb::make_tuple(device.name, device.kind, device.memory));
  return rows;
}

void translate(const std::exception_ptr& pointer, void* /*unused*/) {
  const auto raise = [](const char* type, const std::exception& error) {
    set_python_error(nb::module_::import_("redpoll._errors").attr(type), printable(error.what()));
  };
  try {
    std::rethrow_exception(pointer);
  } catch (const ModelError& error) {
    raise("ModelError", error);
  } catch (const UnsupportedError& error) {
    raise("UnsupportedError", error);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const LimitError& error) {
    raise("LimitError", error);
  } catch (const std::filesystem::filesystem_error& error) {
    // Python may have another C library, with an errno of its own.
    const std::string file = error.path1().string();
    const nb::object name = nb::steal(PyUnicode_DecodeFSDefaultAndSize(file.data(), std::ssize(file)));
    const nb::object failure = nb::handle(PyExc_OSError)(error.code().value(), error.code().message(), name);
    PyErr_SetObject(failure.type().ptr(), failure.ptr());
  }
}

#ifdef REDPOLL_WITH_COMMAND
int run_command(const std::vector<nb::bytes>& encoded) {
  std::vector<std::string> words;
  for (const nb::bytes& word : encoded) words.emplace_back(word.c_str(), word.size());
  return cli::run_program(words);
}
#endif

void define(nb::module_& module) {
  import_numpy();
  stop_engine_at_exit();
  nb::set_leak_warnings(false);  // A model that lives until exit is no leak.
  nb::register_exception_translator(translate);
  module.attr("version") = version();
  module.def("operators", known_operators);
  module.def("devices", describe_devices);
  module.def("outline", outline_of);
  module.def("honours_entry", honours_entry);
#ifdef REDPOLL_WITH_COMMAND
  module.def("run_command", run_command);
#endif
  nb::class_<Cancellation>(module, "Cancellation",
                           "Stops the runs that are given it with LimitError, whether they have begun or not.")
      .def(nb::init<>())
      .def("cancel", &Cancellation::cancel, "Any thread may call this. It cannot be undone.");
  nb::class_<Session>(module, "Session")
      .def("__init__", open, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg("operators") = nb::dict(), nb::arg("mmap") = false, nb::arg("subgraph") = nb::none(),
           nb::arg("given") = nb::list(), nb::arg("device") = "cpu", nb::arg("halves") = false)
      .def("metadata", [](const Session& session) { return describe_metadata(session.metadata().custom); })
      .def("standard_metadata", [](const Session& session) { return describe_metadata(session.metadata().standard); })
      .def("inputs", [](const Session& session) { return describe_infos(session.inputs()); })
      .def("outputs", [](const Session& session) { return describe_infos(session.outputs()); })
      .def("declared_feeds",
           [](const Session& session) { return describe_infos(as_declared(session, session.feeds())); })
      .def("declared_outputs",
           [](const Session& session) { return describe_infos(as_declared(session, session.outputs())); })
      .def("resources", resources_of)
      .def("steps", [](const Session& session) { return step_names(session.program()); })
      .def("reset_state", &Session::reset_state, nb::call_guard<InEngine>())
      .def("profile", run_profiled, nb::arg("feeds").none())
      .def("run", run, nb::arg("feeds").none(), nb::arg("timeout") = nb::none(), nb::arg("cancellation") = nb::none());
  define_gguf(module);
  define_language(module);
}

}  // namespace

nb::list describe_infos(const std::vector<TensorInfo>& infos) {
  nb::list rows;
  for (const TensorInfo& info : infos) {
    nb::list shape;
    for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>()))
      std::visit([&](const auto& extent) { shape.append(extent); }, dimension);
    const auto& q = info.quantization;
    rows.append(
        nb::make_tuple(info.name, numpy_dtype(info.dtype), info.shape ? nb::object(nb::tuple(shape)) : nb::none(),
                       q ? nb::object(nb::make_tuple(q->scales, q->zero_points, q->axis, q->block_size)) : nb::none(),
                       info.is_sequence, info.is_optional, numpy_dtype(info.key_dtype)));
  }
  return rows;
}

nb::dict describe_metadata(const std::map<std::string, std::string>& entries) {
  nb::dict pairs;
  for (const auto& [key, value] : entries)
    pairs[printable(key).c_str()] = is_text(value) ? nb::cast(value) : nb::bytes(value.data(), value.size());
  return pairs;
}

nb::tuple describe_profile(const std::vector<StepProfile>& steps) {
  nb::list rows;
  for (const StepProfile& s : steps) {
    rows.append(nb::make_tuple(s.op, s.kernel, s.nodes, s.shapes, s.note, s.start, s.seconds, s.share_of_ceiling,
                               s.is_memory_bound, s.is_on_gpu, s.fallback));
  }
  return nb::make_tuple(rows, profile_table(steps), chrome_trace(steps));
}

}  // namespace redpoll

NB_MODULE(_native, module) { redpoll::define(module); }
