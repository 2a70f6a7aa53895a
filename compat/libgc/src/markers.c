// When libgc may have threads of its own. A program with one thread can do things that others
// cannot, such as unshare(CLONE_NEWUSER).
//
// Invariant: unless the program has threads or has asked for short pauses, the process has none of
// ebb's when a call returns.
#include "collect.h"

#include <errno.h>
#include <unistd.h>

#define WORTH_A_THREAD_NS MILLISECOND  // Starting and ending one takes about a tenth of this.

bool markers_may_stay(void) { return settings.has_threads || settings.wants_short_pauses; }

static unsigned markers_present(void) {
  unsigned count = 0;
  claim_take(&heap->world.claim);
  for (const thread *t = heap->world.threads; t; t = t->next) count++;
  claim_release(&heap->world.claim);
  return count;
}

// One that has yet to join when the pause begins would miss it. But it may have no core.
void markers_gather(int64_t expected_ns) {
  if (markers_may_stay() || expected_ns < WORTH_A_THREAD_NS || !kinds_allow_parallel_marking())
    return;
  workers_start(heap);
  for (int64_t end = os_now() + expected_ns / 4;
       markers_present() < heap->workers.count && os_now() < end;)
    os_yield();
}

// A thread can be joined a moment before the kernel stops counting it.
void markers_dismiss(void) {
  ebb_heap *h = heap;
  int ids[WORKERS_MOST], count = 0;
  if (markers_may_stay() || !h->workers.were_started) return;
  while (markers_present() < PEEK(h->workers.count)) os_yield();
  claim_take(&h->world.claim);
  for (const thread *t = h->world.threads; t; t = t->next) ids[count++] = t->os_id;
  claim_release(&h->world.claim);
  SEQ_STORE(h->is_closing, true);
  workers_stop(h);
  SEQ_STORE(h->is_closing, false);
  workers_init(h);
  int saved = errno;
  while (count--)
    while (tgkill(getpid(), ids[count], 0) == 0) os_yield();
  errno = saved;
}
