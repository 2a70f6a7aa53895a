// Counts and frees a full binary tree. Include it after defining Node, with `left` and `right`.
#ifndef BENCH_WALK_H
#define BENCH_WALK_H

static int64_t count(const Node *n) { return n->left ? 1 + count(n->left) + count(n->right) : 1; }

static void drop(Node *n) {
  if (n->left) {
    drop(n->left);
    drop(n->right);
  }
  release(n);
}

#endif
