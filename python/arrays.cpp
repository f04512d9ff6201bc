// Between the engine's data and Python's: numpy arrays, lists and dicts.
#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <map>

#include "api/feeds.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/strings.hpp"
#include "common.hpp"

namespace redpoll {
namespace {

// Bytes that are no UTF-8 survive the way to a str and back.
constexpr const char* kLosslessErrors = "surrogateescape";

// numpy's descriptor of a type. They are looked up on first use, so most programs never import ml_dtypes.
PyArray_Descr* descriptor_of(DType dtype) {
  static std::array<PyArray_Descr*, kDTypeCount> descriptors{};
  PyArray_Descr*& descriptor = descriptors.at(static_cast<size_t>(dtype));
  if (descriptor == nullptr && dtype == DType::kString) descriptor = PyArray_DescrFromType(NPY_OBJECT);
  if (descriptor == nullptr) {
    const nb::module_ numpy = nb::module_::import_("numpy");
    const std::string name(name_of(dtype));
    const bool is_builtin = dtype <= DType::kBool && dtype != DType::kBFloat16;
    nb::object type = numpy.attr("dtype")(
        is_builtin ? nb::cast(name)
                   : nb::getattr(call_python([] { return nb::module_::import_("ml_dtypes"); }), name.c_str()));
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
  Py_INCREF(reinterpret_cast<PyObject*>(descriptor));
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

Tensor strings_from(nb::handle object, const TensorInfo& input) {
  const nb::object dense = nb::steal(PyArray_FROM_OTF(object.ptr(), NPY_OBJECT, NPY_ARRAY_IN_ARRAY));
  if (!dense) fail<InputError>("input '{}' is no array: {}", input.name, nb::str(nb::python_error().value()).c_str());
  auto* array = reinterpret_cast<PyArrayObject*>(dense.ptr());
  std::vector<nb::object> encoded;
  std::vector<std::string_view> strings;
  for (PyObject* item : std::span(static_cast<PyObject**>(PyArray_DATA(array)), PyArray_SIZE(array))) {
    if (PyUnicode_Check(item)) {
      item = encoded.emplace_back(nb::steal(PyUnicode_AsEncodedString(item, "utf-8", kLosslessErrors))).ptr();
      if (item == nullptr)
        fail<InputError>("input '{}' is no text: {}", input.name, nb::str(nb::python_error().value()).c_str());
    }
    if (!PyBytes_Check(item)) {
      fail<InputError>("input '{}' must hold strings, but its element {} is of type {}", input.name, strings.size(),
                       nb::inst_name(item).c_str());
    }
    strings.emplace_back(PyBytes_AsString(item), PyBytes_Size(item));
  }
  return Tensor::from_strings(strings, {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)});
}

// Borrows the elements, of the object itself or of a dense copy. Either is kept alive in `held`.
Tensor tensor_from(nb::handle object, const TensorInfo& input, std::vector<nb::object>& held) {
  if (input.dtype == DType::kString) return strings_from(object, input);
  const nb::object source = call_python([&] { return source_of(object, input); });
  PyObject* dense = call_python([&] {
    return PyArray_CheckFromAny(source.ptr(), nullptr, 0, 0, NPY_ARRAY_IN_ARRAY | NPY_ARRAY_NOTSWAPPED, nullptr);
  });
  if (dense == nullptr)
    fail<InputError>("input '{}' is no array: {}", input.name, nb::str(nb::python_error().value()).c_str());
  auto* array = reinterpret_cast<PyArrayObject*>(held.emplace_back(nb::steal(dense)).ptr());
  return {dtype_of_array(array, input),
          {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)},
          PyArray_DATA(array)};
}

Map map_from(nb::handle object, const TensorInfo& input, std::vector<nb::object>& held) {
  // ONNX Runtime also takes a list that holds the one map.
  const nb::object map = PyList_Check(object.ptr()) && nb::len(object) == 1 ? object[0] : nb::borrow(object);
  if (!PyDict_Check(map.ptr())) fail<InputError>("input '{}' must be a dict: a {}", input.name, describe_type(input));
  return {tensor_from(nb::borrow<nb::dict>(map).keys(), {input.name, input.key_dtype}, held),
          tensor_from(nb::borrow<nb::dict>(map).values(), {input.name, input.dtype}, held)};
}

nb::object dicts_from(const Map& map) {
  const nb::list keys(array_from(map.keys).attr("tolist")());
  const auto zipped = [&](nb::handle values) {
    nb::dict entries;
    for (size_t i = 0; i < keys.size(); ++i) entries[keys[i]] = nb::borrow<nb::list>(values)[i];
    return entries;
  };
  nb::list rows(array_from(map.values).attr("tolist")());
  if (map.values.shape().size() == 1) return zipped(rows);
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = zipped(rows[i]);
  return {rows};
}

nb::object string_array_from(const Tensor& tensor) {
  const TensorRef strings(tensor);
  nb::object array = nb::steal(PyArray_SimpleNew(strings.rank(), tensor.shape().data(), NPY_OBJECT));
  if (!array) throw nb::python_error();
  auto* items = static_cast<PyObject**>(PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr())));
  for (int64_t i = 0; i < strings.count(); ++i) {
    const std::string_view string = string_at(strings, i);
    items[i] = PyUnicode_DecodeUTF8(string.data(), std::ssize(string), kLosslessErrors);
    if (items[i] == nullptr) throw nb::python_error();
  }
  return array;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

nb::object numpy_dtype(std::optional<DType> dtype) {
  return dtype ? nb::borrow(reinterpret_cast<PyObject*>(descriptor_of(*dtype))) : nb::none();
}

DType dtype_named(const std::string& name) {
  for (int code = 0; code < kDTypeCount; ++code) {
    if (name_of(static_cast<DType>(code)) == name) return static_cast<DType>(code);
  }
  fail<InputError>("Redpoll has no type {}", name);
}

nb::object array_from(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return string_array_from(tensor);
  return array_over(tensor.dtype(), tensor.shape(), nullptr, tensor.data(), tensor.owner());
}

Data data_from(nb::handle object, const TensorInfo& input, std::vector<nb::object>& held) {
  if (object.is_none()) return {};
  if (input.key_dtype) return map_from(object, input, held);
  if (!input.is_sequence || !(PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())))
    return tensor_from(object, input, held);
  std::vector<Tensor> items;
  for (const nb::handle item : object) items.push_back(tensor_from(item, input, held));
  return items;
}

nb::object object_from(const Data& data) {
  if (data.is_none()) return nb::none();
  if (data.is_tensor()) return array_from(data.tensor());
  if (data.is_map()) return dicts_from(data.map());
  nb::list items;
  for (const Tensor& item : data.sequence()) items.append(array_from(item));
  return {items};
}

}  // namespace redpoll
