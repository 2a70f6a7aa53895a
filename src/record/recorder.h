// What a heap records as it runs. events.c makes one stream of events from what the collector
// tells it, and the probes, the log, the timeline and the host's callback all read that.
//
// Invariant: no event is written while the world is stopped.
#ifndef EBB_RECORD_RECORDER_H
#define EBB_RECORD_RECORDER_H

#include "engine/heap.h"
#include "record/output.h"
#include "record/profile.h"

#include "ebb_debug.h"

enum {
  PAUSE_BIN_BITS = 5,  // Bins are a 32nd of a power of two wide.
  PAUSE_BINS = 40 << PAUSE_BIN_BITS,
  NAMED_THREADS = 64,
  ENDED_MOST = 16,  // One pause can end a cycle and run another: ten events.
};

typedef struct {
  output out;
  int64_t start;
  uint64_t young_count, full_count, pause_count, over_goal;
  int64_t pause_total, pause_max;
  uint64_t *pauses;  // How many fell in each bin.
} event_log;

typedef struct {
  output out;
  int process;
  int named[NAMED_THREADS];  // A cache of the threads whose tracks have names.
} timeline;

typedef struct recorder {
  mutex mutex;  // Guards the readers of events, and the path.
  bool has_readers;
  event_log log;
  timeline timeline;
  ebb_event_fn listen;
  void *listen_data;
  char oom_snapshot[EBB_PATH_MAX];

  profile profile;
  output last_profile;  // Written at the end.

  // Guarded by the world's claim.
  cycle_phase phase;
  int64_t phase_start;
  ebb_event cycle;  // In progress.
  ebb_event ended[ENDED_MOST];
  unsigned ended_count;
  uint32_t ids_given;
  uint64_t cycles_before;  // Started before the present pause.
} recorder;

// ---- recorder.c

INTERNAL ebb_status recorder_create(ebb_heap *h);  // Starts what the options ask for.
INTERNAL void recorder_destroy(ebb_heap *h);
INTERNAL void recorder_after_fork(ebb_heap *h);                              // In the child.
INTERNAL void recorder_take_oom_path(ebb_heap *h, char path[EBB_PATH_MAX]);  // Empty if none.

// ---- events.c

INTERNAL void events_connect(ebb_heap *h);

// ---- log.c and timeline.c. The caller holds the mutex.

INTERNAL ebb_status log_open(event_log *log, const char *path);
INTERNAL void log_event(event_log *log, const ebb_event *e, int64_t goal);
INTERNAL ebb_status log_close(event_log *log, ebb_heap *h);

INTERNAL ebb_status timeline_open(timeline *line, const char *path);
INTERNAL void timeline_event(timeline *line, const ebb_event *e, const world *w);
INTERNAL ebb_status timeline_close(timeline *line);

// An inspection stops the world, but the program asked for that.
#define INSPECTION "inspection"
static inline bool event_delays_program(const ebb_event *e) {
  return e->kind == EBB_EVENT_DELAY ||
         (e->kind == EBB_EVENT_PAUSE && strcmp(e->cause, INSPECTION) != 0);
}

#endif
