// The thread that runs what is due, and the ways in which the program waits for it.
#include "api/api.h"

#define REST_NS (2 * SECOND)  // With nothing due for this long, the thread ends.
#define BACKLOG_WAIT_MOST MILLISECOND
#define PROGRESS_WAIT (500 * MILLISECOND)  // A finalizer that takes longer counts as stuck.

static bool has_finalizers_to_run(const ebb_heap *h) {
  return SEQ_LOAD(h->lifetime.due.count) && !SEQ_LOAD(h->is_closing);
}

// A program that a finalizer starts inherits the signal mask, so meanwhile that is the host's own.
static void run_batch(thread *t) {
  ebb_heap *h = t->heap;
  signal_mask mask = EVERY_SIGNAL;
  SEQ_STORE(h->finalizer_is_busy, true);
  while (has_finalizers_to_run(h)) {
    if (mask != PEEK(h->host_signals)) os_block_signals(mask = PEEK(h->host_signals));
    if (!run_one_due(t)) break;
    SEQ_ADD(h->finalizers_run, 1);
    bell_ring(&h->finalizer.changed);
    ebb_safepoint(&t->fast);
  }
  os_block_signals(EVERY_SIGNAL);
  SEQ_STORE(h->finalizer_is_busy, false);
  bell_ring(&h->finalizer.changed);
}

static void serve_finalizers(thread *t) {
  ebb_heap *h = t->heap;
  exit_watch(t->carrier);  // A finalizer may call pthread_exit.
  do run_batch(t);
  while (SLEEP_UNTIL(t, &t->lifetime->has_due,
                     SEQ_LOAD(t->lifetime->due.count) || SEQ_LOAD(h->is_closing),
                     os_now() + REST_NS) &&
         !SEQ_LOAD(h->is_closing));
}

void finalizer_thread_init(ebb_heap *h) {
  static const helper_job job = {"ebb-finalizer", .serve = serve_finalizers,
                                 .has_work = has_finalizers_to_run};
  bool is_manual = h->options.finalizers == EBB_FINALIZERS_MANUAL;
  h->finalizer = (helper){.job = &job, .state = is_manual ? HELPER_CLOSED : HELPER_ABSENT};
  h->finalizer_is_busy = false;
}

void finalizer_thread_replace(ebb_heap *h) {
  SEQ_STORE(h->finalizer_is_busy, false);
  helper_replace(h, &h->finalizer);
}

// The host's code on that thread may need a pause in any heap, so the caller is parked meanwhile.
void finalizer_thread_stop(ebb_heap *h) {
  if (SEQ_LOAD(h->finalizer.state) == HELPER_CLOSED) return;
  carrier *c = carrier_current();
  bell_ring(&h->lifetime.has_due);
  bool was_running = SEQ_LOAD(h->finalizer.was_started) && carrier_park(c);
  carrier_hold_still(c);
  helper_close(&h->finalizer);
  carrier_move_on(c);
  if (was_running) carrier_resume(c);
}

// ---- Waiting for it

static bool has_failed(const ebb_heap *h) { return SEQ_LOAD(h->finalizer.has_failed); }

// Starts it if need be. It cannot serve itself.
static bool finalizer_thread_serves(const thread *t) {
  ebb_heap *h = t->heap;
  if (h->options.finalizers == EBB_FINALIZERS_MANUAL || t->helper) return false;
  finalizer_thread_summon(h);
  return !has_failed(h);
}

// The count is read first: an entry leaves the list only once the thread is busy.
static bool finalizer_thread_has_work(const ebb_heap *h) {
  return SEQ_LOAD(h->lifetime.due.count) || SEQ_LOAD(h->finalizer_is_busy);
}

// Until it has run `enough` in all, or has no more. False if the deadline came first.
static bool await_finalizer_thread(thread *t, uint64_t enough, int64_t deadline) {
  ebb_heap *h = t->heap;
  return SLEEP_UNTIL(
      t, &h->finalizer.changed,
      SEQ_LOAD(h->finalizers_run) >= enough || !finalizer_thread_has_work(h) || has_failed(h),
      deadline);
}

// It takes them in order, and other threads may add more for ever. One may be running now.
bool finalizer_thread_finish(thread *t) {
  if (!finalizer_thread_serves(t)) return false;
  uint64_t pending = SEQ_LOAD(t->lifetime->due.count) + 1;
  await_finalizer_thread(t, SEQ_LOAD(t->heap->finalizers_run) + pending, EBB_FOREVER);
  return !has_failed(t->heap);
}

// A program that makes finalizable objects faster than they are finalized waits for the backlog.
void finalizers_prepare(thread *t) {
  ebb_heap *h = t->heap;
  if (LIKELY(!PEEK(t->lifetime->overdue)) || !finalizer_thread_serves(t) || h->is_held) return;
  int64_t start = os_now();
  uint64_t enough = PEEK(h->finalizers_run) + 2;
  (void)SLEEP_UNTIL(t, &h->finalizer.changed,
                    SEQ_LOAD(h->finalizers_run) >= enough || !PEEK(t->lifetime->overdue),
                    start + time_min(h->pause_goal / 2, BACKLOG_WAIT_MOST));
  COUNT(h->stats.pacing_slices, 1);
  count_hold_up(h, HELD_BY_FINALIZERS, os_now() - start);
}

bool finalizers_await_progress(thread *t, uint64_t run_before) {
  ebb_heap *h = t->heap;
  while (finalizer_thread_serves(t)) {
    uint64_t seen = PEEK(h->finalizers_run);
    if (await_finalizer_thread(t, UINT64_MAX, os_now() + PROGRESS_WAIT) ||
        PEEK(h->finalizers_run) == seen)
      break;
  }
  return PEEK(h->finalizers_run) != run_before;
}
