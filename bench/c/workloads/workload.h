// What the workloads share. Each returns a checksum that is the same for every peer and language.
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <stdbool.h>

#include "../peer.h"
#include "../random.h"

typedef struct {
  int64_t scale;  // Multiplies both the live data and the work.
  int argument;   // Threads, seconds, or the nanoseconds between arrivals.
  bool is_phase;  // Do a part of the work, and leave nothing allocated.
  Gaps gaps;
} Job;

typedef int64_t Workload(Thread *t, Job *job);
Workload trees, gcbench, ring, cache;
Workload persistent, rewire, buffers, parse, pipeline, phases, tables, lists, timers;
Workload documents, server, hamt;  // These free nothing.
Workload threads, array, fragment, beside;

enum { PHASE_SHARE = 8 };

static inline int64_t steps_of(const Job *job, int64_t steps) {
  return steps * job->scale / (job->is_phase ? PHASE_SHARE : 1);
}

static inline bool frees_at_end(const Job *job) { return EXPLICIT_FREE && job->is_phase; }

typedef struct {
  int index;
  void *shared;
  Gaps gaps;
} Worker;

// Runs `work` on `count` new threads, adds their gaps to the job's and returns their sum.
int64_t run_workers(Thread *t, Job *job, int count, int64_t (*work)(Thread *, Worker *),
                    void *shared);

#endif
