// The thread that runs what is due. precise/backlog.c has the ways in which the program waits for
// it.
#include "runtime/runtime.h"

static bool has_finalizers_to_run(const ebb_heap *h) {
  return SEQ_LOAD(lifetime_of(h)->due.count) && !SEQ_LOAD(h->is_closing);
}

// A program that a finalizer starts inherits the signal mask, so meanwhile that is the host's own.
static void run_batch(thread *t) {
  finalizer_thread *f = &precise_of(t->heap)->finalizer;
  signal_mask mask = EVERY_SIGNAL;
  SEQ_STORE(f->is_busy, true);
  while (has_finalizers_to_run(t->heap)) {
    if (mask != PEEK(f->host_signals)) os_block_signals(mask = PEEK(f->host_signals));
    POKE(f->began, os_now());
    bool has_run = run_one_due(t);
    POKE(f->began, 0);
    if (!has_run) break;
    SEQ_ADD(f->run, 1);
    bell_ring(&f->helper.changed);
    ebb_safepoint(&t->fast);
  }
  os_block_signals(EVERY_SIGNAL);
  POKE(f->has_caught_up, true);
  SEQ_STORE(f->is_busy, false);
  bell_ring(&f->helper.changed);
}

static void serve_finalizers(thread *t) {
  ebb_heap *h = t->heap;
  lifetime *l = lifetime_of(h);
  exit_watch(t->carrier);  // A finalizer may call pthread_exit.
  do run_batch(t);
  while (SLEEP_UNTIL(t, &l->has_due, SEQ_LOAD(l->due.count) || SEQ_LOAD(h->is_closing),
                     os_now() + FINALIZER_REST_NS) &&
         !SEQ_LOAD(h->is_closing));
}

void finalizer_thread_init(ebb_heap *h) {
  static const helper_job job = {"ebb-finalizer", .serve = serve_finalizers,
                                 .has_work = has_finalizers_to_run};
  finalizer_thread *f = &precise_of(h)->finalizer;
  bool is_manual = h->options.finalizers == EBB_FINALIZERS_MANUAL;
  f->helper = (helper){.job = &job, .state = is_manual ? HELPER_CLOSED : HELPER_ABSENT};
  f->is_busy = false;
  f->began = 0;
}

void finalizer_thread_replace(ebb_heap *h) {
  finalizer_thread *f = &precise_of(h)->finalizer;
  POKE(f->began, 0);
  SEQ_STORE(f->is_busy, false);
  helper_replace(h, &f->helper);
}

// The host's code on that thread may need a pause in any heap, so the caller is parked meanwhile.
void finalizer_thread_stop(ebb_heap *h) {
  helper *x = &precise_of(h)->finalizer.helper;
  if (SEQ_LOAD(x->state) == HELPER_CLOSED) return;
  carrier *c = carrier_current();
  bell_ring(&lifetime_of(h)->has_due);
  bool was_running = SEQ_LOAD(x->was_started) && carrier_park(c);
  carrier_hold_still(c);
  helper_close(x);
  carrier_move_on(c);
  if (was_running) carrier_resume(c);
}
