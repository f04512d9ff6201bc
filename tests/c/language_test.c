/* The C API's language models. The argument is one with a vocabulary of 100. It prints the logits after 1, 2, 3. */
#include <redpoll/redpoll.h>
#include <string.h>

#include "check.h"

enum { VOCABULARY = 100, CONTEXT = 5 };
static const int32_t tokens[] = {1, 2, 3, VOCABULARY};

static int are_equal(const float* x, const float* y) {
  for (int i = 0; i < VOCABULARY; ++i) {
    if (x[i] != y[i]) return 0;
  }
  return 1;
}

static redpoll_language_model* load(const char* path) {
  redpoll_language_model* model = NULL;
  redpoll_options* options = NULL;
  CHECK(redpoll_language_model_load("no such file", NULL, &model) == REDPOLL_FILE_ERROR && model == NULL);
  CHECK(redpoll_options_create(&options) == REDPOLL_OK && redpoll_options_set_mmap(options, 0) == REDPOLL_OK);
  CHECK(redpoll_options_set_context(options, -1) == REDPOLL_OK);
  CHECK(redpoll_language_model_load(path, options, &model) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_options_set_context(options, CONTEXT) == REDPOLL_OK);
  CHECK(redpoll_options_set_device(options, "gpu:no such name") == REDPOLL_OK);
  CHECK(redpoll_language_model_load(path, options, &model) == REDPOLL_UNSUPPORTED_ERROR);
  CHECK(redpoll_options_set_device(options, "cpu") == REDPOLL_OK);
  CHECK(redpoll_language_model_load(path, options, &model) == REDPOLL_OK);
  CHECK(redpoll_language_model_vocabulary(model) == VOCABULARY && redpoll_language_model_context(model) == CONTEXT);
  redpoll_options_free(options);
  return model;
}

static void test_failures(redpoll_sequence* sequence) {
  redpoll_run_options* options = NULL;
  CHECK(redpoll_sequence_append(sequence, tokens + 2, 2, NULL, NULL) == REDPOLL_INPUT_ERROR);
  CHECK(strstr(redpoll_last_error(), "vocabulary") != NULL);
  CHECK(redpoll_sequence_append(sequence, tokens, 3, NULL, NULL) == REDPOLL_LIMIT_ERROR);
  CHECK(redpoll_sequence_append(sequence, NULL, 1, NULL, NULL) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_sequence_append(NULL, tokens, 1, NULL, NULL) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_sequence_truncate(sequence, 4) == REDPOLL_INPUT_ERROR);
  CHECK(redpoll_run_options_create(&options) == REDPOLL_OK && redpoll_run_options_cancel(options) == REDPOLL_OK);
  CHECK(redpoll_sequence_append(sequence, tokens, 1, options, NULL) == REDPOLL_LIMIT_ERROR);
  CHECK(redpoll_sequence_size(sequence) == 3);
  redpoll_run_options_free(options);
}

int main(int argc, char** argv) {
  float alone[VOCABULARY];
  float together[2 * VOCABULARY];
  redpoll_sequence* sequences[2] = {NULL, NULL};
  const int32_t* const rest[] = {tokens + 1, tokens + 2};
  const size_t counts[] = {2, 1};
  CHECK(argc == 2);
  redpoll_language_model* model = load(argv[1]);

  CHECK(redpoll_sequence_create(model, &sequences[0]) == REDPOLL_OK);
  CHECK(redpoll_sequence_append(sequences[0], tokens, 3, NULL, alone) == REDPOLL_OK);
  test_failures(sequences[0]);
  CHECK(redpoll_sequence_copy(sequences[0], &sequences[1]) == REDPOLL_OK);
  CHECK(redpoll_sequence_truncate(sequences[0], 1) == REDPOLL_OK);
  CHECK(redpoll_sequence_truncate(sequences[1], 2) == REDPOLL_OK);
  CHECK(redpoll_language_model_step(model, sequences, rest, counts, 2, NULL, together) == REDPOLL_OK);
  CHECK(are_equal(together, alone) && are_equal(together + VOCABULARY, alone));

  redpoll_language_model_free(model);
  CHECK(redpoll_sequence_append(sequences[1], tokens, 1, NULL, NULL) == REDPOLL_OK);
  redpoll_sequence_free(sequences[0]);
  redpoll_sequence_free(sequences[1]);
  for (int i = 0; i < VOCABULARY; ++i) printf("%.9g\n", alone[i]);
  return 0;
}
