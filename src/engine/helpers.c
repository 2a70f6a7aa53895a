// ebb's own threads. A helper is started when there is work for it, and ends when it has long had
// none, so it never keeps a process alive. tests/models/helpers.pml checks this.
//
// Invariant: while there is work, the helper is present, or is about to be started, or
// `has_failed`. A helper that retires says that it is absent and then looks for work; whoever makes
// work does so and then looks for the helper. All four are seq_cst, so at least one sees the other.
//
// Each thread is joined by the next that is started in its place, or when the heap is destroyed.
// So no code of ebb's runs after that, and the library may be unloaded.
#include "engine/heap.h"

#include <errno.h>

static bool become(helper *x, uint32_t from, helper_state to) {
  return SEQ_CAS(x->state, from, to);
}

static void become_absent(helper *x, bool has_failed) {
  SEQ_STORE(x->has_failed, has_failed);
  SEQ_STORE(x->state, HELPER_ABSENT);
  bell_ring(&x->changed);
}

static void retire(helper *x, bool has_failed) {
  x->last = os_spawned_self();
  x->has_last = true;
  become_absent(x, has_failed);
}

// The last thread of a process runs its exit handlers, so the caller may be the one to be joined.
static bool caller_is_last(const helper *x) { return x->has_last && os_is_caller(x->last); }

static void join_last(helper *x) {
  WITHOUT_CANCELLATION;
  if (x->has_last && !caller_is_last(x)) os_join(x->last);
  x->has_last = false;
}

static void *helper_main(void *argument) {
  thread *t = argument;
  helper *x = t->helper;
  os_name_thread(x->job->name);
  os_block_signals(EVERY_SIGNAL);
  join_last(x);
  if (!world_join(t)) {
    free(t);
    retire(x, true);
    return NULL;
  }
  for (;; x->has_last = false) {
    x->job->serve(t);
    retire(x, false);
    if (!x->job->has_work(t->heap) || !become(x, HELPER_ABSENT, HELPER_PRESENT)) break;
    SEQ_STORE(x->has_failed, false);  // Another thread may have tried to start one meanwhile.
  }
  thread_leave(t);
  carrier_current()->has_retired = true;
  return NULL;
}

bool helper_start(ebb_heap *h, helper *x) {
  if (LIKELY(SEQ_LOAD(x->state) != HELPER_ABSENT) || !become(x, HELPER_ABSENT, HELPER_PRESENT))
    return true;
  SEQ_STORE(x->has_failed, false);
  SEQ_STORE(x->was_started, true);
  if (carrier_current()->has_retired && caller_is_last(x)) {
    os_detach(x->last);
    x->has_last = false;
  }
  int saved = errno;
  thread *t = thread_new(h);
  if (t) {
    t->helper = x;
    t->is_collector = x->job->is_collector;
    t->attachments = 1;
  }
  // Under glibc, a thread that exit handlers start here would call exit again when it ended.
  bool started =
      t && !carrier_current()->has_retired && os_spawn(x->job->stack_bytes, helper_main, t);
  if (!started) {
    free(t);
    become_absent(x, true);
  }
  errno = saved;
  return started;
}

void helper_replace(ebb_heap *h, helper *x) {
  retire(x, false);
  if (x->job->has_work(h)) helper_start(h, x);
}

void helper_close(helper *x) {
  (void)WAIT_UNTIL(&x->changed, become(x, HELPER_ABSENT, HELPER_CLOSED), EBB_FOREVER);
  join_last(x);
}
