// What is the same on every system: which call fails, and malloc.
#include "reliability/system.h"

#include <errno.h>
#include <stdlib.h>

#include "reliability/wrap.h"

simulation simulated;
system_counts counted;

static atomic_uint failing_calls;
static atomic_long calls_left;
static atomic_bool fails_onward;

void fail_nth(unsigned calls, size_t n, bool onward) {
  calls_left = (long)n;
  fails_onward = onward;
  failing_calls = calls;
}

void stop_failing(void) { failing_calls = 0; }

bool refuse(void) {
  counted.refusals++;
  errno = ENOMEM;
  return true;
}

bool is_refused(system_call call) {
  if (!(failing_calls & call)) return false;
  long left = --calls_left;
  return (left == 0 || (left < 0 && fails_onward)) && refuse();
}

// ---- malloc

void *count_block(void *block) {
  counted.blocks += block != NULL;
  return block;
}

WRAP(void *, malloc, (size_t bytes)) {
  return is_refused(CALL_MALLOC) ? NULL : count_block(REAL(malloc)(bytes));
}

WRAP(void *, calloc, (size_t count, size_t bytes)) {
  return is_refused(CALL_MALLOC) ? NULL : count_block(REAL(calloc)(count, bytes));
}

WRAP(void *, realloc, (void *block, size_t bytes)) {
  if (is_refused(CALL_MALLOC)) return NULL;
  counted.blocks -= block != NULL;
  return count_block(REAL(realloc)(block, bytes));
}

WRAP(void, free, (void *block)) {
  counted.blocks -= block != NULL;
  REAL(free)(block);
}
