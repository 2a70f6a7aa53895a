// A big splay tree: every step rewires a path of old nodes in place, then adds or removes one.
#include "workload.h"

enum { KEYS = 1000000, TOGGLES = 750000, PAYLOAD = 64 };

typedef struct Item {
  struct Item *left, *right;
  uint8_t *payload;
  int64_t key;
} Item;
TYPE(Item, left, right, payload);

// Brings `key`, or a neighbour of it, to the root, top-down.
static Item *splay(Thread *t, Item *n, int64_t key) {
  Item sides = {0}, *smaller = &sides, *greater = &sides;
  while (key != n->key) {
    if (key < n->key) {
      Item *child = n->left;
      if (child && key < child->key) {
        STORE(t, &n->left, child->right);
        STORE(t, &child->right, n);
        n = child;
      }
      if (!n->left) break;
      STORE(t, &greater->left, n);
      greater = n;
      n = n->left;
    } else {
      Item *child = n->right;
      if (child && key > child->key) {
        STORE(t, &n->right, child->left);
        STORE(t, &child->left, n);
        n = child;
      }
      if (!n->right) break;
      STORE(t, &smaller->right, n);
      smaller = n;
      n = n->right;
    }
  }
  STORE(t, &smaller->right, n->left);
  STORE(t, &greater->left, n->right);
  STORE(t, &n->left, sides.right);
  STORE(t, &n->right, sides.left);
  return n;
}

// `root` has been splayed around `key`.
static Item *insert(Thread *t, Item *root, int64_t key) {
  uint8_t *payload = NULL;
  ROOTS(t, root, payload);
  payload = memset(new_bytes(t, PAYLOAD), (uint8_t)key, PAYLOAD);
  Item *n = NEW(t, Item);
  *n = (Item){NULL, NULL, payload, key};
  if (!root) return n;
  Item **cut = key < root->key ? &root->left : &root->right;
  n->left = key < root->key ? *cut : root;
  n->right = key < root->key ? root : *cut;
  STORE(t, cut, NULL);
  return n;
}

static Item *remove_root(Thread *t, Item *root) {
  Item *rest = root->right;
  if (root->left) {
    rest = splay(t, root->left, root->key);
    STORE(t, &rest->right, root->right);
  }
  release(root->payload);
  release(root);
  return rest;
}

static void drop(Item *n) {
  if (!n) return;
  drop(n->left);
  drop(n->right);
  release(n->payload);
  release(n);
}

int64_t rewire(Thread *t, Job *job) {
  int64_t toggles = steps_of(job, TOGGLES), sum = 0;
  uint64_t state = RANDOM_SEED;
  Item **roots = new_refs(t, (size_t)job->scale);
  ROOTS(t, roots);
  for (int64_t i = 0; i < toggles; i++) {
    int64_t which = below(next_random(&state), job->scale);
    int64_t key = below(next_random(&state), KEYS);
    Item *root = roots[which] ? splay(t, roots[which], key) : NULL;
    if (root && root->key == key) {
      sum += key + root->payload[PAYLOAD - 1];
      root = remove_root(t, root);
    } else {
      root = insert(t, root, key);
    }
    STORE(t, &roots[which], root);
    gaps_step(&job->gaps, i);
  }
  if (frees_at_end(job)) {
    for (int64_t i = 0; i < job->scale; i++) drop(roots[i]);
    release(roots);
  }
  return sum;
}
