// Registering and running finalizers, cleaners and releases.
//
// What is due stays a root in its entry until the moment it is run, and from then on in a root
// frame. Nothing is held across the call, so a finalizer that is run by hand may longjmp.
#include "runtime/runtime.h"

enum { SORT_RUNS = 64 };

static const ebb_type cleaner_type = {EBB_STRUCT_LAYOUT_(EBB_TYPE_BUILTIN_, ebb_cleaner, data)};

static bool is_manual(const ebb_heap *h) { return h->options.finalizers == EBB_FINALIZERS_MANUAL; }

void ebb_cleaner_run(ebb_thread *self, ebb_cleaner *cleaner) {
  thread *t = thread_of(self);
  check_call(t, cleaner, __func__);
  spin_lock(&t->entries->lock);
  void (*run)(ebb_thread *, void *) = cleaner->run;
  void *data = (void *)cleaner->data;
  if (cleaner->registration) entry_remove(t, cleaner->registration);
  cleaner->run = NULL;
  cleaner->registration = NULL;
  barrier_update(t, &cleaner->data, 0);
  spin_unlock(&t->entries->lock);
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
  lifetime *l = lifetime_of(t->heap);
  spin_lock(&l->entries->lock);
  entry *rest = l->due_is_sorted ? NULL : l->due.first, *runs[SORT_RUNS] = {0};
  entry_list sorted = {0};
  if (rest) l->due.first = NULL;
  l->due_is_sorted = true;
  spin_unlock(&l->entries->lock);
  if (!rest) return;
  mutator_of(t)->has_due_entries = true;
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
  spin_lock(&l->entries->lock);
  sorted.last->next = l->due.first;
  if (!l->due.first) l->due.last = sorted.last;
  l->due.first = sorted.first;
  mutator_of(t)->has_due_entries = false;
  spin_unlock(&l->entries->lock);
}

bool run_one_due(thread *t) {
  lifetime *l = lifetime_of(t->heap);
  spin_lock_politely(&l->entries->lock);
  entry *e = entry_list_take(&l->due), due = e ? *e : (entry){0};
  if (e) entry_remove(t, e);
  spin_unlock(&l->entries->lock);
  if (due.kind == ENTRY_DUE_RELEASE) ((void (*)(void *))due.owner)((void *)due.data);
  if (due.kind == ENTRY_DUE_CLEANER) ebb_cleaner_run(&t->fast, (ebb_cleaner *)due.data);
  if (due.kind == ENTRY_DUE_FINALIZER) {
    void *object = (void *)due.object, *data = (void *)due.data;
    EBB_ROOTS(&t->fast, object, data);
    ((ebb_finalizer_fn)due.owner)(&t->fast, object, data);
  }
  return e;
}

size_t ebb_run_some_finalizers(ebb_thread *self, size_t most) {
  thread *t = thread_of(self);
  check_call(t, NULL, __func__);
  size_t count = 0;
  if (finalizer_thread_finish(t, most, &count)) return count;
  for (; count < most; count++) {
    ebb_safepoint(self);
    if (is_manual(t->heap)) sort_due(t);
    if (!run_one_due(t)) break;
  }
  return count;
}

void ebb_run_finalizers(ebb_thread *t) {
  check_call(thread_of(t), NULL, __func__);
  ebb_run_some_finalizers(t, SIZE_MAX);
}

int ebb_finalizers_pending(ebb_thread *t) {
  return PEEK(lifetime_of(thread_of(t)->heap)->due.count) != 0;
}

// ---- Registering

ebb_status ebb_finalizer_add(ebb_thread *self, void *target, ebb_finalizer_fn run, void *data) {
  thread *t = thread_of(self);
  word object = target_of(t, target, true, __func__);
  if (!object) return ebb_error();
  if (!run) return fail(EBB_EINVAL, "ebb_finalizer_add: the function is NULL");
  EBB_ROOTS(self, object, data);
  ebb_safepoint(self);
  prepare_for_duty(t);
  spin_lock(&t->entries->lock);
  bool added = entry_add(t, ENTRY_FINALIZER, object, (word)run, (word)data);
  spin_unlock(&t->entries->lock);
  return added ? EBB_OK : NO_MEMORY(__func__);
}

ebb_cleaner *ebb_cleaner_add(ebb_thread *self, void *target, void (*run)(ebb_thread *, void *data),
                             void *data) {
  thread *t = thread_of(self);
  word object = target_of(t, target, true, __func__);
  if (object && !run) fail(EBB_EINVAL, "ebb_cleaner_add: the function is NULL");
  if (!object || !run) return NULL;
  EBB_ROOTS(self, object, data);
  prepare_for_duty(t);
  ebb_cleaner *cleaner = (ebb_cleaner *)allocate_builtin(t, &cleaner_type);
  if (!cleaner) return NULL;
  spin_lock(&t->entries->lock);
  entry *e = entry_add(t, ENTRY_CLEANER, object, 0, (word)cleaner);
  *cleaner = (ebb_cleaner){(word)data, run, e};
  spin_unlock(&t->entries->lock);
  if (!e) NO_MEMORY(__func__);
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
  for (;;) {
    if (!cycle_finish(t, CAUSE_REQUEST) || !pause_begin(&p, t, CAUSE_REQUEST)) return;
    if (t->space->phase == PHASE_IDLE && t->space->young_phase == YOUNG_IDLE) break;
    pause_end(&p);
    if (t->space->young_phase != YOUNG_IDLE &&
        !cycle_drive(t, CAUSE_REQUEST, INTENT_FINISH_YOUNG, EBB_FOREVER))
      return;
  }
  expiry x = {lifetime_of(t->heap), kind, {0}};
  entries_each(t->entries, expire_by_kind, &x);
  due_publish(lifetime_of(t->heap), &x.due);
  pause_end(&p);
  ebb_run_finalizers(&t->fast);
}

void ebb_finalize_all(ebb_thread *t) {
  run_all_of_kind(thread_of(t), ENTRY_FINALIZER);
  run_all_of_kind(thread_of(t), ENTRY_CLEANER);
}
