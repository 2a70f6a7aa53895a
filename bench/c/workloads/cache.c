// An LRU cache: a large old heap whose pointers change all the time.
#include "workload.h"

enum { CAPACITY = 2000000, KEYS = 4000000, OPS = 10000000, SCRATCH = 64 };

typedef struct Entry {
  struct Entry *chain, *prev, *next;
  uint8_t *value;
  int64_t key;
} Entry;
TYPE(Entry, chain, prev, next, value);

static Entry **table, *list;  // `list` is a sentinel: next is newest, prev is oldest.
static int64_t mask;
static uint8_t *volatile sink;

static inline void unlink_entry(Thread *t, Entry *e) {
  STORE(t, &e->prev->next, e->next);
  STORE(t, &e->next->prev, e->prev);
}

// `e` already points at its new neighbours.
static inline void link_front(Thread *t, Entry *e) {
  STORE(t, &list->next->prev, e);
  STORE(t, &list->next, e);
}

static void touch(Thread *t, Entry *e) {
  unlink_entry(t, e);
  STORE(t, &e->prev, list);
  STORE(t, &e->next, list->next);
  link_front(t, e);
}

static void insert(Thread *t, int64_t key) {
  size_t length = (size_t)(32 + key % 97);
  uint8_t *value = memset(new_bytes(t, length), (uint8_t)key, length);
  ROOTS(t, value);
  Entry *e = NEW(t, Entry);
  *e = (Entry){table[key & mask], list, list->next, value, key};
  STORE(t, &table[key & mask], e);
  link_front(t, e);
}

static void evict(Thread *t) {
  Entry *e = list->prev, **link = &table[e->key & mask];
  unlink_entry(t, e);
  while (*link != e) link = &(*link)->chain;
  STORE(t, link, e->chain);
  release(e->value);
  release(e);
}

static void create(Thread *t, int64_t capacity) {
  root_add(t, &table);
  root_add(t, &list);
  root_add(t, &sink);
  while (mask < capacity) mask = mask * 2 + 1;
  table = new_refs(t, (size_t)mask + 1);
  list = NEW(t, Entry);
  *list = (Entry){NULL, list, list, NULL, -1};
}

int64_t cache(Thread *t, Job *job) {
  int64_t scale = job->scale, hits = 0, size = 0;
  uint64_t state = RANDOM_SEED;
  create(t, CAPACITY * scale);
  gaps_resume(&job->gaps);
  for (int64_t i = 0; i < OPS * scale; i++) {
    uint64_t r = next_random(&state);
    uint8_t *scratch = memset(new_bytes(t, SCRATCH), 0, SCRATCH);
    scratch[r & 63] = 1;
    release(sink);
    sink = scratch;
    int64_t key = (int64_t)(r % KEYS) + KEYS * below(r, scale);
    Entry *e = table[key & mask];
    while (e && e->key != key) e = e->chain;
    if (e) {
      hits += sink[r & 63];
      touch(t, e);
    } else {
      insert(t, key);
      if (++size > CAPACITY * scale) evict(t);
    }
    gaps_step(&job->gaps, i);
  }
  return hits;
}
