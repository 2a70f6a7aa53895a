// Benchmarks of references, finalization and monitors. Each is given how many objects to use, and
// returns how many of them it saw through.
#ifndef BENCH_FEATURE_H
#define BENCH_FEATURE_H

#include "../peer.h"

typedef struct {
  const char *name;
  int64_t (*run)(Thread *t, int64_t count);
} Feature;

// Each list ends with a NULL name. Boehm has only the first.
extern const Feature lifetime_features[], ephemeron_features[], young_features[], lock_features[],
    tight_features[];

typedef struct {
  int64_t value;
} Target;
DATA_TYPE(Target);

// An array of new objects.
static inline void **new_targets(Thread *t, int64_t count) {
  void **targets = new_refs(t, (size_t)count);
  ROOTS(t, targets);
  for (int64_t i = 0; i < count; i++) STORE(t, &targets[i], NEW(t, Target));
  return targets;
}

#endif
