// Registering and running finalizers, cleaners and releases.
//
// What is due stays a root in its entry until the moment it is run, and from then on in a root
// frame. Nothing is held across the call, so a finalizer that is run by hand may longjmp.
#include "api/api.h"

#define BACKLOG_WAIT_MOST MILLISECOND
#define PROGRESS_WAIT (500 * MILLISECOND)  // A finalizer that takes longer counts as stuck.
enum { SORT_RUNS = 64 };

static const ebb_type cleaner_type = {EBB_STRUCT_LAYOUT_(EBB_TYPE_BUILTIN_, ebb_cleaner, data)};

static bool is_manual(const ebb_heap *h) { return h->options.finalizers == EBB_FINALIZERS_MANUAL; }

void ebb_cleaner_run(ebb_thread *self, ebb_cleaner *cleaner) {
  thread *t = thread_of(self);
  check_call(t, cleaner, __func__);
  spin_lock(&t->lifetime->lock);
  void (*run)(ebb_thread *, void *) = cleaner->run;
  void *data = (void *)cleaner->data;
  if (cleaner->registration) entry_remove(t, cleaner->registration);
  cleaner->run = NULL;
  cleaner->registration = NULL;
  barrier_update(t, &cleaner->data, 0);
  spin_unlock(&t->lifetime->lock);
  EBB_ROOTS(self, data);
  if (run) run(self, data);
}

static entry *merge_newest_first(entry *a, entry *b) {
  entry *first = NULL, **link = &first;
  for (; a && b; link = &(*link)->next) {
    entry **newer = a->sequence > b->sequence ? &a : &b;
    *link = *newer;
    *newer = (*newer)->next;
  }
  *link = a ? a : b;
  return first;
}

// No collection reads these links, so the thread is parked while it sorts.
static void sort_due(thread *t) {
  lifetime *l = t->lifetime;
  spin_lock(&l->lock);
  entry *rest = l->due_is_sorted ? NULL : l->due.first, *runs[SORT_RUNS] = {0};
  entry_list sorted = {0};
  if (rest) l->due.first = NULL;
  l->due_is_sorted = true;
  spin_unlock(&l->lock);
  if (!rest) return;
  carrier_park(t->carrier);
  while (rest) {
    entry *run = rest;
    rest = rest->next;
    run->next = NULL;
    size_t i = 0;
    for (; runs[i]; runs[i++] = NULL) run = merge_newest_first(runs[i], run);
    runs[i] = run;
  }
  for (size_t i = 0; i < SORT_RUNS; i++) sorted.first = merge_newest_first(runs[i], sorted.first);
  for (sorted.last = sorted.first; sorted.last->next;) sorted.last = sorted.last->next;
  carrier_resume(t->carrier);
  spin_lock(&l->lock);
  sorted.last->next = l->due.first;
  if (!l->due.first) l->due.last = sorted.last;
  l->due.first = sorted.first;
  spin_unlock(&l->lock);
}

static bool run_one_due(thread *t) {
  lifetime *l = t->lifetime;
  spin_lock_politely(&l->lock);
  entry *e = entry_list_take(&l->due), due = e ? *e : (entry){0};
  if (e) entry_remove(t, e);
  if (PEEK(l->overdue)) POKE(l->overdue, l->overdue - 1);
  spin_unlock(&l->lock);
  if (due.kind == ENTRY_DUE_RELEASE) ((void (*)(void *))due.owner)((void *)due.data);
  if (due.kind == ENTRY_DUE_CLEANER) ebb_cleaner_run(&t->fast, (ebb_cleaner *)due.data);
  if (due.kind == ENTRY_DUE_FINALIZER) {
    void *object = (void *)due.object, *data = (void *)due.data;
    EBB_ROOTS(&t->fast, object, data);
    ((ebb_finalizer_fn)due.owner)(&t->fast, object, data);
  }
  return e;
}

// ---- The finalizer thread

static void announce_progress(ebb_heap *h) {
  SEQ_ADD(h->finalizers_done, 1);  // seq_cst: pairs with await_finalizer.
  if (SEQ_LOAD(h->finalizer_waiters) && SEQ_SWAP(h->finalizer_waiters, false))
    os_wake(&h->finalizers_done);
}

static void await_finalizer(thread *t, uint32_t done, int64_t timeout) {
  SEQ_STORE(t->heap->finalizer_waiters, true);
  thread_sleep(t, &t->heap->finalizers_done, done, timeout);
}

static void *finalizer_main(void *argument) {
  thread *t = argument;
  ebb_heap *h = t->heap;
  if (!world_join(t)) {
    free(t);
    SEQ_STORE(h->finalizer_is_lost, true);
    announce_progress(h);
    return NULL;
  }
  for (;;) {
    uint32_t signal = SEQ_LOAD(t->lifetime->due_signal);
    if (SEQ_LOAD(h->is_closing)) break;
    SEQ_STORE(h->finalizer_is_busy, true);
    while (!PEEK(h->is_closing) && run_one_due(t)) {
      COUNT(h->finalizers_run, 1);
      if (PEEK(t->lifetime->overdue)) announce_progress(h);
      ebb_safepoint(&t->fast);
    }
    SEQ_STORE(h->finalizer_is_busy, false);
    announce_progress(h);
    thread_sleep(t, &t->lifetime->due_signal, signal, EBB_FOREVER);
  }
  thread_end(t);
  return NULL;
}

void finalizer_thread_start(ebb_heap *h) {
  if (is_manual(h) || PEEK(h->has_finalizer_thread) || SEQ_SWAP(h->has_finalizer_thread, true))
    return;
  thread *t = thread_new(h);
  if (t) {
    t->runs_finalizers = true;
    t->attachments = 1;
  }
  if (t && os_spawn(&h->finalizer.id, "ebb-finalizer", 0, finalizer_main, t)) return;
  free(t);
  SEQ_STORE(h->has_finalizer_thread, false);  // The next registration tries again.
  announce_progress(h);                       // Another thread may have begun to wait for it.
}

void finalizer_thread_stop(ebb_heap *h) {
  SEQ_STORE(h->is_closing, true);
  if (!h->has_finalizer_thread) return;
  SEQ_ADD(h->lifetime.due_signal, 1);
  os_wake(&h->lifetime.due_signal);
  pthread_join(h->finalizer.id, NULL);
}

static bool finalizer_thread_serves(const thread *t) {
  return SEQ_LOAD(t->heap->has_finalizer_thread) && !SEQ_LOAD(t->heap->finalizer_is_lost) &&
         !t->runs_finalizers;
}

// The count is read first: an entry leaves the list only once the thread is busy.
static bool finalizer_thread_has_work(const ebb_heap *h) {
  return SEQ_LOAD(h->lifetime.due.count) || SEQ_LOAD(h->finalizer_is_busy);
}

// A program that makes finalizable objects faster than they are finalized waits for the backlog.
void finalizers_prepare(thread *t) {
  ebb_heap *h = t->heap;
  finalizer_thread_start(h);
  if (LIKELY(!PEEK(t->lifetime->overdue)) || !finalizer_thread_serves(t) || h->is_held) return;
  int64_t start = os_now(), deadline = start + time_min(h->pause_goal / 2, BACKLOG_WAIT_MOST);
  uint64_t enough = PEEK(h->finalizers_run) + 2;
  for (int64_t now = start; now < deadline; now = os_now()) {
    uint32_t done = SEQ_LOAD(h->finalizers_done);
    if (PEEK(h->finalizers_run) >= enough || !PEEK(t->lifetime->overdue)) break;
    await_finalizer(t, done, deadline - now);
  }
  COUNT(h->stats.pacing_slices, 1);
  count_hold_up(h, HELD_BY_FINALIZERS, os_now() - start);
}

bool finalizers_await_progress(thread *t, uint64_t run_before) {
  ebb_heap *h = t->heap;
  uint64_t seen = PEEK(h->finalizers_run);
  for (int64_t deadline = os_now() + PROGRESS_WAIT; finalizer_thread_serves(t);) {
    uint32_t done = SEQ_LOAD(h->finalizers_done);
    if (!finalizer_thread_has_work(h)) break;
    await_finalizer(t, done, deadline - os_now());
    if (PEEK(h->finalizers_run) != seen)
      deadline = os_now() + PROGRESS_WAIT;
    else if (os_now() >= deadline)
      break;
    seen = PEEK(h->finalizers_run);
  }
  return PEEK(h->finalizers_run) != run_before;
}

void ebb_run_finalizers(ebb_thread *self) {
  thread *t = thread_of(self);
  check_call(t, NULL, __func__);
  if (ebb_finalizers_pending(self)) finalizer_thread_start(t->heap);
  while (finalizer_thread_serves(t)) {
    uint32_t done = SEQ_LOAD(t->heap->finalizers_done);
    if (!finalizer_thread_has_work(t->heap)) return;
    await_finalizer(t, done, EBB_FOREVER);
  }
  do {
    ebb_safepoint(self);
    if (is_manual(t->heap)) sort_due(t);
  } while (run_one_due(t));
}

int ebb_finalizers_pending(ebb_thread *t) { return PEEK(thread_of(t)->lifetime->due.count) != 0; }

// ---- Registering

ebb_status ebb_finalizer_add(ebb_thread *self, void *target, ebb_finalizer_fn run, void *data) {
  thread *t = thread_of(self);
  word object = target_of(t, target, true, __func__);
  if (!object) return ebb_error();
  if (!run) return fail(EBB_EINVAL, "ebb_finalizer_add: the function is NULL");
  EBB_ROOTS(self, object, data);
  finalizers_prepare(t);
  spin_lock(&t->lifetime->lock);
  bool added = entry_add(t, ENTRY_FINALIZER, object, (word)run, (word)data);
  spin_unlock(&t->lifetime->lock);
  return added ? EBB_OK : fail(EBB_ENOMEM, "ebb_finalizer_add: no memory for an entry");
}

ebb_cleaner *ebb_cleaner_add(ebb_thread *self, void *target, void (*run)(ebb_thread *, void *data),
                             void *data) {
  thread *t = thread_of(self);
  word object = target_of(t, target, true, __func__);
  if (object && !run) fail(EBB_EINVAL, "ebb_cleaner_add: the function is NULL");
  if (!object || !run) return NULL;
  EBB_ROOTS(self, object, data);
  finalizers_prepare(t);
  ebb_cleaner *cleaner = (ebb_cleaner *)allocate_builtin(t, &cleaner_type);
  if (!cleaner) return NULL;
  spin_lock(&t->lifetime->lock);
  entry *e = entry_add(t, ENTRY_CLEANER, object, 0, (word)cleaner);
  *cleaner = (ebb_cleaner){(word)data, run, e};
  spin_unlock(&t->lifetime->lock);
  if (!e) fail(EBB_ENOMEM, "ebb_cleaner_add: no memory for an entry");
  return e ? cleaner : NULL;
}

// ---- Shutdown

typedef struct {
  lifetime *lifetime;
  entry_kind kind;
  entry_list due;
} expiry;

static void expire_by_kind(void *context, entry *e) {
  expiry *x = context;
  if (e->kind == x->kind) entry_expire(x->lifetime, e, &x->due);
}

// Between cycles, so that no marker has passed the entries that become roots.
static void run_all_of_kind(thread *t, entry_kind kind) {
  pause_record p;
  while (t->space->phase != PHASE_IDLE || !pause_try_begin(&p, t, CAUSE_REQUEST, EBB_FOREVER))
    if (t->space->phase != PHASE_IDLE) cycle_drive(t, CAUSE_REQUEST, INTENT_ADVANCE, EBB_FOREVER);
  expiry x = {t->lifetime, kind, {0}};
  entries_each(t->lifetime, expire_by_kind, &x);
  due_publish(t->lifetime, &x.due);
  pause_end(&p);
  ebb_run_finalizers(&t->fast);
}

void ebb_finalize_all(ebb_thread *t) {
  run_all_of_kind(thread_of(t), ENTRY_FINALIZER);
  run_all_of_kind(thread_of(t), ENTRY_CLEANER);
}
