// A search tree that is updated by copying the path, with a window of earlier versions that share
// most of their nodes. The version with explicit frees counts references.
#include "workload.h"

enum { KEYS = 200000, UPDATES = 300000, VERSIONS = 256, UPDATES_PER_VERSION = 256 };

typedef struct Map {
  struct Map *left, *right;
  int32_t key, value;
#if EXPLICIT_FREE
  int64_t other_owners;
#endif
} Map;
TYPE(Map, left, right);

#if EXPLICIT_FREE
static Map *share(Map *m) {
  if (m) m->other_owners++;
  return m;
}

static void disown(Map *m) {
  if (!m || m->other_owners--) return;
  disown(m->left);
  disown(m->right);
  release(m);
}
#else
static Map *share(Map *m) { return m; }
static void disown(Map *m) { (void)m; }
#endif

static Map *put(Thread *t, Map *m, int32_t key, int32_t value) {
  Map *child = NULL;
  ROOTS(t, m, child);
  if (m && key != m->key) child = put(t, key < m->key ? m->left : m->right, key, value);
  Map *copy = NEW(t, Map);
  if (!m)
    *copy = (Map){.key = key, .value = value};
  else if (key < m->key)
    *copy = (Map){.left = child, .right = share(m->right), .key = m->key, .value = m->value};
  else if (key > m->key)
    *copy = (Map){.left = share(m->left), .right = child, .key = m->key, .value = m->value};
  else
    *copy = (Map){.left = share(m->left), .right = share(m->right), .key = key, .value = value};
  return copy;
}

static int64_t get(const Map *m, int32_t key) {
  while (m && m->key != key) m = key < m->key ? m->left : m->right;
  return m ? m->value : 0;
}

static void replace(Thread *t, Map **slot, Map *m) {
  disown(*slot);
  STORE(t, slot, m);
}

int64_t persistent(Thread *t, Job *job) {
  int64_t updates = steps_of(job, UPDATES), kept = VERSIONS * job->scale, sum = 0;
  uint64_t state = RANDOM_SEED;
  Map **maps = new_refs(t, (size_t)job->scale);
  ROOTS(t, maps);
  Map **versions = new_refs(t, (size_t)kept);
  ROOTS(t, versions);
  for (int64_t i = 0; i < updates; i++) {
    int64_t which = below(next_random(&state), job->scale);
    int32_t key = (int32_t)below(next_random(&state), KEYS);
    Map *updated = put(t, maps[which], key, (int32_t)i);
    replace(t, &maps[which], updated);
    if (i % UPDATES_PER_VERSION == 0) {
      Map **oldest = &versions[i / UPDATES_PER_VERSION % kept];
      sum += get(*oldest, key);
      replace(t, oldest, share(updated));
    }
    gaps_step(&job->gaps, i);
  }
  if (frees_at_end(job)) {
    for (int64_t i = 0; i < kept; i++) disown(versions[i]);
    for (int64_t i = 0; i < job->scale; i++) disown(maps[i]);
    release(versions);
    release(maps);
  }
  return sum;
}
