// A program that keeps changing its habits: a part of each of five workloads in turn, twice over.
// All that a phase made is garbage when it ends.
#include "workload.h"

enum { ROUNDS = 2 };

int64_t phases(Thread *t, Job *job) {
  static Workload *const order[] = {persistent, buffers, pipeline, rewire, parse};
  int64_t sum = 0;
  job->is_phase = true;
  for (int round = 0; round < ROUNDS; round++)
    for (size_t i = 0; i < sizeof order / sizeof *order; i++) sum += order[i](t, job);
  return sum;
}
