// Programs that mix ebb's features in unusual proportions. Each follows from a seed, and is run at
// one size and at ten times that, to find what grows faster than the job.
#ifndef RELIABILITY_MIX_H
#define RELIABILITY_MIX_H

#include <stdatomic.h>

#include "support/support.h"

// What keeps an item from outside the heap, until its place is used again.
typedef struct {
  ebb_handle *handle;
  void *pinned;
} outside_hold;

typedef struct job {
  ebb_thread *t;
  uint64_t random;
  size_t width;  // Of its tables, lists and buffers.
  size_t places;
  struct {
    void **items;  // One for each place.
    ebb_weak_map *map;
    ebb_queue *queue;
    void *strong_table, *weak_table;  // These grow with the job, and do not change.
  } roots;
  ebb_side_table *side_table;
  outside_hold *holds;
} job;

typedef struct {
  const char *name;
  void *(*make)(job *j, outside_hold *hold);
  size_t bytes, bytes_per_width;  // Roughly what an item takes, in the heap and outside it.
} feature;

// ---- features.c

enum { FEATURES = 16 };
extern const feature features[FEATURES];

typedef struct {
  atomic_size_t duties;        // That have yet to run.
  atomic_size_t native_bytes;  // That objects own.
  atomic_size_t work;          // The collector's, in slots visited or the like.
} tallies;
extern tallies tally;

static inline void tally_add(atomic_size_t *count, size_t change) {
  atomic_fetch_add_explicit(count, change, memory_order_relaxed);
}

void *table_of_items(job *j, size_t length, bool is_weak);

// ---- program.c

// Says what is wrong with the program of this seed, or returns NULL. `bytes` is the smaller size.
const char *mix_find_fault(uint64_t seed, size_t bytes, const char *options, bool prints);

#endif
