// Custom operators that are written in Python. The engine runs without the GIL, so each call takes it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/error.hpp"
#include "base/memory.hpp"
#include "common.hpp"

namespace redpoll {
namespace {

// What an operator last raised, while the engine's error is on its way to the caller, who is on the same thread.
thread_local PyObject* pending_cause = nullptr;

template <class Action>
auto in_python(const Action& action) {
  const InPython locked;
  Py_CLEAR(pending_cause);  // An importer may try again after a failure, as with fixed sizes.
  try {
    return call_python(action);
  } catch (const nb::python_error& error) {
    nb::steal(std::exchange(pending_cause, nb::borrow(error.value()).release().ptr()));
    throw std::runtime_error(text("{}: {}", nb::inst_name(error.value()).c_str(), nb::str(error.value()).c_str()));
  }
}

// Python may keep the array, so it must own its elements. Other steps read them too.
nb::object lasting_array(const Tensor& tensor) {
  nb::object array = array_from(tensor.dtype() == DType::kString ? tensor : MemoryBudget(0).keep(tensor));
  array.attr("flags").attr("writeable") = false;
  return array;
}

nb::dict attribute_arrays(const AttributeMap& attributes) {
  nb::dict arrays;
  for (const auto& [name, tensor] : attributes) arrays[name.c_str()] = lasting_array(tensor);
  return arrays;
}

class PythonOperator final : public CustomOperator {
 public:
  explicit PythonOperator(nb::handle adapter) : adapter_(adapter) {}

  std::vector<TensorInfo> shape_rule(std::span<const std::optional<TensorInfo>> inputs,
                                     const AttributeMap& attributes) const override {
    using Row = std::pair<std::string, std::optional<std::vector<Dimension>>>;
    return in_python([&] {
      nb::list rows;
      for (const auto& input : inputs) rows.append(input ? nb::object(describe_infos({*input})[0]) : nb::none());
      std::vector<TensorInfo> outputs;
      for (const Row& row : nb::cast<std::vector<Row>>(call("shape_rule", rows, attributes)))
        outputs.push_back({{}, dtype_named(row.first), row.second});
      return outputs;
    });
  }

  std::vector<Tensor> kernel(std::span<const std::optional<Tensor>> inputs,
                             const AttributeMap& attributes) const override {
    using Row = std::pair<std::string, nb::object>;
    return in_python([&] {
      nb::list arrays;
      for (const auto& input : inputs) arrays.append(input ? lasting_array(*input) : nb::none());
      std::vector<Tensor> outputs;
      std::vector<nb::object> held;
      for (const Row& row : nb::cast<std::vector<Row>>(call("kernel", arrays, attributes))) {
        const Data output = data_from(row.second, {"result", dtype_named(row.first)}, held);
        outputs.push_back(MemoryBudget(0).keep(output.tensor()));
      }
      return outputs;
    });
  }

 private:
  nb::object call(const char* method, const nb::list& inputs, const AttributeMap& attributes) const {
    const nb::object function = adapter_.attr(method);
    const nb::tuple arguments = nb::make_tuple(inputs, attribute_arrays(attributes));
    nb::object result = nb::steal(call_python([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); }));
    if (!result) throw nb::python_error();
    return result;
  }

  // Borrowed from the Model that holds the session. The garbage collector could not see a reference from here, and so
  // would never free an operator that refers to its model.
  nb::handle adapter_;
};

}  // namespace

CustomOperators operators_from(const nb::dict& adapters) {
  CustomOperators operators;
  for (const auto [name, adapter] : adapters)
    operators[nb::cast<std::string>(name)] = std::make_shared<PythonOperator>(adapter);
  return operators;
}

void set_python_error(nb::handle type, const std::string& message) {
  nb::object cause = nb::steal(std::exchange(pending_cause, nullptr));
  // KeyboardInterrupt and SystemExit are no failures of the operator.
  if (cause && PyErr_GivenExceptionMatches(cause.ptr(), PyExc_Exception) == 0)
    return PyErr_SetObject(cause.type().ptr(), cause.ptr());
  const nb::object error = type(message);
  if (cause) PyException_SetCause(error.ptr(), cause.release().ptr());
  PyErr_SetObject(type.ptr(), error.ptr());
}

}  // namespace redpoll
