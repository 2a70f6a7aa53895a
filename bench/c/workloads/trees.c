// Binary trees: many short-lived trees beside one long-lived tree.
#include "tree.h"

enum { MIN_DEPTH = 4, MAX_DEPTH = 18 };

// `copies` trees, joined into one.
static Node *forest(Thread *t, int depth, int64_t copies) {
  Node *all = build(t, depth);
  while (--copies) {
    Node *next = NULL;
    ROOTS(t, all, next);
    next = build(t, depth);
    Node *joint = NEW(t, Node);
    *joint = (Node){all, next};
    all = joint;
  }
  return all;
}

// Not inlined, so that no stale pointer to the tree stays in the caller's frame.
static __attribute__((noinline)) int64_t temporary(Thread *t, int depth, int64_t copies) {
  Node *n = forest(t, depth, copies);
  int64_t nodes = count(n);
  if (EXPLICIT_FREE) drop(n);
  return nodes;
}

int64_t trees(Thread *t, Job *job) {
  int64_t sum = temporary(t, MAX_DEPTH + 1, job->scale);
  Node *kept = forest(t, MAX_DEPTH, job->scale);
  ROOTS(t, kept);
  for (int depth = MIN_DEPTH; depth <= MAX_DEPTH; depth += 2)
    for (int64_t i = job->scale << (MAX_DEPTH - depth + MIN_DEPTH); i > 0; i--)
      sum += temporary(t, depth, 1);
  return sum + count(kept);
}
