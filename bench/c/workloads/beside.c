// Short-lived trees, first alone and then beside 2 GiB of live ones. Besides the usual figures it
// gives the speed of the slowest 100 ms of the second part, as a share of the median of the first.
#include "tree.h"

enum { KEPT_TREES = 21845, KEPT_DEPTH = 11, SHORT_DEPTH = 12, WINDOWS_MOST = 4096 };
enum { ALONE_WINDOWS = 10, WINDOWS_PER_SECOND = 10, TREES_PER_REPLACEMENT = 50 };
#define WINDOW_NS INT64_C(100000000)

// Some of the live trees are replaced, so that full cycles come due.
static double trees_in_a_window(Thread *t, Job *job, Node **const *kept, uint64_t *r) {
  int64_t made = 0, start = now_ns();
  for (gaps_resume(&job->gaps); job->gaps.last < start + WINDOW_NS; gaps_tick(&job->gaps)) {
    Node *tree = build(t, SHORT_DEPTH);
    if (!tree->left) fail("a tree was damaged");
    if (EXPLICIT_FREE) drop(tree);
    if (++made % TREES_PER_REPLACEMENT || !*kept) continue;
    int64_t place = below(next_random(r), KEPT_TREES * job->scale);
    if (EXPLICIT_FREE) drop((*kept)[place]);
    tree = build(t, KEPT_DEPTH);
    STORE(t, &(*kept)[place], tree);
  }
  return (double)made / (double)(job->gaps.last - start);
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int64_t beside(Thread *t, Job *job) {
  static double alone[ALONE_WINDOWS], speeds[WINDOWS_MOST];
  uint64_t r = RANDOM_SEED;
  int64_t sum = 0, kept_count = KEPT_TREES * job->scale;
  size_t windows = (size_t)job->argument * WINDOWS_PER_SECOND;
  if (windows > WINDOWS_MOST) fail("that is too many seconds");
  Node **kept = NULL;
  ROOTS(t, kept);
  for (size_t i = 0; i < ALONE_WINDOWS; i++) alone[i] = trees_in_a_window(t, job, &kept, &r);
  kept = new_refs(t, (size_t)kept_count);
  for (int64_t i = 0; i < kept_count; i++) {
    Node *tree = build(t, KEPT_DEPTH);
    STORE(t, &kept[i], tree);
  }
  for (size_t i = 0; i < windows; i++) speeds[i] = trees_in_a_window(t, job, &kept, &r);
  qsort(alone, ALONE_WINDOWS, sizeof *alone, ascending);
  qsort(speeds, windows, sizeof *speeds, ascending);
  figure("slowest_share", speeds[0] / alone[ALONE_WINDOWS / 2]);
  figure("median_share", speeds[windows / 2] / alone[ALONE_WINDOWS / 2]);
  for (int64_t i = 0; i < kept_count; i++) sum += count(kept[i]);
  figure("live_mib", (double)sum * (sizeof(Node) + 8) / (1 << 20));
  return sum;
}
