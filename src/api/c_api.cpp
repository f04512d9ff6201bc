#include <algorithm>
#include <map>

#include "api/c_support.hpp"
#include "base/dtype.hpp"
#include "base/paths.hpp"
#include "base/strings.hpp"

// NOLINTBEGIN(readability-identifier-naming): these are the C API's names.
struct redpoll_model : redpoll::Model {};
// NOLINTEND(readability-identifier-naming)

namespace {

using namespace redpoll;
using namespace redpoll::c;

static_assert(REDPOLL_BOOL == static_cast<int>(DType::kBool) && REDPOLL_STRING == kDTypeCount - 1);

thread_local std::string last_error;

template <class T>
void give(T* result, T value) {
  if (result != nullptr) *result = value;
}

Options options_or_default(const redpoll_options* options) {
  return options != nullptr ? Options(*options) : Options();
}

const redpoll_info* info_at(const std::vector<TensorInfo>& infos, size_t index) {
  return index < infos.size() ? reinterpret_cast<const redpoll_info*>(&infos[index]) : nullptr;
}

const std::map<std::string, std::string>& unwrap(const redpoll_metadata* metadata) {
  static const std::map<std::string, std::string> nothing;
  return metadata != nullptr ? *reinterpret_cast<decltype(&nothing)>(metadata) : nothing;
}

const std::pair<std::string, Tensor>& entry_at(const redpoll_tensors* tensors, size_t index) {
  if (index >= redpoll_tensors_count(tensors))
    fail<InputError>("there is no tensor {} among {}", index, redpoll_tensors_count(tensors));
  return tensors->entries[index];
}

DType dtype_of_numbers(redpoll_dtype dtype) {
  if (dtype == REDPOLL_STRING) fail<InputError>("strings are added with redpoll_tensors_add_strings");
  return checked_dtype(dtype);
}

// Entries of one name are the parts of a sequence or a map.
NamedData gather_parts(const redpoll_tensors* list, const std::vector<TensorInfo>& infos) {
  std::map<std::string, std::vector<Tensor>> sequences;
  for (const TensorInfo& info : infos) {
    if (info.is_sequence && !info.is_optional) sequences[info.name];
  }
  NamedData named;
  for (size_t i = 0; i < redpoll_tensors_count(list); ++i) {
    const auto& [name, tensor] = list->entries[i];
    const auto info = std::ranges::find(infos, name, &TensorInfo::name);
    if (info != infos.end() && (info->is_sequence || info->key_dtype)) {
      sequences[name].push_back(tensor);
    } else {
      named.add(name, tensor);
    }
  }
  for (auto& [name, items] : sequences) {
    if (!std::ranges::find(infos, name, &TensorInfo::name)->key_dtype) {
      named.add(name, std::move(items));
    } else if (items.size() == 2) {
      named.add(name, Map{items[0], items[1]});
    } else {
      fail<InputError>("the map '{}' needs two tensors, its keys and its values, but has {}", name, items.size());
    }
  }
  return named;
}

const char* device_field(size_t index, std::string DeviceInfo::*field) {
  const char* found = nullptr;
  guarded([&] {
    static const std::vector<DeviceInfo> all = devices();
    if (index < all.size()) found = (all[index].*field).c_str();
  });
  return found;
}

}  // namespace

redpoll_status redpoll::c::guarded(FunctionRef<void()> action) {
  const auto failed = [](redpoll_status status, const std::exception& error) {
    last_error = error.what();
    return status;
  };
  try {
    action();
    return REDPOLL_OK;
  } catch (const ModelError& error) {
    return failed(REDPOLL_MODEL_ERROR, error);
  } catch (const UnsupportedError& error) {
    return failed(REDPOLL_UNSUPPORTED_ERROR, error);
  } catch (const InputError& error) {
    return failed(REDPOLL_INPUT_ERROR, error);
  } catch (const LimitError& error) {
    return failed(REDPOLL_LIMIT_ERROR, error);
  } catch (const std::bad_alloc& error) {
    return failed(REDPOLL_LIMIT_ERROR, error);
  } catch (const std::filesystem::filesystem_error& error) {
    return failed(REDPOLL_FILE_ERROR, error);
  } catch (const std::exception& error) {
    return failed(REDPOLL_INTERNAL_ERROR, error);
  }
}

const char* redpoll_version(void) { return version().data(); }
const char* redpoll_last_error(void) { return last_error.c_str(); }

const char* redpoll_device_name(size_t index) { return device_field(index, &DeviceInfo::name); }
const char* redpoll_device_kind(size_t index) { return device_field(index, &DeviceInfo::kind); }

redpoll_status redpoll_options_create(redpoll_options** options) {
  return create(options, [] { return Options(); });
}

redpoll_status redpoll_options_set_threads(redpoll_options* options, int threads) {
  return guarded([&] { required(options, "options")->threads = threads; });
}

redpoll_status redpoll_options_set_memory_limit(redpoll_options* options, size_t bytes) {
  return guarded([&] { required(options, "options")->memory_limit = bytes; });
}

redpoll_status redpoll_options_add_output(redpoll_options* options, const char* name) {
  return guarded([&] { required(options, "options")->outputs.emplace_back(required(name, "name")); });
}

redpoll_status redpoll_options_set_signature(redpoll_options* options, const char* name) {
  return guarded([&] { required(options, "options")->signature = required(name, "name"); });
}

redpoll_status redpoll_options_set_precision(redpoll_options* options, redpoll_precision precision) {
  return guarded([&] { required(options, "options")->precision = static_cast<Precision>(precision); });
}

redpoll_status redpoll_options_set_device(redpoll_options* options, const char* device) {
  return guarded([&] { required(options, "options")->device = required(device, "device"); });
}

redpoll_status redpoll_options_set_context(redpoll_options* options, int64_t tokens) {
  return guarded([&] { required(options, "options")->language.context = tokens; });
}

redpoll_status redpoll_options_set_mmap(redpoll_options* options, int maps) {
  return guarded([&] {
    required(options, "options")->mmap = maps != 0;
    options->language.mmap = maps != 0;
  });
}

void redpoll_options_free(redpoll_options* options) { delete options; }

redpoll_status redpoll_model_load(const char* path, const redpoll_options* options, redpoll_model** model) {
  return create(model, [&] { return Model::load(path_from(required(path, "path")), options_or_default(options)); });
}

redpoll_status redpoll_model_load_bytes(const void* bytes, size_t size, const redpoll_options* options,
                                        redpoll_model** model) {
  return create(model, [&] {
    return Model::load(std::span(static_cast<const std::byte*>(size > 0 ? required(bytes, "bytes") : bytes), size),
                       options_or_default(options));
  });
}

void redpoll_model_free(redpoll_model* model) { delete model; }

const redpoll_info* redpoll_model_input(const redpoll_model* model, size_t index) {
  return model != nullptr ? info_at(model->inputs(), index) : nullptr;
}

const redpoll_info* redpoll_model_output(const redpoll_model* model, size_t index) {
  return model != nullptr ? info_at(model->outputs(), index) : nullptr;
}

const redpoll_metadata* redpoll_model_metadata(const redpoll_model* model) {
  return model != nullptr ? wrap(model->metadata()) : nullptr;
}

const char* redpoll_metadata_key(const redpoll_metadata* metadata, size_t index) {
  const auto& pairs = unwrap(metadata);
  return index < pairs.size() ? std::next(pairs.begin(), static_cast<int64_t>(index))->first.c_str() : nullptr;
}

const char* redpoll_metadata_value(const redpoll_metadata* metadata, const char* key, size_t* length) {
  const auto& pairs = unwrap(metadata);
  const auto found = key != nullptr ? pairs.find(key) : pairs.end();
  if (found == pairs.end()) return nullptr;
  give(length, found->second.size());
  return found->second.c_str();
}

const char* redpoll_info_name(const redpoll_info* info) { return unwrap(info).name.c_str(); }

redpoll_dtype redpoll_info_dtype(const redpoll_info* info) {
  const std::optional<DType>& dtype = unwrap(info).dtype;
  return dtype ? static_cast<redpoll_dtype>(*dtype) : REDPOLL_UNKNOWN_DTYPE;
}

redpoll_dtype redpoll_info_key_dtype(const redpoll_info* info) {
  const std::optional<DType>& dtype = unwrap(info).key_dtype;
  return dtype ? static_cast<redpoll_dtype>(*dtype) : REDPOLL_UNKNOWN_DTYPE;
}

int redpoll_info_rank(const redpoll_info* info) {
  const auto& shape = unwrap(info).shape;
  return shape ? static_cast<int>(shape->size()) : -1;
}

int64_t redpoll_info_extent(const redpoll_info* info, int axis) {
  const auto& shape = unwrap(info).shape;
  const auto* extent =
      shape && axis >= 0 && axis < std::ssize(*shape) ? std::get_if<int64_t>(&(*shape)[axis]) : nullptr;
  return extent != nullptr ? *extent : -1;
}

redpoll_status redpoll_model_run(const redpoll_model* model, const redpoll_tensors* feeds,
                                 const redpoll_tensors* buffers, redpoll_tensors** results) {
  return redpoll_model_run_with(model, feeds, buffers, nullptr, results);
}

redpoll_status redpoll_model_run_with(const redpoll_model* model, const redpoll_tensors* feeds,
                                      const redpoll_tensors* buffers, const redpoll_run_options* options,
                                      redpoll_tensors** results) {
  return create(results, [&] {
    const NamedData inputs = gather_parts(feeds, required(model, "model")->inputs());
    decltype(redpoll_tensors::entries) entries;
    for (const auto& [name, data] : model->run(inputs, gather_parts(buffers, {}), terms_of(options))) {
      if (data.is_tensor()) entries.emplace_back(name, data.tensor());
      if (data.is_map()) entries.insert(entries.end(), {{name, data.map().keys}, {name, data.map().values}});
      for (size_t i = 0; data.is_sequence() && i < data.sequence().size(); ++i)
        entries.emplace_back(name, data.sequence()[i]);
    }
    return entries;
  });
}

redpoll_status redpoll_run_options_create(redpoll_run_options** options) {
  return create(options, [] { return std::nullopt; });
}

redpoll_status redpoll_run_options_set_timeout(redpoll_run_options* options, double seconds) {
  return guarded([&] { required(options, "options")->timeout.emplace(seconds); });
}

redpoll_status redpoll_run_options_cancel(redpoll_run_options* options) {
  return guarded([&] { required(options, "options")->cancellation.cancel(); });
}

void redpoll_run_options_free(redpoll_run_options* options) { delete options; }

redpoll_status redpoll_model_reset_state(const redpoll_model* model) {
  return guarded([&] { required(model, "model")->reset_state(); });
}

redpoll_status redpoll_tensors_create(redpoll_tensors** tensors) {
  return create(tensors, [] { return decltype(redpoll_tensors::entries)(); });
}

redpoll_status redpoll_tensors_add(redpoll_tensors* tensors, const char* name, redpoll_dtype dtype,
                                   const int64_t* shape, size_t rank, const void* data) {
  return guarded([&] {
    required(tensors, "tensors")
        ->entries.emplace_back(required(name, "name"),
                               Tensor(dtype_of_numbers(dtype), extents_from(shape, rank), data));
  });
}

redpoll_status redpoll_tensors_allocate(redpoll_tensors* tensors, const char* name, redpoll_dtype dtype,
                                        const int64_t* shape, size_t rank, void** data) {
  return guarded([&] {
    required(data, "data");
    Tensor tensor(dtype_of_numbers(dtype), extents_from(shape, rank));
    required(tensors, "tensors")->entries.emplace_back(required(name, "name"), tensor);
    *data = tensor.data();
  });
}

redpoll_status redpoll_tensors_add_strings(redpoll_tensors* tensors, const char* name, const int64_t* shape,
                                           size_t rank, const char* const* strings, const size_t* lengths) {
  return guarded([&] {
    if (rank > 0) required(shape, "shape");
    std::vector<std::string_view> views;
    for (int64_t i = 0, count = checked_count({shape, rank}); i < count; ++i) {
      const char* string = required(required(strings, "strings")[i], "a string");
      views.push_back(lengths != nullptr ? std::string_view(string, lengths[i]) : string);
    }
    required(tensors, "tensors")
        ->entries.emplace_back(required(name, "name"), Tensor::from_strings(views, {shape, shape + rank}));
  });
}

size_t redpoll_tensors_count(const redpoll_tensors* tensors) {
  return tensors != nullptr ? tensors->entries.size() : 0;
}

redpoll_status redpoll_tensors_get(const redpoll_tensors* tensors, size_t index, const char** name,
                                   redpoll_dtype* dtype, const int64_t** shape, size_t* rank, const void** data) {
  return guarded([&] {
    const auto& [own_name, tensor] = entry_at(tensors, index);
    give(name, own_name.c_str());
    give(dtype, static_cast<redpoll_dtype>(tensor.dtype()));
    give(shape, tensor.shape().data());
    give(rank, tensor.shape().size());
    give(data, tensor.data());
  });
}

redpoll_status redpoll_tensors_get_string(const redpoll_tensors* tensors, size_t index, size_t element,
                                          const char** string, size_t* length) {
  return guarded([&] {
    const auto& [name, tensor] = entry_at(tensors, index);
    if (tensor.dtype() != DType::kString || element >= tensor.size())
      fail<InputError>("'{}' has no string {}", name, element);
    const std::string_view found = string_at(TensorRef(tensor), static_cast<int64_t>(element));
    give(string, found.data());
    give(length, found.size());
  });
}

void redpoll_tensors_free(redpoll_tensors* tensors) { delete tensors; }
