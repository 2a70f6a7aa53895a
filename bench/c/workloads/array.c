// One array of 25 million references, written at random with new objects.
#include "workload.h"

enum { SLOTS = 25000000, WRITES = 25000000 };

typedef struct {
  int64_t value;
} Box;
DATA_TYPE(Box);

int64_t array(Thread *t, Job *job) {
  int64_t size = SLOTS * job->scale, writes = WRITES * job->scale, sum = 0;
  uint64_t state = RANDOM_SEED;
  Box **slots = new_refs(t, (size_t)size);
  ROOTS(t, slots);
  gaps_resume(&job->gaps);
  for (int64_t i = 0; i < writes; i++) {
    Box *box = NEW(t, Box), **slot = &slots[below(next_random(&state), size)];
    box->value = i;
    if (*slot) sum += (*slot)->value;
    release(*slot);
    STORE(t, slot, box);
    gaps_step(&job->gaps, i);
  }
  return sum;
}
