// lifetime.c for Boehm. It has no queues, so cleared links are found by looking at them all.
#define USE_BOEHM 1
#include "feature.h"

static int64_t finalized;

static void let_go(void **targets, int64_t count) {
  memset(targets, 0, (size_t)count * sizeof *targets);
  GC_gcollect();
  GC_reachable_here(targets);  // Or the compiler drops the memset.
}

static int64_t weak(Thread *t, int64_t count) {
  void **targets = new_targets(t, count), ***links = new_refs(t, (size_t)count);
  for (int64_t i = 0; i < count; i++) {
    links[i] = new_bytes(t, sizeof(void *));
    *links[i] = targets[i];
    if (GC_general_register_disappearing_link(links[i], targets[i])) fail("out of memory");
  }
  let_go(targets, count);
  int64_t cleared = 0;
  for (int64_t i = 0; i < count; i++) cleared += !*links[i];
  return cleared;
}

static void note_finalized(void *object, void *data) {
  (void)object, (void)data;
  finalized++;
}

static int64_t finalizers(Thread *t, int64_t count) {
  void **targets = new_targets(t, count);
  for (int64_t i = 0; i < count; i++)
    GC_register_finalizer_no_order(targets[i], note_finalized, NULL, NULL, NULL);
  let_go(targets, count);
  GC_invoke_finalizers();
  return finalized;
}

const Feature lifetime_features[] = {{"weak", weak}, {"finalizers", finalizers}, {NULL, NULL}};
