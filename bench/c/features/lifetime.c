// weak, finalizers, cleaners: register a million live objects, drop them all, collect, and hear of
// each death. backlog, soft: make far more than fits in the heap, and survive.
#include <stdatomic.h>

#include "feature.h"

enum { BULK = 1000, SLOW_FINALIZER_NS = 2000 };

static _Atomic int64_t finalized;

static void let_go(Thread *t, void **targets, int64_t count) {
  for (int64_t i = 0; i < count; i++) ebb_store(t, &targets[i], NULL);
  ebb_collect(t, EBB_FULL);
}

static int64_t weak(Thread *t, int64_t count) {
  void **targets = NULL, **refs = NULL;
  ebb_queue *queue = must(ebb_queue_new(t));
  EBB_ROOTS(t, targets, refs, queue);
  targets = new_targets(t, count);
  refs = new_refs(t, (size_t)count);
  for (int64_t i = 0; i < count; i++)
    ebb_store(t, &refs[i], must(ebb_ref_new(t, EBB_WEAK, targets[i], queue)));
  let_go(t, targets, count);
  int64_t delivered = 0;
  while (ebb_queue_poll(t, queue)) delivered++;
  return delivered;
}

static void note_cleaned(Thread *t, void *data) {
  (void)t, (void)data;
  finalized++;
}

static void note_finalized(Thread *t, void *object, void *data) {
  (void)object;
  note_cleaned(t, data);
}

static int64_t finalize_targets(Thread *t, int64_t count, int with_cleaners) {
  void **targets = new_targets(t, count);
  EBB_ROOTS(t, targets);
  for (int64_t i = 0; i < count; i++) {
    if (with_cleaners)
      must(ebb_cleaner_add(t, targets[i], note_cleaned, NULL));
    else
      check(ebb_finalizer_add(t, targets[i], note_finalized, NULL));
  }
  let_go(t, targets, count);
  ebb_run_finalizers(t);
  return finalized;
}

static int64_t finalizers(Thread *t, int64_t count) { return finalize_targets(t, count, 0); }
static int64_t cleaners(Thread *t, int64_t count) { return finalize_targets(t, count, 1); }

static void finalize_slowly(Thread *t, void *object, void *data) {
  for (int64_t end = now_ns() + SLOW_FINALIZER_NS; now_ns() < end;) continue;
  note_finalized(t, object, data);
}

static int64_t backlog(Thread *t, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    check(ebb_finalizer_add(t, new_bytes(t, BULK), finalize_slowly, NULL));
  ebb_collect(t, EBB_FULL);
  ebb_run_finalizers(t);
  return finalized;
}

static int64_t soft(Thread *t, int64_t count) {
  int64_t slots = count / 4, cached = 0;
  ebb_ref **refs = new_refs(t, (size_t)slots);
  EBB_ROOTS(t, refs);
  for (; cached < count; cached++)
    ebb_store(t, &refs[cached % slots], must(ebb_ref_new(t, EBB_SOFT, new_bytes(t, BULK), NULL)));
  return cached;
}

const Feature lifetime_features[] = {{"weak", weak},         {"finalizers", finalizers},
                                     {"cleaners", cleaners}, {"backlog", backlog},
                                     {"soft", soft},         {NULL, NULL}};
