/* Redpoll's C API. Every structure is opaque, so that programs keep working as the library grows.
 *
 * A function that can fail returns a status, and leaves its results null or untouched unless that is REDPOLL_OK.
 * Each `_free` function accepts null. A model may be run from many threads at once. */
#ifndef REDPOLL_REDPOLL_H
#define REDPOLL_REDPOLL_H

#include <redpoll/export.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum redpoll_status {
  REDPOLL_OK = 0,
  REDPOLL_MODEL_ERROR = 1,       /* The file is not a valid model. */
  REDPOLL_UNSUPPORTED_ERROR = 2, /* The model needs something that Redpoll lacks. */
  REDPOLL_INPUT_ERROR = 3,       /* These inputs or arguments cannot be used. */
  REDPOLL_LIMIT_ERROR = 4,       /* A limit on memory, time or size was reached, or the run was cancelled. */
  REDPOLL_FILE_ERROR = 5,        /* The file cannot be read. */
  REDPOLL_INTERNAL_ERROR = 6     /* A fault in Redpoll. */
} redpoll_status;

/* Types narrower than a byte take a whole byte each, in its low bits. */
typedef enum redpoll_dtype {
  REDPOLL_UNKNOWN_DTYPE = -1,
  REDPOLL_FLOAT32,
  REDPOLL_FLOAT64,
  REDPOLL_FLOAT16,
  REDPOLL_BFLOAT16,
  REDPOLL_INT8,
  REDPOLL_INT16,
  REDPOLL_INT32,
  REDPOLL_INT64,
  REDPOLL_UINT8,
  REDPOLL_UINT16,
  REDPOLL_UINT32,
  REDPOLL_UINT64,
  REDPOLL_BOOL,
  REDPOLL_INT4,
  REDPOLL_UINT4,
  REDPOLL_INT2,
  REDPOLL_UINT2,
  REDPOLL_FLOAT8_E4M3FN,
  REDPOLL_FLOAT8_E4M3FNUZ,
  REDPOLL_FLOAT8_E5M2,
  REDPOLL_FLOAT8_E5M2FNUZ,
  REDPOLL_FLOAT8_E8M0,
  REDPOLL_FLOAT4_E2M1,
  REDPOLL_STRING
} redpoll_dtype;

/* With bfloat16, products may round their float32 operands, on a processor that multiplies those faster.
 * With float16, a GPU stores weights and intermediate results as that, and adds up in float32. */
typedef enum redpoll_precision {
  REDPOLL_PRECISION_FLOAT32,
  REDPOLL_PRECISION_BFLOAT16,
  REDPOLL_PRECISION_FLOAT16
} redpoll_precision;

typedef struct redpoll_options redpoll_options;
typedef struct redpoll_run_options redpoll_run_options;
typedef struct redpoll_model redpoll_model;
typedef struct redpoll_info redpoll_info;         /* An input or output. It lives as long as its model. */
typedef struct redpoll_tensors redpoll_tensors;   /* A list of named, dense, row-major tensors. */
typedef struct redpoll_shapes redpoll_shapes;     /* A list of types and shapes. */
typedef struct redpoll_metadata redpoll_metadata; /* A file's key-value pairs. They live as long as their model. */
typedef struct redpoll_language_model redpoll_language_model;
typedef struct redpoll_sequence redpoll_sequence;

REDPOLL_API const char* redpoll_version(void);

/* The cause of this thread's last failure. It is valid until the next one. */
REDPOLL_API const char* redpoll_last_error(void);

/* The CPU, and then each GPU, as in the C++ API. Both are null beyond the last, and live as long as the library. */
REDPOLL_API const char* redpoll_device_name(size_t index);
REDPOLL_API const char* redpoll_device_kind(size_t index);

/* Options, as in the C++ API. Zero asks for the default. */
REDPOLL_API redpoll_status redpoll_options_create(redpoll_options** options);
REDPOLL_API redpoll_status redpoll_options_set_threads(redpoll_options* options, int threads);
REDPOLL_API redpoll_status redpoll_options_set_memory_limit(redpoll_options* options, size_t bytes);
REDPOLL_API redpoll_status redpoll_options_add_output(redpoll_options* options, const char* name);
REDPOLL_API redpoll_status redpoll_options_set_signature(redpoll_options* options, const char* name);
REDPOLL_API redpoll_status redpoll_options_set_precision(redpoll_options* options, redpoll_precision precision);
REDPOLL_API redpoll_status redpoll_options_set_device(redpoll_options* options, const char* device);
REDPOLL_API void redpoll_options_free(redpoll_options* options);

/* This is for language models, which also take the threads, the memory limit, the precision, the device and the next.
 */
REDPOLL_API redpoll_status redpoll_options_set_context(redpoll_options* options, int64_t tokens);

/* Leaves weights in the file, which must then not change. Only language models do so by default. */
REDPOLL_API redpoll_status redpoll_options_set_mmap(redpoll_options* options, int maps);

/* A custom operator, as docs/custom-operators.md describes. Each function adds to `outputs`, and returns null, or a
 * message if it fails. An input that the node leaves out is null for the rule, and has an empty name for the kernel.
 * Several threads may call them at once, and `context` must outlast the model. */
typedef const char* (*redpoll_shape_rule)(void* context, const redpoll_info* const* inputs, size_t count,
                                          const redpoll_tensors* attributes, redpoll_shapes* outputs);
typedef const char* (*redpoll_kernel)(void* context, const redpoll_tensors* inputs, const redpoll_tensors* attributes,
                                      redpoll_tensors* outputs);
REDPOLL_API redpoll_status redpoll_options_add_operator(redpoll_options* options, const char* name,
                                                        redpoll_shape_rule shape_rule, redpoll_kernel kernel,
                                                        void* context);

/* An extent of -1 is left to the kernel. */
REDPOLL_API redpoll_status redpoll_shapes_add(redpoll_shapes* shapes, redpoll_dtype dtype, const int64_t* shape,
                                              size_t rank);

/* `options` may be null. Neither the bytes nor, unless it is mapped, the file are needed afterwards. */
REDPOLL_API redpoll_status redpoll_model_load(const char* path, const redpoll_options* options, redpoll_model** model);
REDPOLL_API redpoll_status redpoll_model_load_bytes(const void* bytes, size_t size, const redpoll_options* options,
                                                    redpoll_model** model);
REDPOLL_API void redpoll_model_free(redpoll_model* model);

/* Null beyond the last. */
REDPOLL_API const redpoll_info* redpoll_model_input(const redpoll_model* model, size_t index);
REDPOLL_API const redpoll_info* redpoll_model_output(const redpoll_model* model, size_t index);

/* Keys are in order, and null beyond the last. A value may hold any bytes, and a zero byte follows them. It is null if
 * there is no such key. `length` may be null. */
REDPOLL_API const redpoll_metadata* redpoll_model_metadata(const redpoll_model* model);
REDPOLL_API const char* redpoll_metadata_key(const redpoll_metadata* metadata, size_t index);
REDPOLL_API const char* redpoll_metadata_value(const redpoll_metadata* metadata, const char* key, size_t* length);

/* A rank or an extent that can vary is -1. */
REDPOLL_API const char* redpoll_info_name(const redpoll_info* info);
REDPOLL_API redpoll_dtype redpoll_info_dtype(const redpoll_info* info);
REDPOLL_API redpoll_dtype redpoll_info_key_dtype(const redpoll_info* info); /* Unknown, unless it is a map. */
REDPOLL_API int redpoll_info_rank(const redpoll_info* info);
REDPOLL_API int64_t redpoll_info_extent(const redpoll_info* info, int axis);

/* Gives every output, in the model's order, as a new list. Outputs that `buffers` names are written into those
 * tensors, which may be the memory of inputs; it may be null.
 *
 * In these lists a sequence is its items, each under the sequence's name, and an empty optional is left out.
 * A map is its N keys and then its values, which for a sequence of maps have the shape [rows, N]. */
REDPOLL_API redpoll_status redpoll_model_run(const redpoll_model* model, const redpoll_tensors* feeds,
                                             const redpoll_tensors* buffers, redpoll_tensors** results);

/* The same, for a run that can be stopped. It then gives REDPOLL_LIMIT_ERROR. `options` may be null. */
REDPOLL_API redpoll_status redpoll_model_run_with(const redpoll_model* model, const redpoll_tensors* feeds,
                                                  const redpoll_tensors* buffers, const redpoll_run_options* options,
                                                  redpoll_tensors** results);

/* The timeout counts from the start of each run. Cancelling stops every run that is given these options, whether it
 * has begun or not; any thread may do it, and so may a signal handler. */
REDPOLL_API redpoll_status redpoll_run_options_create(redpoll_run_options** options);
REDPOLL_API redpoll_status redpoll_run_options_set_timeout(redpoll_run_options* options, double seconds);
REDPOLL_API redpoll_status redpoll_run_options_cancel(redpoll_run_options* options);
REDPOLL_API void redpoll_run_options_free(redpoll_run_options* options);

/* Puts a model that keeps state between runs back as it was loaded. */
REDPOLL_API redpoll_status redpoll_model_reset_state(const redpoll_model* model);

REDPOLL_API redpoll_status redpoll_tensors_create(redpoll_tensors** tensors);

/* `data` is used in place, and must outlast the list. */
REDPOLL_API redpoll_status redpoll_tensors_add(redpoll_tensors* tensors, const char* name, redpoll_dtype dtype,
                                               const int64_t* shape, size_t rank, const void* data);

/* Adds a tensor of zeros that the list owns, and gives the place to write its elements. */
REDPOLL_API redpoll_status redpoll_tensors_allocate(redpoll_tensors* tensors, const char* name, redpoll_dtype dtype,
                                                    const int64_t* shape, size_t rank, void** data);

/* Copies the strings. If `lengths` is null, each ends at its first zero byte. */
REDPOLL_API redpoll_status redpoll_tensors_add_strings(redpoll_tensors* tensors, const char* name, const int64_t* shape,
                                                       size_t rank, const char* const* strings, const size_t* lengths);
REDPOLL_API size_t redpoll_tensors_count(const redpoll_tensors* tensors);

/* Any of the results may be null. They live as long as the list. */
REDPOLL_API redpoll_status redpoll_tensors_get(const redpoll_tensors* tensors, size_t index, const char** name,
                                               redpoll_dtype* dtype, const int64_t** shape, size_t* rank,
                                               const void** data);

/* One element of a tensor of strings, counted in row-major order. A zero byte follows it. */
REDPOLL_API redpoll_status redpoll_tensors_get_string(const redpoll_tensors* tensors, size_t index, size_t element,
                                                      const char** string, size_t* length);
REDPOLL_API void redpoll_tensors_free(redpoll_tensors* tensors);

/* Opens a GGUF file, an ONNX decoder, or the folder of either. `options` may be null. */
REDPOLL_API redpoll_status redpoll_language_model_load(const char* path, const redpoll_options* options,
                                                       redpoll_language_model** model);
REDPOLL_API int64_t redpoll_language_model_vocabulary(const redpoll_language_model* model);
REDPOLL_API int64_t redpoll_language_model_context(const redpoll_language_model* model);
REDPOLL_API const redpoll_metadata* redpoll_language_model_metadata(const redpoll_language_model* model);
REDPOLL_API void redpoll_language_model_free(redpoll_language_model* model);

/* Appends counts[i] of tokens[i] to each of `size` sequences, in one pass over the weights. `logits` gets a row for
 * each sequence, with a float for each token of the vocabulary. It may be null, and so may `options`. */
REDPOLL_API redpoll_status redpoll_language_model_step(const redpoll_language_model* model,
                                                       redpoll_sequence* const* sequences, const int32_t* const* tokens,
                                                       const size_t* counts, size_t size,
                                                       const redpoll_run_options* options, float* logits);

/* A sequence keeps its model alive, and is for one thread at a time. Whatever fails leaves it as it was. */
REDPOLL_API redpoll_status redpoll_sequence_create(const redpoll_language_model* model, redpoll_sequence** sequence);
REDPOLL_API redpoll_status redpoll_sequence_copy(const redpoll_sequence* sequence, redpoll_sequence** copy);
REDPOLL_API int64_t redpoll_sequence_size(const redpoll_sequence* sequence);
REDPOLL_API redpoll_status redpoll_sequence_append(redpoll_sequence* sequence, const int32_t* tokens, size_t count,
                                                   const redpoll_run_options* options, float* logits);
REDPOLL_API redpoll_status redpoll_sequence_truncate(redpoll_sequence* sequence, int64_t length);
REDPOLL_API void redpoll_sequence_free(redpoll_sequence* sequence);

#ifdef __cplusplus
}
#endif

#endif
