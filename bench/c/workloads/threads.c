// A fixed number of small trees, shared out among threads that have nothing else in common. One
// tree in sixteen is kept a while, so that collections have work to do.
#include "tree.h"

enum { DEPTH = 7, TREES = 480000, KEEP_EVERY = 16, KEPT = 240 };

static int64_t build_share(Thread *t, Worker *worker) {
  const Job *job = worker->shared;
  int64_t kept = KEPT * job->scale / job->argument + 1, at = 0, sum = 0;
  Node **latest = new_refs(t, (size_t)kept);
  ROOTS(t, latest);
  for (int64_t i = worker->index, made = 0; i < TREES * job->scale; i += job->argument, made++) {
    Node *tree = build(t, DEPTH), *garbage = tree;
    sum += count(tree);
    if (made % KEEP_EVERY == 0) {
      garbage = latest[at];
      STORE(t, &latest[at], tree);
      if (++at == kept) at = 0;
    }
    if (garbage && EXPLICIT_FREE) drop(garbage);
    gaps_tick(&worker->gaps);
  }
  return sum;
}

int64_t threads(Thread *t, Job *job) {
  return run_workers(t, job, job->argument, build_share, job);
}
