/* The C API, from C, through the shared library. The arguments are the digits model, and perhaps a device. */
#include <redpoll/redpoll.h>
#include <string.h>

#include "check.h"

static void test_errors(const char* path) {
  redpoll_model* model = NULL;
  redpoll_options* options = NULL;
  CHECK(redpoll_model_load("no such file", NULL, &model) == REDPOLL_FILE_ERROR && model == NULL);
  CHECK(redpoll_model_load(NULL, NULL, &model) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_model_load_bytes("<html>", 6, NULL, &model) == REDPOLL_MODEL_ERROR);
  CHECK(strstr(redpoll_last_error(), "HTML") != NULL);
  CHECK(redpoll_options_create(&options) == REDPOLL_OK);
  CHECK(redpoll_options_set_memory_limit(options, 100) == REDPOLL_OK);
  CHECK(redpoll_model_load(path, options, &model) == REDPOLL_LIMIT_ERROR);
  CHECK(redpoll_options_set_memory_limit(options, 0) == REDPOLL_OK);
  CHECK(redpoll_options_set_precision(options, REDPOLL_PRECISION_FLOAT32) == REDPOLL_OK);
  CHECK(redpoll_options_add_output(options, "absent") == REDPOLL_OK);
  CHECK(redpoll_model_load(path, options, &model) == REDPOLL_INPUT_ERROR);
  redpoll_options_free(options);
}

static void test_description(const redpoll_model* model) {
  const redpoll_info* input = redpoll_model_input(model, 0);
  CHECK(strcmp(redpoll_info_name(input), "image") == 0 && redpoll_info_dtype(input) == REDPOLL_FLOAT32);
  CHECK(redpoll_info_rank(input) == 4 && redpoll_info_extent(input, 0) == -1 && redpoll_info_extent(input, 3) == 8);
  CHECK(redpoll_model_input(model, 1) == NULL && redpoll_info_extent(redpoll_model_output(model, 0), 1) == 10);
}

static void test_stopping(const redpoll_model* model, const redpoll_tensors* feeds) {
  redpoll_run_options* options = NULL;
  redpoll_tensors* results = NULL;
  CHECK(redpoll_run_options_create(&options) == REDPOLL_OK);
  CHECK(redpoll_run_options_set_timeout(options, 0) == REDPOLL_OK);
  CHECK(redpoll_model_run_with(model, feeds, NULL, options, &results) == REDPOLL_LIMIT_ERROR && results == NULL);
  CHECK(redpoll_run_options_set_timeout(options, 3600) == REDPOLL_OK);
  CHECK(redpoll_model_run_with(model, feeds, NULL, options, &results) == REDPOLL_OK);
  redpoll_tensors_free(results);
  CHECK(redpoll_run_options_cancel(options) == REDPOLL_OK && redpoll_run_options_cancel(NULL) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_model_run_with(model, feeds, NULL, options, &results) == REDPOLL_LIMIT_ERROR);
  CHECK(strstr(redpoll_last_error(), "cancelled") != NULL);
  redpoll_run_options_free(options);
}

static void test_run(const redpoll_model* model) {
  const int64_t image_shape[] = {1, 1, 8, 8};
  const int64_t result_shape[] = {1, 10};
  float image[64] = {0};
  float buffer[10] = {0};
  redpoll_tensors* feeds = NULL;
  redpoll_tensors* buffers = NULL;
  redpoll_tensors* results = NULL;
  const void* data = NULL;
  const int64_t* shape = NULL;
  for (int row = 0; row < 8; ++row) image[row * 8 + 3] = image[row * 8 + 4] = 1; /* The digit 1. */

  CHECK(redpoll_tensors_create(&feeds) == REDPOLL_OK && redpoll_tensors_create(&buffers) == REDPOLL_OK);
  CHECK(redpoll_model_run(model, feeds, NULL, &results) == REDPOLL_INPUT_ERROR && results == NULL);
  CHECK(redpoll_tensors_add(feeds, "image", REDPOLL_FLOAT32, image_shape, 4, image) == REDPOLL_OK);
  CHECK(redpoll_tensors_add(buffers, "probabilities", REDPOLL_FLOAT32, result_shape, 2, buffer) == REDPOLL_OK);
  CHECK(redpoll_model_run(model, feeds, buffers, &results) == REDPOLL_OK && redpoll_tensors_count(results) == 1);
  CHECK(redpoll_tensors_get(results, 0, NULL, NULL, &shape, NULL, &data) == REDPOLL_OK);
  CHECK(data == buffer && shape[1] == 10 && buffer[1] > 0.9F);
  CHECK(redpoll_tensors_get(results, 1, NULL, NULL, NULL, NULL, NULL) == REDPOLL_INPUT_ERROR);
  redpoll_tensors_free(results);
  test_stopping(model, feeds);
  redpoll_tensors_free(buffers);
  redpoll_tensors_free(feeds);
}

static void test_devices(const char* path) {
  redpoll_model* model = NULL;
  redpoll_options* options = NULL;
  CHECK(strcmp(redpoll_device_name(0), "cpu") == 0 && strcmp(redpoll_device_kind(0), "cpu") == 0);
  CHECK(redpoll_device_name(1000) == NULL && redpoll_device_kind(1000) == NULL);
  CHECK(redpoll_options_create(&options) == REDPOLL_OK);
  CHECK(redpoll_options_set_device(options, "gpu:no such name") == REDPOLL_OK);
  CHECK(redpoll_model_load(path, options, &model) == REDPOLL_UNSUPPORTED_ERROR);
  CHECK(redpoll_options_set_device(options, "abacus") == REDPOLL_OK);
  CHECK(redpoll_model_load(path, options, &model) == REDPOLL_INPUT_ERROR);
  redpoll_options_free(options);
}

int main(int argc, char** argv) {
  redpoll_model* model = NULL;
  redpoll_options* options = NULL;
  CHECK(argc >= 2 && strlen(redpoll_version()) > 0);
  test_errors(argv[1]);
  test_devices(argv[1]);
  if (argc > 2) {
    CHECK(redpoll_options_create(&options) == REDPOLL_OK && redpoll_options_set_device(options, argv[2]) == REDPOLL_OK);
    CHECK(redpoll_device_name(1) != NULL);
  }
  CHECK(redpoll_model_load(argv[1], options, &model) == REDPOLL_OK);
  redpoll_options_free(options);
  test_description(model);
  test_run(model);
  redpoll_model_free(model);
  return 0;
}
