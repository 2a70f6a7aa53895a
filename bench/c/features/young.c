// The cost of a young collection beside a million old objects: plain ones, then each with
// something more that the collector must keep track of.
#include "feature.h"

enum { COLLECTIONS = 1000, GARBAGE = 1000, TARGETS_PER_COROUTINE = 10, STACK_WORDS = 32 };

// Returns what must be kept alive, if anything.
typedef void *Track(Thread *t, void *target, ebb_weak_map *map);

static int64_t time_young(Thread *t, int64_t count, int64_t step, Track *track) {
  void **targets = NULL, **kept = NULL;
  ebb_weak_map *map = must(ebb_weak_map_new(t));
  EBB_ROOTS(t, targets, kept, map);
  targets = new_targets(t, count);
  kept = new_refs(t, (size_t)count);
  for (int64_t i = 0; track && i < count; i += step)
    ebb_store(t, &kept[i], track(t, targets[i], map));
  ebb_collect(t, EBB_FULL);
  int64_t spent = 0;
  for (int i = 0; i < COLLECTIONS; i++) {
    for (int j = 0; j < GARBAGE; j++) ebb_keep_alive(NEW(t, Target));
    int64_t start = now_ns();
    ebb_collect(t, EBB_YOUNG);
    spent += now_ns() - start;
  }
  figure("young_us", (double)spent / 1e3 / COLLECTIONS);
  return count;
}

static void *by_weak_ref(Thread *t, void *target, ebb_weak_map *map) {
  (void)map;
  return must(ebb_ref_new(t, EBB_WEAK, target, NULL));
}

static void *by_weak_map(Thread *t, void *target, ebb_weak_map *map) {
  check(ebb_weak_map_put(t, map, target, map));
  return NULL;
}

static void *by_handles(Thread *t, void *target, ebb_weak_map *map) {
  (void)map;
  must(ebb_handle_new(t, target));
  must(ebb_weak_handle_new(t, target));
  return NULL;
}

static void never_run(Thread *t, void *object, void *data) {
  (void)t, (void)object, (void)data;
  fail("a live object was finalized");
}

static void *by_finalizer(Thread *t, void *target, ebb_weak_map *map) {
  (void)map;
  check(ebb_finalizer_add(t, target, never_run, NULL));
  return NULL;
}

// Leaves a root frame on the coroutine's stack, as code that ran there and yielded would.
static void *by_coroutine(Thread *t, void *target, ebb_weak_map *map) {
  (void)map;
  EBB_ROOTS(t, target);
  void **stack = must(calloc(STACK_WORDS, sizeof *stack));
  ebb_coroutine *coroutine =
      must(ebb_coroutine_new(t, stack, STACK_WORDS * sizeof *stack, free, stack));
  ebb_coroutine_switch(t, coroutine);
  *ebb_roots_push(t, stack, 1) = target;
  ebb_coroutine_switch(t, NULL);
  return coroutine;
}

static int64_t plain(Thread *t, int64_t count) { return time_young(t, count, 1, NULL); }
static int64_t weak(Thread *t, int64_t count) { return time_young(t, count, 1, by_weak_ref); }
static int64_t weak_map(Thread *t, int64_t count) { return time_young(t, count, 1, by_weak_map); }
static int64_t handles(Thread *t, int64_t count) { return time_young(t, count, 1, by_handles); }
static int64_t finalizers(Thread *t, int64_t count) {
  return time_young(t, count, 1, by_finalizer);
}
static int64_t coroutines(Thread *t, int64_t count) {
  return time_young(t, count, TARGETS_PER_COROUTINE, by_coroutine);
}

const Feature young_features[] = {{"young-plain", plain},
                                  {"young-weak", weak},
                                  {"young-weak-map", weak_map},
                                  {"young-handles", handles},
                                  {"young-finalizers", finalizers},
                                  {"young-coroutines", coroutines},
                                  {NULL, NULL}};
