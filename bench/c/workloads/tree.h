// Full binary trees of two-word nodes, built from the leaves up.
#ifndef BENCH_TREE_H
#define BENCH_TREE_H

#include "workload.h"

typedef struct Node {
  struct Node *left, *right;
} Node;
TYPE(Node, left, right);

#include "walk.h"

static Node *build(Thread *t, int depth) {
  if (!depth) {
    Node *leaf = NEW(t, Node);
    *leaf = (Node){NULL, NULL};
    return leaf;
  }
  Node *left = build(t, depth - 1), *right = NULL;
  ROOTS(t, left, right);
  right = build(t, depth - 1);
  Node *n = NEW(t, Node);
  *n = (Node){left, right};
  return n;
}

#endif
