// The ways in which the program waits for the finalizer thread.
#include "precise/collect.h"

static bool has_failed(const finalizer_thread *f) { return SEQ_LOAD(f->helper.has_failed); }

// Starts it if need be. It cannot serve itself.
static bool finalizer_thread_serves(const thread *t) {
  ebb_heap *h = t->heap;
  if (h->options.finalizers == EBB_FINALIZERS_MANUAL || t->helper) return false;
  finalizer_thread_summon(h);
  return !has_failed(&precise_of(h)->finalizer);
}

// The count is read first: an entry leaves the list only once the thread is busy.
static bool finalizer_thread_has_work(const precise_heap *precise) {
  return SEQ_LOAD(precise->lifetime.due.count) || SEQ_LOAD(precise->finalizer.is_busy);
}

// Until it has run `enough` in all, or has no more. False if the deadline came first.
static bool await_finalizer_thread(thread *t, uint64_t enough, int64_t deadline) {
  precise_heap *precise = precise_of(t->heap);
  finalizer_thread *f = &precise->finalizer;
  return SLEEP_UNTIL(
      t, &f->helper.changed,
      SEQ_LOAD(f->run) >= enough || !finalizer_thread_has_work(precise) || has_failed(f), deadline);
}

// It takes them in order, and other threads may add more for ever. One may be running now.
bool finalizer_thread_finish(thread *t, size_t most, size_t *count) {
  const finalizer_thread *f = &precise_of(t->heap)->finalizer;
  if (!finalizer_thread_serves(t)) return false;
  uint64_t pending = SEQ_LOAD(lifetime_of(t->heap)->due.count) + 1, before = SEQ_LOAD(f->run);
  await_finalizer_thread(t, before + size_min(pending, most), EBB_FOREVER);
  *count = size_min(SEQ_LOAD(f->run) - before, most);
  return !has_failed(f);
}

void backlog_note_kept(ebb_heap *h, size_t bytes) {
  finalizer_thread *f = &precise_of(h)->finalizer;
  if (!bytes) return;
  f->last_kept = bytes;
  f->last_due = lifetime_of(h)->due.count;
}

void backlog_take_snapshot(ebb_heap *h, cycle_kind kind) {
  finalizer_thread *f = &precise_of(h)->finalizer;
  if (kind == CYCLE_FULL)
    f->due_bytes =
        f->last_kept / (f->last_due + 1) * size_min(lifetime_of(h)->due.count, f->last_due);
  f->overdue = h->options.finalizers == EBB_FINALIZERS_MANUAL ? 0 : lifetime_of(h)->due.count;
  if (kind == CYCLE_FULL) {
    bool has_caught_up = SEQ_SWAP(f->has_caught_up, false);
    f->was_behind = !has_caught_up && f->overdue && PEEK(f->run) != f->run_at_full_snapshot;
    f->run_at_full_snapshot = PEEK(f->run);
  }
  f->run_at_snapshot = PEEK(f->run);
  POKE(lifetime_of(h)->fresh_duties, 0);
}

// One that has been running for long is stuck, and is not waited for.
// False if it did not wait at all.
static bool await_unless_stuck(thread *t, uint64_t enough, int64_t patience) {
  const finalizer_thread *f = &precise_of(t->heap)->finalizer;
  int64_t asked = os_now();
  for (bool has_waited = false;; has_waited = true) {
    int64_t began = PEEK(f->began), deadline = (began ? began : asked) + patience;
    if (os_now() > deadline) return has_waited;
    uint64_t run = PEEK(f->run);
    if (await_finalizer_thread(t, enough, deadline)) return true;
    if (PEEK(f->run) != run) asked = os_now();
  }
}

// What was due at the last snapshot has had a whole cycle in which to run.
void backlog_await(thread *t) {
  ebb_heap *h = t->heap;
  const finalizer_thread *f = &precise_of(h)->finalizer;
  uint64_t enough = f->run_at_snapshot +
                    size_min(f->overdue, RUN_PER_REGISTRATION * PEEK(lifetime_of(h)->fresh_duties));
  if (PEEK(f->run) >= enough || !finalizer_thread_serves(t)) return;
  int64_t start = os_now();
  if (!await_unless_stuck(t, enough, FINALIZER_SLOW_NS)) return;
  COUNT(h->stats.pacing_slices, 1);
  count_delay(h, DELAY_BY_FINALIZERS, os_now() - start);
}

bool finalizers_await_progress(thread *t, uint64_t run_before) {
  const finalizer_thread *f = &precise_of(t->heap)->finalizer;
  uint64_t pending = SEQ_LOAD(lifetime_of(t->heap)->due.count) + 1;
  if (finalizer_thread_serves(t))
    await_unless_stuck(t, SEQ_LOAD(f->run) + pending, FINALIZER_STUCK_NS);
  return PEEK(f->run) != run_before;
}
