// Requests that arrive at a fixed rate, whether or not the program is ready for them. Each one's
// latency, counted from its arrival, takes the place of a gap: so pauses in a row add up.
#ifndef BENCH_ARRIVALS_H
#define BENCH_ARRIVALS_H

#include "workload.h"

enum { STEPS_PER_REQUEST = 64 };

// After each step. `gaps.last` is when this request arrived, and `argument` the ns between two.
static inline void arrivals_step(Thread *t, Job *job, int64_t step) {
  if (step % STEPS_PER_REQUEST != STEPS_PER_REQUEST - 1) return;
  gaps_record(&job->gaps, now_ns() - job->gaps.last);
  for (job->gaps.last += job->argument; now_ns() < job->gaps.last;) poll_for_stop(t);
}

#endif
