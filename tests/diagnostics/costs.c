// costs: measures what docs/diagnostics.md says the diagnostics cost. It is no test.
#include <stdio.h>
#include <time.h>

#include "ebb_debug.h"

enum { SMALL_DEPTH = 14, LARGE_DEPTH = 21, ROUNDS = 300, TREES = 40 };

typedef struct tree {
  struct tree *left, *right;
} tree;
static const ebb_type tree_type = EBB_TYPE(tree, left, right);

static tree *grow(ebb_thread *t, int depth) {
  if (!depth) return ebb_new(t, &tree_type);
  tree *left = grow(t, depth - 1), *right = NULL;
  EBB_ROOTS(t, left, right);
  right = grow(t, depth - 1);
  tree *both = ebb_new(t, &tree_type);
  *both = (tree){left, right};
  return both;
}

// Since the call before.
static double lap_seconds(void) {
  static struct timespec last;
  struct timespec before = last;
  clock_gettime(CLOCK_MONOTONIC, &last);
  return (double)(last.tv_sec - before.tv_sec) + (double)(last.tv_nsec - before.tv_nsec) / 1e9;
}

// Sampling is on in every other round, so that the machine's moods fall on both alike.
static void time_profiler(ebb_thread *t) {
  double seconds[2] = {0};
  grow(t, LARGE_DEPTH - 2);
  for (int round = 0; round < 2 * ROUNDS; round++) {
    ebb_profile_sample(ebb_heap_of(t), round % 2 ? EBB_PROFILE_RATE : 0);
    lap_seconds();
    for (int i = 0; i < TREES; i++) grow(t, SMALL_DEPTH);
    seconds[round % 2] += lap_seconds();
  }
  ebb_profile_sample(ebb_heap_of(t), 0);
  printf("profiler: %+.1f%% at %.1f GB/s\n", 100 * (seconds[1] / seconds[0] - 1),
         24e-9 * ROUNDS * TREES * (2 << SMALL_DEPTH) / seconds[0]);
}

int main(void) {
  ebb_heap *heap = ebb_heap_create(NULL);
  ebb_thread *t = ebb_attach(heap);
  time_profiler(t);
  double millions = (2 << LARGE_DEPTH) / 1e6;
  tree *large = grow(t, LARGE_DEPTH);
  EBB_ROOTS(t, large);
  lap_seconds();
  int failed = ebb_snapshot_write(t, "costs.heapsnapshot") != EBB_OK;
  printf("snapshot: %.1f million objects a second\n", millions / lap_seconds());
  failed |= ebb_census_write(heap, "/dev/null") != EBB_OK;
  printf("census: %.1f million objects a second\n", millions / lap_seconds());
  return remove("costs.heapsnapshot") || failed;
}
