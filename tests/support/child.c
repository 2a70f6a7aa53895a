#include "support/child.h"

#include <stdio.h>
#include <stdlib.h>

static char output[1 << 16];

_Noreturn void be_child(const char *options, test_body *body) {
  set_variable("CMOCKA_TEST_ABORT", "1");
  start_watchdog(120);
  ebb_thread *t = options ? open_heap(options) : NULL;
  body(t);
  if (t) close_heap(t);
  (void)fflush(NULL);
  _Exit(0);
}

const char *output_of_aborting(const char *options, test_body *body) {
  child_end end = run_in_child(options, body, output, sizeof output);
  if (!end.has_aborted)
    fail_msg("the child did not abort: status %#x, output \"%s\"", end.status, output);
  return output;
}

const char *output_of_succeeding(const char *options, test_body *body) {
  child_end end = run_in_child(options, body, output, sizeof output);
  if (end.status) fail_msg("the child failed: status %#x, output \"%s\"", end.status, output);
  return output;
}
