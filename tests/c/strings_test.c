/* Strings and maps through the C API. The argument is a model that tests/python/test_strings.py writes. */
#include <redpoll/redpoll.h>
#include <string.h>

#include "check.h"

int main(int argc, char** argv) {
  const char* const words[] = {"a\0b", ""};
  const size_t lengths[] = {3, 0};
  const char* const keys[] = {"y", "x"};
  const float values[] = {2, 1};
  const int64_t two = 2;
  redpoll_model* model = NULL;
  redpoll_tensors *feeds = NULL, *results = NULL;
  const char *name = NULL, *string = NULL;
  const int64_t* shape = NULL;
  const void* data = NULL;
  size_t length = 0;

  CHECK(argc == 2 && redpoll_model_load(argv[1], NULL, &model) == REDPOLL_OK);
  CHECK(redpoll_info_dtype(redpoll_model_input(model, 0)) == REDPOLL_STRING);
  CHECK(redpoll_info_key_dtype(redpoll_model_input(model, 0)) == REDPOLL_UNKNOWN_DTYPE);
  CHECK(redpoll_info_key_dtype(redpoll_model_input(model, 1)) == REDPOLL_STRING);

  CHECK(redpoll_tensors_create(&feeds) == REDPOLL_OK);
  CHECK(redpoll_tensors_add(feeds, "words", REDPOLL_STRING, &two, 1, (const void*)words) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_tensors_add_strings(feeds, "words", &two, 1, words, lengths) == REDPOLL_OK);
  CHECK(redpoll_tensors_add_strings(feeds, "counts", &two, 1, keys, NULL) == REDPOLL_OK);
  CHECK(redpoll_model_run(model, feeds, NULL, &results) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_tensors_add(feeds, "counts", REDPOLL_FLOAT32, &two, 1, values) == REDPOLL_OK);
  CHECK(redpoll_model_run(model, feeds, NULL, &results) == REDPOLL_OK && redpoll_tensors_count(results) == 3);
  redpoll_tensors_free(feeds);
  redpoll_model_free(model);

  CHECK(redpoll_tensors_get_string(results, 0, 0, &string, &length) == REDPOLL_OK);
  CHECK(length == 6 && memcmp(string, "a\0ba\0b", 7) == 0);
  CHECK(redpoll_tensors_get_string(results, 0, 1, &string, &length) == REDPOLL_OK && length == 0 && string[0] == 0);
  CHECK(redpoll_tensors_get_string(results, 0, 2, &string, &length) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_tensors_get_string(results, 1, 1, &string, NULL) == REDPOLL_OK && strcmp(string, "second") == 0);
  CHECK(redpoll_tensors_get_string(results, 2, 0, &string, NULL) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_tensors_get(results, 2, &name, NULL, &shape, NULL, &data) == REDPOLL_OK);
  CHECK(strcmp(name, "maps") == 0 && shape[0] == 1 && shape[1] == 2 && ((const float*)data)[1] == 2);
  redpoll_tensors_free(results);
  return 0;
}
