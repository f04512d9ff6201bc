/* A custom operator and metadata, from C. The argument is a model that tests/python/test_custom_operators.py writes:
 * y = acme.Scale<gain = 3.0>(x, nothing), where x is float[batch, 2]. */
#include <redpoll/redpoll.h>
#include <string.h>

#include "check.h"

static const char* scale_rule(void* context, const redpoll_info* const* inputs, size_t count,
                              const redpoll_tensors* attributes, redpoll_shapes* outputs) {
  int64_t shape[2];
  (void)context;
  if (count != 2 || inputs[1] != NULL || redpoll_tensors_count(attributes) != 1) return "wrong operands";
  shape[0] = redpoll_info_extent(inputs[0], 0);
  shape[1] = redpoll_info_extent(inputs[0], 1);
  return redpoll_shapes_add(outputs, redpoll_info_dtype(inputs[0]), shape, 2) ? redpoll_last_error() : NULL;
}

static const char* scale_kernel(void* context, const redpoll_tensors* inputs, const redpoll_tensors* attributes,
                                redpoll_tensors* outputs) {
  const char* second = NULL;
  const int64_t* shape = NULL;
  const void *x = NULL, *gain = NULL;
  void* y = NULL;
  ++*(int*)context;
  if (redpoll_tensors_get(inputs, 0, NULL, NULL, &shape, NULL, &x) ||
      redpoll_tensors_get(inputs, 1, &second, NULL, NULL, NULL, NULL) ||
      redpoll_tensors_get(attributes, 0, NULL, NULL, NULL, NULL, &gain) ||
      redpoll_tensors_allocate(outputs, "y", REDPOLL_FLOAT32, shape, 2, &y))
    return redpoll_last_error();
  if (second[0] != '\0') return "the second input is given";
  if (shape[0] > 1) return "too many rows";
  for (int64_t i = 0; i < shape[0] * shape[1]; ++i) ((float*)y)[i] = ((const float*)x)[i] * (float)*(const double*)gain;
  return NULL;
}

static redpoll_status run_rows(const redpoll_model* model, int64_t rows, float* last) {
  const float x[] = {1, 2, 3, 4};
  const int64_t shape[] = {rows, 2};
  const void* y = NULL;
  redpoll_tensors *feeds = NULL, *results = NULL;
  CHECK(!redpoll_tensors_create(&feeds) && !redpoll_tensors_add(feeds, "x", REDPOLL_FLOAT32, shape, 2, x));
  const redpoll_status status = redpoll_model_run(model, feeds, NULL, &results);
  if (status == REDPOLL_OK) {
    CHECK(!redpoll_tensors_get(results, 0, NULL, NULL, NULL, NULL, &y));
    *last = ((const float*)y)[2 * rows - 1];
  }
  redpoll_tensors_free(feeds);
  redpoll_tensors_free(results);
  return status;
}

static void test_metadata(const redpoll_metadata* metadata) {
  size_t length = 0;
  CHECK(strcmp(redpoll_metadata_key(metadata, 0), "author") == 0 && redpoll_metadata_key(metadata, 1) == NULL);
  CHECK(strcmp(redpoll_metadata_value(metadata, "author", &length), "me") == 0 && length == 2);
  CHECK(redpoll_metadata_value(metadata, "absent", NULL) == NULL && redpoll_metadata_key(NULL, 0) == NULL);
}

int main(int argc, char** argv) {
  int calls = 0;
  float last = 0;
  redpoll_options* options = NULL;
  redpoll_model* model = NULL;
  CHECK(argc == 2 && redpoll_options_create(&options) == REDPOLL_OK);
  CHECK(redpoll_model_load(argv[1], options, &model) == REDPOLL_UNSUPPORTED_ERROR);
  CHECK(redpoll_options_add_operator(options, "acme.Scale", scale_rule, NULL, NULL) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_options_add_operator(options, "acme.Scale", scale_rule, scale_kernel, &calls) == REDPOLL_OK);
  CHECK(redpoll_model_load(argv[1], options, &model) == REDPOLL_OK);
  redpoll_options_free(options);

  CHECK(redpoll_info_extent(redpoll_model_output(model, 0), 1) == 2);
  CHECK(run_rows(model, 2, &last) == REDPOLL_INPUT_ERROR);
  CHECK(strcmp(redpoll_last_error(), "acme.Scale node 'y': its kernel failed: too many rows") == 0);
  CHECK(run_rows(model, 1, &last) == REDPOLL_OK && last == 6 && calls == 2);
  test_metadata(redpoll_model_metadata(model));
  redpoll_model_free(model);
  return 0;
}
