// When to collect, how, and who must help: numbers in, numbers out. Nothing here reads a heap or a
// clock. sizes.h has the sizes of cells and pages.
#ifndef EBB_POLICY_POLICY_H
#define EBB_POLICY_POLICY_H

#include "policy/sizes.h"

typedef enum { CYCLE_YOUNG, CYCLE_FULL, CYCLE_KINDS, CYCLE_NONE = CYCLE_KINDS } cycle_kind;

// ---- Time

#define DEFAULT_PAUSE_NS MILLISECOND
// A young cycle with few survivors is over by now. Any other is better done beside the program.
#define WORK_IN_PAUSE_NS (100 * MICROSECOND)
// How long a thread marks for each PACE_BYTES that it takes while a cycle is behind. That is
// several times as long as it takes to fill them, so the cycle catches up.
#define SLICE_NS (200 * MICROSECOND)
#define PACE_BYTES (32 * KIB)
// A program that allocates ends a phase sooner than this, and without having to be woken.
#define WORKER_DEFERENCE_NS (500 * MICROSECOND)
#define EVACUATION_PAUSE_MOST_NS MILLISECOND  // Even with no goal, since it can wait.

// ---- Counts and sizes

// What other work for a young cycle counts as, in bytes of allocation.
#define CHANGED_OBJECT_COST ((size_t)256)
#define YOUNG_ENTRY_COST ((size_t)96)
#define WORKERS_START_AT (2 * MIB)  // A small program starts no thread.
// A page is faulted in much faster if it was asked for. But a larger one may be meant to stay
// empty.
#define PREFAULT_MOST (256 * MIB)

enum {
  PAUSE_WORK_PERCENT = 50,    // Of the goal. The rest is for stopping, for roots and for bad luck.
  OBJECT_WORK = 4,            // Tracing an object costs about as much as this many elements.
  BORROWED_CELL_RATIO = 2,    // With no block left, an object may take a cell this much too large.
  SPARSE_PAGES_MOST = 16384,  // In one cycle. Each may take a chunk of the pool.
  SPARSE_SLOTS_MOST = 8192,   // Into one page, which bounds the pause that updates them.
  // In a row. Roots or open objects alone can use up every pause, and then nothing can be moved.
  FAILED_EVACUATIONS_MOST = 8,
};

// ---- pacer.c

// What the heap holds now.
typedef struct {
  size_t footprint;  // Its pages,
  size_t occupied;   // less the free cells that are waiting to be used.
  size_t taken;      // Since the last snapshot.
} heap_usage;

// What is known about one kind of cycle.
typedef struct {
  size_t work;      // That the last took, in elements traced.
  int64_t work_ns;  // And in time, over all threads.
  size_t lead;      // What the program would allocate during one that it did not help.
  double yield;     // Bytes that the last freed for each nanosecond of marking.
  size_t runway;    // What the heap may grow by during the one that is running,
  size_t used;      // and how much of that it has.
} cycle_history;

typedef struct {
  size_t limit;      // What the heap's pages may hold.
  unsigned markers;  // Threads that mark without holding the program up.
  unsigned threads;  // Of the program's, that run at once.
  size_t percent;    // The option `headroom`, or 0.

  size_t live;       // As the last full cycle found,
  size_t promoted;   // and what has grown old since.
  size_t allocated;  // Since then, in all.
  double survival;   // The share of what it allocates that the program keeps.
  double rate;       // Bytes that it allocates in a nanosecond of its own.
  cycle_history cycles[CYCLE_KINDS];
  unsigned young_failures;  // Young cycles in a row that were worth less than a full one,
  unsigned young_rest;      // and the full ones to run before trying another.
  bool runs_young_beside;   // The full cycle that is running leaves room for young ones.

  size_t goal;     // For all that is occupied.
  size_t nursery;  // How much may be allocated between young cycles.
} pacer;

typedef struct {
  size_t allocated;  // Between its snapshot and the one before.
  size_t survived;   // For a full cycle, all that is live.
  size_t work;
  int64_t work_ns;  // Summed over all threads.
} cycle_report;

INTERNAL pacer pacer_new(size_t limit, unsigned markers, size_t percent);
// `running` is the full cycle that is, or CYCLE_NONE. No young one is.
INTERNAL cycle_kind pacer_cycle_due(const pacer *p, heap_usage now, cycle_kind running);
// `program_ns` is the time that the collector has left to the program since the last snapshot.
INTERNAL void pacer_start(pacer *p, cycle_kind kind, heap_usage now, int64_t program_ns);
// Whether it is worth going on with the one just started in its first pause.
INTERNAL bool pacer_expects_short_young_cycle(const pacer *p);
INTERNAL bool pacer_is_behind(const pacer *p, cycle_kind kind, heap_usage now, size_t work);
INTERNAL void pacer_finish(pacer *p, cycle_kind kind, cycle_report report);
INTERNAL bool pacer_is_fragmented(const pacer *p, heap_usage now);
INTERNAL bool pacer_may_move_all(const pacer *p, heap_usage now);  // In a compaction.
INTERNAL bool pacer_is_short(const pacer *p, heap_usage now);  // Every free cell is worth having.
INTERNAL size_t pacer_memory_worth_keeping(const pacer *p, heap_usage now);
INTERNAL size_t pacer_memory_worth_warming(const pacer *p, heap_usage now);
// How much native memory may be owned before a cycle is due; `retained` is what survived the last.
INTERNAL size_t pacer_external_trigger(const pacer *p, size_t retained);
// For a heap that has only full cycles, with the program stopped. `scanned` is the part of the live
// data that may hold references.
INTERNAL void pacer_finish_stopped(pacer *p, cycle_report report, size_t scanned,
                                   int64_t program_ns);

#endif
