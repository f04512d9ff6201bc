#ifndef REDPOLL_TESTS_CHECK_H
#define REDPOLL_TESTS_CHECK_H

#include <redpoll/redpoll.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s is false; the last error was: %s\n", line, condition, redpoll_last_error());
  exit(1);
}

#endif
