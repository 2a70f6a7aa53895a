// Runs code in a child process, where it may abort or lower its own limits. Use these in a
// TEST_WITHOUT_HEAP, so that no thread is lost in the fork.
#ifndef SUPPORT_CHILD_H
#define SUPPORT_CHILD_H

#include "support/harness.h"

// Each gives `body` a heap with `options` (no heap if NULL), and returns what the child printed.
// The test fails if the child ends in another way than the name says.
const char *output_of_aborting(const char *options, test_body *body);
const char *output_of_succeeding(const char *options, test_body *body);

// Between those and each system's way to start a process.
typedef struct child_end {
  unsigned status;
  bool has_aborted;
} child_end;
child_end run_in_child(const char *options, test_body *body, char *output, size_t size);
_Noreturn void be_child(const char *options, test_body *body);

#define expect_abort(options, body, part)                         \
  do {                                                            \
    const char *child_output = output_of_aborting(options, body); \
    assert_contains(child_output, part);                          \
  } while (0)

#endif
