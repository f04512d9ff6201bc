// redpoll._native: sessions and numpy arrays. What needs no speed is in the Python package around it.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <array>

#include "api/profile.hpp"
#include "api/session.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "common.hpp"
#include "import/outline.hpp"

namespace redpoll {
namespace {

// numpy's descriptor of a type. They are looked up on first use, so most programs never import ml_dtypes.
PyArray_Descr* descriptor_of(DType dtype) {
  static std::array<PyArray_Descr*, kDTypeCount> descriptors{};
  PyArray_Descr*& descriptor = descriptors.at(static_cast<size_t>(dtype));
  if (descriptor == nullptr) {
    const nb::module_ numpy = nb::module_::import_("numpy");
    const std::string name(name_of(dtype));
    const bool is_builtin = dtype <= DType::kBool && dtype != DType::kBFloat16;
    nb::object type =
        numpy.attr("dtype")(is_builtin ? nb::cast(name) : nb::getattr(nb::module_::import_("ml_dtypes"), name.c_str()));
    descriptor = reinterpret_cast<PyArray_Descr*>(type.release().ptr());
  }
  return descriptor;
}

// The array shares the elements, and keeps their owner alive. Null strides are those of a dense array.
nb::object array_over(DType dtype, std::span<const int64_t> shape, const npy_intp* strides, const void* data,
                      std::shared_ptr<void> owner) {
  static_assert(sizeof(npy_intp) == sizeof(int64_t));
  PyArray_Descr* descriptor = descriptor_of(dtype);
  nb::capsule keeper(new std::shared_ptr<void>(std::move(owner)),
                     [](void* held) noexcept { delete static_cast<std::shared_ptr<void>*>(held); });
  Py_INCREF(descriptor);
  nb::object array = nb::steal(PyArray_NewFromDescr(&PyArray_Type, descriptor, static_cast<int>(shape.size()),
                                                    reinterpret_cast<const npy_intp*>(shape.data()), strides,
                                                    const_cast<void*>(data), NPY_ARRAY_WRITEABLE, nullptr));
  if (!array || PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), keeper.release().ptr()) != 0)
    throw nb::python_error();
  return array;
}

DType dtype_of_array(PyArrayObject* array, const TensorInfo& input) {
  if (input.dtype && PyArray_EquivTypes(PyArray_DESCR(array), descriptor_of(*input.dtype)) != 0) return *input.dtype;
  fail<InputError>("input '{}' must be {}, but is {}{}", input.name, describe_type(input),
                   nb::str(nb::handle(reinterpret_cast<PyObject*>(PyArray_DESCR(array)))).c_str(),
                   to_string(std::vector<int64_t>(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array))));
}

// A numpy view of what speaks DLPack. numpy's own from_dlpack knows no bfloat16.
nb::object view_of(nb::handle object, const TensorInfo& input) {
  using Foreign = nb::ndarray<nb::ro, nb::device::cpu>;
  static const std::map<int, std::string_view> kinds{{0, "int"}, {1, "uint"}, {2, "float"}, {4, "bfloat"}, {6, "bool"}};
  Foreign foreign;
  if (!nb::try_cast(object, foreign, false))
    fail<InputError>("input '{}' is no tensor in the processor's memory", input.name);
  const auto kind = kinds.find(foreign.dtype().code);
  const std::string name =
      kind == kinds.end() ? "" : (kind->second == "bool" ? "bool" : text("{}{}", kind->second, foreign.dtype().bits));
  int code = 0;
  while (code <= static_cast<int>(DType::kBool) && name_of(static_cast<DType>(code)) != name) ++code;
  if (code > static_cast<int>(DType::kBool))
    fail<InputError>("input '{}' has a type that Redpoll cannot take through DLPack", input.name);
  std::vector<npy_intp> strides;
  for (size_t axis = 0; axis < foreign.ndim(); ++axis)
    strides.push_back(foreign.stride(axis) * static_cast<npy_intp>(foreign.itemsize()));
  return array_over(static_cast<DType>(code), {foreign.shape_ptr(), foreign.ndim()}, strides.data(), foreign.data(),
                    std::make_shared<Foreign>(foreign));
}

// What numpy can make an array of, with no copy where the object has memory to share.
nb::object source_of(nb::handle object, const TensorInfo& input) {
  PyObject* raw = object.ptr();
  if (PyArray_Check(raw)) return nb::borrow(object);
  if (PyBytes_Check(raw)) return nb::steal(PyMemoryView_FromObject(raw));
  // Python's own numbers and lists have no element type, so they take the input's if that keeps their values.
  if (PyList_Check(raw) || PyTuple_Check(raw) || PyFloat_CheckExact(raw) || PyLong_Check(raw)) {
    const nb::handle dtype(reinterpret_cast<PyObject*>(descriptor_of(input.dtype.value_or(DType::kFloat32))));
    return nb::module_::import_("redpoll._model").attr("typed_array")(object, input.name, dtype);
  }
  return nb::hasattr(object, "__dlpack__") ? view_of(object, input) : nb::borrow(object);
}

// Borrows the elements, of the object itself or of a dense copy. Either is kept alive in `held`.
Tensor tensor_from(nb::handle object, const TensorInfo& input, std::vector<nb::object>& held) {
  const nb::object source = source_of(object, input);
  PyObject* dense =
      PyArray_CheckFromAny(source.ptr(), nullptr, 0, 0, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_NOTSWAPPED, nullptr);
  if (dense == nullptr)
    fail<InputError>("input '{}' is no array: {}", input.name, nb::str(nb::python_error().value()).c_str());
  auto* array = reinterpret_cast<PyArrayObject*>(held.emplace_back(nb::steal(dense)).ptr());
  return {dtype_of_array(array, input),
          {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)},
          PyArray_DATA(array)};
}

Data data_from(nb::handle object, const TensorInfo& input, std::vector<nb::object>& held) {
  if (object.is_none()) return {};
  if (!input.is_sequence || !(PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())))
    return tensor_from(object, input, held);
  std::vector<Tensor> items;
  for (const nb::handle item : object) items.push_back(tensor_from(item, input, held));
  return items;
}

nb::object object_from(const Data& data) {
  if (data.is_none()) return nb::none();
  if (data.is_tensor()) return array_from(data.tensor());
  nb::list items;
  for (const Tensor& item : data.sequence()) items.append(array_from(item));
  return {items};
}

std::vector<Data> feeds_from(const Session& session, nb::handle given, std::vector<nb::object>& held) {
  std::vector<Data> feeds(session.inputs().size());
  if (PyDict_Check(given.ptr())) {
    for (const auto [key, value] : nb::borrow<nb::dict>(given)) {
      std::string_view name;
      if (!nb::try_cast(key, name)) fail<InputError>("an input's name must be text, but is {}", nb::repr(key).c_str());
      if (const int index = session.input_index(name); index >= 0)
        feeds[index] = data_from(value, session.inputs()[index], held);
    }
  } else {
    session.expect_one_input();
    feeds[0] = data_from(given, session.inputs()[0], held);
  }
  return feeds;
}

// Runs Python's signal handlers, of which the one for Ctrl-C raises KeyboardInterrupt.
void handle_signals() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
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

// The fields of TensorInfo, in order.
nb::list describe(const std::vector<TensorInfo>& infos) {
  nb::list rows;
  for (const TensorInfo& info : infos) {
    nb::list shape;
    for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>()))
      std::visit([&](const auto& extent) { shape.append(extent); }, dimension);
    const auto& q = info.quantization;
    rows.append(nb::make_tuple(
        info.name, info.dtype ? nb::borrow(reinterpret_cast<PyObject*>(descriptor_of(*info.dtype))) : nb::none(),
        info.shape ? nb::object(nb::tuple(shape)) : nb::none(),
        q ? nb::object(nb::make_tuple(q->scales, q->zero_points, q->axis, q->block_size)) : nb::none(),
        info.is_sequence, info.is_optional));
  }
  return rows;
}

// `source` is a path or bytes.
template <class Result>
Result read_from(nb::handle source, const std::string& signature, Result (*read)(const ModelSource&)) {
  if (nb::bytes bytes; nb::try_cast(source, bytes))
    return read({{bytes.c_str(), bytes.size()}, nullptr, {}, {}, MemoryBudget(0), signature});
  const auto path = nb::cast<std::filesystem::path>(source);
  const MappedFile file(path);
  return read({file.bytes(), &file, path, {}, MemoryBudget(0), signature});
}

// The standard entries and the custom ones, each a list of pairs of bytes.
nb::tuple metadata_of(nb::handle source) {
  const Metadata metadata = read_from(source, "", read_metadata);
  const auto pairs = [](const std::map<std::string, std::string>& entries) {
    nb::list rows;
    for (const auto& [key, value] : entries)
      rows.append(nb::make_tuple(nb::bytes(key.data(), key.size()), nb::bytes(value.data(), value.size())));
    return rows;
  };
  return nb::make_tuple(pairs(metadata.standard), pairs(metadata.custom));
}

// Each tensor with its signature, the inputs, the outputs, the tensors that nodes compute, and the signatures' names.
nb::tuple outline_of(nb::handle source, const std::string& signature) {
  const Outline outline = read_from(source, signature, read_outline);
  nb::list tensors;
  for (const Outline::Entry& entry : outline.tensors)
    tensors.append(nb::make_tuple(describe({entry.info})[0], entry.signature));
  std::vector<size_t> computed;
  for (const Outline::Step& step : outline.steps)
    computed.insert(computed.end(), step.outputs.begin(), step.outputs.end());
  return nb::make_tuple(tensors, outline.inputs, outline.outputs, computed, outline.signatures);
}

template <class Source>
void open(Session* session, const Source& source, int threads, size_t memory_limit,
          const std::vector<std::string>& outputs, bool plain, const std::string& signature, bool bfloats) {
  const InEngine scope;
  new (session)
      Session(source, {threads, memory_limit, outputs, signature, bfloats ? Precision::kBFloat16 : Precision::kFloat32},
              plain ? Session::Mode::kPlain : Session::Mode::kFast);
}

void translate(const std::exception_ptr& pointer, void* /*unused*/) {
  const auto raise = [](const char* type, const std::exception& error) {
    PyErr_SetString(nb::module_::import_("redpoll._errors").attr(type).ptr(), printable(error.what()).c_str());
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
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
  }
}

void define(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::set_leak_warnings(false);  // A model that lives until exit is no leak.
  nb::register_exception_translator(translate);
  module.attr("version") = version();
  module.def("operators", known_operators);
  module.def("metadata", metadata_of);
  module.def("outline", outline_of);
  nb::class_<Cancellation>(module, "Cancellation",
                           "Stops the runs that are given it with LimitError, whether they have begun or not.")
      .def(nb::init<>())
      .def("cancel", &Cancellation::cancel, "Any thread may call this. It cannot be undone.");
  nb::class_<Session>(module, "Session")
      .def("__init__",
           [](Session* session, const nb::bytes& bytes, int threads, size_t limit,
              const std::vector<std::string>& outputs, bool plain, const std::string& signature, bool bfloats) {
             open(session, std::string_view(bytes.c_str(), bytes.size()), threads, limit, outputs, plain, signature,
                  bfloats);
           })
      .def("__init__", open<std::filesystem::path>)
      .def("inputs", [](const Session& session) { return describe(session.inputs()); })
      .def("outputs", [](const Session& session) { return describe(session.outputs()); })
      .def("steps", [](const Session& session) { return step_names(session.program()); })
      .def("has_state", &Session::has_state)
      .def("reset_state", &Session::reset_state, nb::call_guard<InEngine>())
      .def("profile", run_profiled, nb::arg("feeds").none())
      .def("run", run, nb::arg("feeds").none(), nb::arg("timeout") = nb::none(), nb::arg("cancellation") = nb::none());
  define_gguf(module);
  define_language(module);
}

}  // namespace

InEngine::InEngine(std::optional<double> timeout, const Cancellation* cancellation)
    : watch({std::optional<std::chrono::duration<double>>(timeout), cancellation}, handle_signals) {}

nb::object array_from(const Tensor& tensor) {
  return array_over(tensor.dtype(), tensor.shape(), nullptr, tensor.data(), tensor.owner());
}

nb::tuple describe_profile(const std::vector<StepProfile>& steps) {
  nb::list rows;
  for (const StepProfile& s : steps) {
    rows.append(nb::make_tuple(s.op, s.kernel, s.nodes, s.shapes, s.note, s.start, s.seconds, s.share_of_ceiling,
                               s.is_memory_bound));
  }
  return nb::make_tuple(rows, profile_table(steps), chrome_trace(steps));
}

}  // namespace redpoll

NB_MODULE(_native, module) { redpoll::define(module); }
