// The shape of the Ellis/Kovac/Boehm GCBench, repeated five times.
#include "workload.h"

enum { ROUNDS = 5, STRETCH = 18, KEPT = 16, MIN_DEPTH = 4, MAX_DEPTH = 16, DOUBLES = 500000 };

typedef struct Node {
  struct Node *left, *right;
  int32_t i, j;
} Node;
TYPE(Node, left, right);

#include "walk.h"

static inline Node *leaf(Thread *t) {
  Node *n = NEW(t, Node);
  *n = (Node){NULL, NULL, 0, 0};
  return n;
}

// Joins `left` to a tree that `make` builds.
static inline Node *join(Thread *t, Node *left, Node *(*make)(Thread *, int), int depth) {
  Node *right = NULL;
  ROOTS(t, left, right);
  right = make(t, depth);
  Node *n = NEW(t, Node);
  *n = (Node){left, right, 0, 0};
  return n;
}

static int tree_size(int depth) { return (2 << depth) - 1; }

static void populate(Thread *t, Node *n, int depth) {
  if (!depth) return;
  ROOTS(t, n);
  STORE(t, &n->left, leaf(t));
  STORE(t, &n->right, leaf(t));
  populate(t, n->left, depth - 1);
  populate(t, n->right, depth - 1);
}

static Node *top_down(Thread *t, int depth) {
  Node *n = leaf(t);
  ROOTS(t, n);
  populate(t, n, depth);
  return n;
}

static Node *bottom_up(Thread *t, int depth) {
  return depth ? join(t, bottom_up(t, depth - 1), bottom_up, depth - 1) : leaf(t);
}

static Node *forest(Thread *t, Node *(*make)(Thread *, int), int depth, int64_t copies) {
  Node *all = make(t, depth);
  while (--copies) all = join(t, all, make, depth);
  return all;
}

// Lets go of a tree; returns the length of its left spine.
static int64_t discard(Node *root) {
  int64_t spine = 0;
  for (Node *n = root; n; n = n->left) spine++;
  if (EXPLICIT_FREE) drop(root);
  return spine;
}

static int64_t one_round(Thread *t, int64_t scale) {
  int64_t sum = discard(forest(t, bottom_up, STRETCH, scale));
  Node *kept = forest(t, top_down, KEPT, scale);
  ROOTS(t, kept);
  double *doubles = new_bytes(t, (size_t)scale * DOUBLES * sizeof *doubles);
  ROOTS(t, doubles);
  for (int i = 0; i < scale * DOUBLES / 2; i++) doubles[i] = 1.0 / (i + 1);
  for (int depth = MIN_DEPTH; depth <= MAX_DEPTH; depth += 2) {
    int64_t repeats = scale * (2 * tree_size(STRETCH) / tree_size(depth));
    for (int64_t i = 0; i < repeats; i++) sum += discard(top_down(t, depth));
    for (int64_t i = 0; i < repeats; i++) sum += discard(bottom_up(t, depth));
  }
  sum += count(kept) + (int64_t)(1 / doubles[1023]);
  release(doubles);
  return sum + discard(kept);
}

int64_t gcbench(Thread *t, Job *job) {
  int64_t sum = 0;
  for (int i = 0; i < ROUNDS; i++) sum += one_round(t, job->scale);
  return sum;
}
