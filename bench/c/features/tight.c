// Items are replaced at random, in a heap with room and then in one that their live data fills to
// 87%. The figure is the share of its speed that the program keeps.
#include "../random.h"

#include "feature.h"

enum { LIVE_BYTES_PER_COUNT = 232, FULL_PERCENT = 87, TIMED_NS = 2000000000, MAPS = 64 };
enum { HASH_ENTRY_BYTES = 48 };  // Each key has one, which live_bytes leaves out.

typedef struct {
  void *(*make)(Thread *t, uint64_t seed, ebb_weak_map *map);
  int64_t usual_bytes, uncounted_bytes;
} Shape;

// From 16 bytes to 32 KiB.
static size_t size_for(uint64_t seed) { return 16 + (seed >> 8) % ((size_t)16 << seed % 12); }

static void *buffer(Thread *t, uint64_t seed, ebb_weak_map *map) {
  (void)map;
  return new_bytes(t, size_for(seed));
}

static void *array(Thread *t, uint64_t seed, ebb_weak_map *map) {
  (void)map;
  return new_refs(t, size_for(seed) / sizeof(void *));
}

typedef struct Link {
  struct Link *next;
  int64_t value;
} Link;
TYPE(Link, next);

static void *list(Thread *t, uint64_t seed, ebb_weak_map *map) {
  (void)seed, (void)map;
  Link *first = NULL;
  EBB_ROOTS(t, first);
  for (int i = 0; i < 31; i++) {
    Link *link = NEW(t, Link);
    link->next = first;
    first = link;
  }
  return first;
}

static void *key(Thread *t, uint64_t seed, ebb_weak_map *map) {
  (void)seed;
  void *made = NULL;
  EBB_ROOTS(t, map, made);
  made = NEW(t, Target);
  void *value = NEW(t, Target);
  check(ebb_weak_map_put(t, map, made, value));
  return made;
}

// An item keeps its size when it is replaced, so the live data stays the same.
static void replace(Thread *t, Shape shape, void ***items, ebb_weak_map ***maps, int64_t i) {
  uint64_t seed = RANDOM_SEED + (uint64_t)i * 0x9e3779b97f4a7c15U;
  void *item = shape.make(t, next_random(&seed), (*maps)[i % MAPS]);
  ebb_store(t, &(*items)[i], item);
}

static double steps_per_ns(Thread *t, Shape shape, int64_t count, size_t *live) {
  void **items = NULL;
  ebb_weak_map **maps = new_refs(t, MAPS);
  EBB_ROOTS(t, items, maps);
  items = new_refs(t, (size_t)count);
  for (int i = 0; i < MAPS; i++) {
    ebb_weak_map *map = must(ebb_weak_map_new(t));
    ebb_store(t, &maps[i], map);
  }
  for (int64_t i = 0; i < count; i++) replace(t, shape, &items, &maps, i);
  ebb_collect(t, EBB_FULL);
  *live = ebb_heap_stats(heap_of(t)).live_bytes + (size_t)(count * shape.uncounted_bytes);
  uint64_t state = RANDOM_SEED;
  int64_t start = now_ns(), steps = 0;
  for (; steps % 256 || now_ns() - start < TIMED_NS; steps++)
    replace(t, shape, &items, &maps, below(next_random(&state), count));
  return (double)steps / (double)(now_ns() - start);
}

static int64_t compare(int64_t count, Shape shape) {
  double speeds[2];
  size_t live = 0;
  for (int i = 0; i < 2; i++) {
    Heap *heap = must(ebb_heap_create(&(ebb_options){.heap_max = live / FULL_PERCENT * 100}));
    Thread *t = attach(heap);
    speeds[i] = steps_per_ns(t, shape, count * LIVE_BYTES_PER_COUNT / shape.usual_bytes, &live);
    detach(t);
    ebb_heap_destroy(heap);
  }
  figure("speed_kept", speeds[1] / speeds[0]);
  return count;
}

#define TIGHT(name, ...)                          \
  static int64_t name(Thread *t, int64_t count) { \
    (void)t;                                      \
    return compare(count, (Shape){__VA_ARGS__});  \
  }
TIGHT(buffers, buffer, 2780, 0)
TIGHT(arrays, array, 2780, 0)
TIGHT(lists, list, 752, 0)
TIGHT(keys, key, 144, HASH_ENTRY_BYTES)

const Feature tight_features[] = {{"tight-buffers", buffers},
                                  {"tight-arrays", arrays},
                                  {"tight-lists", lists},
                                  {"tight-keys", keys},
                                  {NULL, NULL}};
