// What the files of redpoll._native share.
#pragma once

#include <nanobind/nanobind.h>
#include <redpoll/redpoll.hpp>

#include "interpreter.hpp"

namespace redpoll {

void import_numpy();

/// None for an absent type, and `object` for strings.
nb::object numpy_dtype(std::optional<DType> dtype);

/// Throws InputError for a name that is no type's.
DType dtype_named(const std::string& name);

/// A numpy array that shares the elements, unless they are strings.
nb::object array_from(const Tensor& tensor);
nb::object object_from(const Data& data);

/// It may borrow from Python objects, which are added to `held`. Throws InputError unless the type is the input's.
Data data_from(nb::handle object, const TensorInfo& input, std::vector<nb::object>& held);

/// The fields of each TensorInfo, in order.
nb::list describe_infos(const std::vector<TensorInfo>& infos);

/// A value that is no text is bytes.
nb::dict describe_metadata(const std::map<std::string, std::string>& entries);

/// From the objects of `_operators.Adapter`, which must outlive the result and all that is made with it.
CustomOperators operators_from(const nb::dict& adapters);

/// Raises an error of this type. If a custom operator's exception led to it, that is its cause.
void set_python_error(nb::handle type, const std::string& message);

/// The fields of each StepProfile in order, the table, and the trace.
nb::tuple describe_profile(const std::vector<StepProfile>& steps);

void define_gguf(nb::module_& module);
void define_language(nb::module_& module);

}  // namespace redpoll
