// A persistent 16-way trie updated by path copying, with 64 old versions kept.
#include "workload.h"

enum { LEVELS = 5, WAYS = 16, VERSIONS = 64, UPDATES = 3000000 };

typedef struct {
  void *note;
  int64_t value;
} Leaf;
TYPE(Leaf, note);

static void *put(Thread *t, void **from, int level, uint64_t key, int64_t value) {
  if (level == LEVELS) {
    int64_t before = from ? ((Leaf *)from)->value : 0;
    Leaf *leaf = NEW(t, Leaf);
    *leaf = (Leaf){NULL, value + before};
    return leaf;
  }
  void *child = NULL;
  ROOTS(t, from, child);
  child = put(t, from ? from[key % WAYS] : NULL, level + 1, key / WAYS, value);
  void **copy = new_refs(t, WAYS);
  if (from) memcpy(copy, from, WAYS * sizeof *copy);
  copy[key % WAYS] = child;
  return copy;
}

static int64_t total(void **node, int level) {
  if (!node) return 0;
  if (level == LEVELS) return ((Leaf *)node)->value;
  int64_t sum = 0;
  for (int i = 0; i < WAYS; i++) sum += total(node[i], level + 1);
  return sum;
}

int64_t hamt(Thread *t, Job *job) {
  uint64_t r = RANDOM_SEED;
  void **versions = new_refs(t, VERSIONS), *map = NULL;
  ROOTS(t, versions, map);
  for (int64_t i = 0; i < steps_of(job, UPDATES); i++) {
    map = put(t, map, 0, next_random(&r), i & 1023);
    if (i % 1000 == 0) STORE(t, &versions[i / 1000 % VERSIONS], map);
  }
  return total(map, 0) + total(versions[7], 0);
}
