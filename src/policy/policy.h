// When to collect, how, and who must help: numbers in, numbers out. Nothing here reads a heap or a
// clock. sizes.h, steps.h and waits.h have the fixed sizes and times.
#ifndef EBB_POLICY_POLICY_H
#define EBB_POLICY_POLICY_H

#include "policy/sizes.h"
#include "policy/steps.h"
#include "policy/waits.h"

typedef enum { CYCLE_YOUNG, CYCLE_FULL, CYCLE_KINDS, CYCLE_NONE = CYCLE_KINDS } cycle_kind;

#define DEFAULT_PAUSE_NS MILLISECOND
enum { DEFAULT_SOFT_MS_PER_MIB = 1000 };  // As on the JVM, whose users soft references are for.

// What other work for a young cycle counts as, in bytes of allocation.
#define CHANGED_OBJECT_COST ((size_t)256)
#define YOUNG_ENTRY_COST ((size_t)96)

// ---- Workers

#define WORKERS_START_AT (2 * MIB)                     // A small program starts no thread.
#define WORKER_STACK_BYTES MIB                         // Trace functions run on it.
enum { WORKERS_MOST = 64, MARKERS_WORTH_HAVING = 8 };  // Past the second, memory is the limit.

// Half the cores are left to the program.
static inline unsigned workers_for(int gc_threads, unsigned cores) {
  if (gc_threads == EBB_NONE) return 0;
  return gc_threads ? (unsigned)gc_threads
                    : (unsigned)size_min(size_max(cores / 2, 1), MARKERS_WORTH_HAVING);
}

// ---- Allocation

// A page is faulted in much faster if it was asked for. But a larger one may be meant to stay
// empty.
#define PREFAULT_MOST (256 * MIB)

enum { BORROWED_WASTE_PARTS = 8, SCARCE_PARTS = 128 };

// With no block left, an object may take a larger cell. The rest of that is lost while it lives.
static inline size_t borrowed_bytes_most(size_t cell_bytes, bool is_last_chance) {
  return cell_bytes + (is_last_chance ? cell_bytes : cell_bytes / BORROWED_WASTE_PARTS);
}

static inline bool blocks_are_scarce(size_t footprint, size_t limit) {
  return footprint > limit - limit / SCARCE_PARTS;
}

// For one allocation, while other threads take the room that is made.
enum { LAST_RESORTS_MOST = 64 };

// A last resort takes two full cycles. While more of them come than other cycles, each frees twice
// as many blocks as the one before, if it can.
static inline size_t resort_excess_after(size_t excess, uint64_t cycles_since_last) {
  return size_less(excess + 1, size_less(cycles_since_last, 2));
}
static inline size_t blocks_to_spare(size_t resort_excess) {
  return ((size_t)1 << size_min(resort_excess, 32)) - 1;
}

// A heap is full when live data leaves less than this of it. A program would then spend nearly all
// its time collecting, so it is better told.
static inline bool heap_is_brimming(size_t live, size_t limit) { return live > limit - limit / 32; }
enum {
  BRIMMING_STALLS_MOST = 3,  // In a row, in case it is only a peak.
  // For finalizers, after which no less was live. Some only register again.
  FRUITLESS_WAITS_MOST = 2,
};

// No collection is tried for a size that can only be a mistake.
static inline bool size_is_absurd(size_t bytes, size_t heap_max) {
  return bytes > size_max(16 * heap_max, 4096 * MIB);
}

// ---- Evacuation

enum {
  SPARSE_PAGES_MOST = UINT16_MAX,  // In one cycle. Each may take a chunk of the pool.
  SPARSE_SLOTS_MOST = 8192,        // Into one page, which bounds the pause that updates them.
  // In a row. Roots or open objects alone can use up every pause, and then nothing can be moved.
  FAILED_EVACUATIONS_MOST = 8,
  STUBBORN_FADING_PARTS = 16,  // In each full cycle, so that pages passed over are tried again.
};

// Half the pool is left for marking.
static inline size_t sparse_pages_allowed(size_t pool_chunks) {
  return size_min(SPARSE_PAGES_MOST, pool_chunks / 2);
}

// ---- pacer.c

// What the heap holds now.
typedef struct {
  size_t footprint;  // Its pages,
  size_t occupied;   // less the free cells that are waiting to be used.
  size_t taken;      // Since the last snapshot.
  size_t full_work;  // Done so far by the full cycle that is marking.
  size_t entries;    // These count as part of the first two.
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

// What has not paid is tried less and less often.
typedef struct {
  unsigned failures;  // In a row.
  unsigned rest;      // Cycles to go before the next try.
} back_off;

// What is known about leaving survivors on probation.
typedef struct {
  size_t bytes;      // That are on it now,
  size_t retried;    // and that the running young cycle has taken off it.
  size_t in_use;     // What survived the last cycle that retried nothing,
  int64_t first_ns;  // and what that took.
  int64_t extra_ns;  // What the retries since have taken beyond that.
  bool pays;         // To start it, or to go on.
  back_off retries;  // It counts young cycles.
} probation_history;

typedef struct {
  size_t limit;      // What the heap's pages may hold.
  unsigned markers;  // Threads that mark without holding the program up.
  unsigned threads;  // Of the program's, that run at once.
  size_t percent;    // The option `headroom`, or 0.

  size_t live;                 // As the last full cycle found,
  size_t promoted;             // and what has grown old since.
  size_t allocated;            // Since then, in all.
  size_t stubborn;             // Free cells of pages that evacuation has had to pass over.
  size_t footprint_at_choice;  // At the last full snapshot, or SIZE_MAX if it was not fragmented.
  back_off evacuation;         // Of those that no pause had time for. It counts full cycles.
  double survival;             // The share of what it allocates that the program keeps.
  double rate;                 // Bytes that it allocates in a nanosecond of its own.
  heap_usage swept;            // When the last cycle ended.
  size_t taken_ever;
  int64_t program_ns_ever;
  cycle_history cycles[CYCLE_KINDS];
  probation_history probation;
  back_off young;     // Of young cycles that are worth less than full ones. It counts full ones.
  bool awaits_retry;  // The last young cycle was worth less, but a retry may make up.
  bool runs_young_beside;        // The full cycle that is running leaves room for young ones,
  size_t full_work_at_snapshot;  // and had done this much when the last began.

  size_t goal;         // For all that is occupied.
  size_t nursery;      // How much may be allocated between young cycles.
  size_t least_goal;   // These two are for a heap that has only stopped cycles.
  size_t recent_goal;  // It falls slowly, since the goal wavers.
} pacer;

typedef struct {
  size_t allocated;  // Between its snapshot and the one before.
  size_t survived;   // For a full cycle, all that is live.
  size_t work;
  int64_t work_ns;      // Summed over all threads.
  size_t kept;          // Of a full cycle's survivors, those that only await finalization.
  size_t on_probation;  // Of a young cycle's.
  size_t freed_by_retry;
  heap_usage after;
} cycle_report;

INTERNAL pacer pacer_new(size_t limit, unsigned markers, size_t percent);
INTERNAL void pacer_configure(pacer *p, size_t limit, size_t percent);
INTERNAL bool pacer_is_running_away(const pacer *p, heap_usage now);
INTERNAL bool pacer_full_is_next(const pacer *p);
// `running` is the full cycle that is, or CYCLE_NONE. No young one is.
INTERNAL cycle_kind pacer_cycle_due(const pacer *p, heap_usage now, cycle_kind running);
// `program_ns` is the time that the collector has left to the program since the last snapshot.
INTERNAL void pacer_start(pacer *p, cycle_kind kind, heap_usage now, int64_t program_ns);
// For the same snapshot. Only a retry judges again what is on probation, and all but
// PROBATION_NONE leave the cycle's own survivors on it.
typedef enum { PROBATION_NONE, PROBATION_START, PROBATION_RETRY } probation_step;
INTERNAL probation_step pacer_start_probation(pacer *p, bool is_allowed, size_t taken);
// Whether it is worth going on with the one just started in its first pause.
INTERNAL bool pacer_expects_short_young_cycle(const pacer *p);
INTERNAL bool pacer_is_behind(const pacer *p, cycle_kind kind, heap_usage now, size_t work);
// For how much of what a thread takes it has to help a cycle that is behind.
INTERNAL size_t pacer_bytes_to_pay_for(const pacer *p, cycle_kind kind, size_t taken);
// For each PACE_BYTES, so that the cycle ends before the heap reaches its limit.
INTERNAL size_t pacer_slices_to_end_in_time(const pacer *p, cycle_kind kind, heap_usage now,
                                            size_t work);
INTERNAL double pacer_overshoot(const pacer *p, heap_usage now);  // In headrooms.
INTERNAL void pacer_finish(pacer *p, cycle_kind kind, cycle_report report);
// Asked before pacer_finish.
INTERNAL bool pacer_is_crawling(const pacer *p, cycle_report full, size_t limit);
INTERNAL bool pacer_is_fragmented(const pacer *p, heap_usage now);
INTERNAL bool pacer_may_evacuate(const pacer *p, heap_usage now);
INTERNAL void pacer_finish_evacuation(pacer *p, bool had_no_time);
INTERNAL bool pacer_evacuation_is_urgent(const pacer *p, heap_usage now);
INTERNAL bool pacer_may_move_all(const pacer *p, heap_usage now);  // In a compaction.
INTERNAL bool pacer_is_short(const pacer *p, heap_usage now);  // Every free cell is worth having.
INTERNAL size_t pacer_memory_worth_keeping(const pacer *p, heap_usage now);
INTERNAL size_t pacer_memory_worth_warming(const pacer *p, heap_usage now);

// Whether a cycle has used more of its runway than it has done of its work.
static inline bool work_lags(double done, double all, size_t used, size_t runway) {
  return done * (double)runway < all * (double)used;
}

// The further the heap is past its bound, the more a thread pays for what it takes. So it is slowed
// smoothly, down to a few MiB a second.
static inline size_t slices_per_payment(double overshoot) {
  return 1 + (size_t)(overshoot < 1 ? 31 * overshoot * overshoot : 31);
}

// Young cycles have to shrink until one fits in a pause of evacuation. Halfway to giving up, the
// program pays as much as it can.
static inline double evacuation_overshoot(uint32_t missed_pauses) {
  return 2.0 * missed_pauses / FAILED_EVACUATIONS_MOST;
}

// ---- stopped.c

typedef struct {
  size_t cells;  // The part of the live data that may hold references.
  size_t roots;
} scanned_bytes;
INTERNAL void pacer_finish_stopped(pacer *p, cycle_report report, scanned_bytes scanned,
                                   int64_t program_ns);
INTERNAL void pacer_note_stopped_need(pacer *p, size_t bytes, bool forgets_some);  // After that.
INTERNAL void pacer_set_least_goal(pacer *p, size_t bytes);
INTERNAL bool pacer_stopped_cycle_is_due(const pacer *p, heap_usage with_request);
INTERNAL size_t pacer_stopped_memory_worth_keeping(const pacer *p, heap_usage now);
INTERNAL size_t pacer_stopped_memory_worth_warming(const pacer *p, heap_usage now, size_t resident);
#define STOPPED_WORKERS_START_AT (8 * MIB)  // Until then, waking one takes longer than marking.

// ---- triggers.c

// For native memory. `added` counts all that was ever added.
typedef struct {
  int64_t trigger, growth;
  uint64_t added_at_sweep;
} external_budget;

// `lowest` is the least that was owned since the sweep before.
INTERNAL external_budget external_budget_after_sweep(const pacer *p, int64_t lowest,
                                                     uint64_t added);
INTERNAL bool external_calls_for_full(external_budget budget, int64_t bytes, uint64_t added);
INTERNAL double external_overshoot(external_budget budget, int64_t bytes);  // As pacer_overshoot.

// A duty is a finalizer, cleaner, destructor or release that has yet to run. It often stands for a
// descriptor, of which a process may have 1,024. A few times this many can be dead at once.
enum { DUTIES_PER_CYCLE = 128, DUTIES_PER_LOOK = 16 };

// As pacer_overshoot, for those made while a young cycle runs.
static inline double duty_overshoot(size_t fresh) {
  return (double)size_less(fresh + 1, 2 * (size_t)DUTIES_PER_CYCLE) / DUTIES_PER_CYCLE;
}

// Cycles for duties are rationed by their cost, but running out of descriptors costs more. `needed`
// is how many stayed open the last time that they were collected for.
enum { DUTIES_PER_DESCRIPTOR_CHECK = 64 };
static inline size_t descriptors_worth_collecting_at(size_t needed, size_t limit) {
  return needed + size_less(limit, needed) / 3 * 2;
}

// The last cycle of one kind.
typedef struct {
  int64_t ended, cost_ns;
  uint64_t allocated;  // In all, by then.
  size_t duties;       // That it left.
  unsigned fruitless;  // Cycles in a row that only time called for, and that freed little.
} past_cycle;

INTERNAL bool cycle_was_fruitless(const pacer *p, cycle_report full);  // Before the pacer is told.
INTERNAL int64_t cost_after_cycle(past_cycle last, int64_t ns);
INTERNAL bool duties_call_for(cycle_kind kind, past_cycle last, size_t duties, int64_t now);
INTERNAL bool time_calls_for_full(past_cycle last, uint64_t allocated, int64_t now);

typedef struct {
  int64_t at;
  size_t live;  // The least that a full cycle has found, from the last that lent on.
} past_recall;

// Whether the next full cycle may lend what weak reads find, and whether this one may go on.
INTERNAL bool loans_are_due(past_recall last, past_cycle full, size_t live, int64_t now);
INTERNAL bool lending_goes_on(unsigned recalls, size_t work, size_t usual_work);

#define IDLE_PERIOD_NS (2 * SECOND)  // Longer than the lulls of a program that is at work.
#define IDLE_ALLOCATION (256 * KIB)  // In one period, which a timer or a poll stays under.
enum {
  QUIET_PERIODS_MOST = 2,  // In a row, after which the workers end.
  IDLE_ROUNDS_MOST = 8,    // Of cycles for an idle program. Each can evacuate only so much.
};

typedef struct {
  uint64_t allocated;  // In all, at its end.
  size_t footprint;
  bool has_duties;
  bool was_idle;    // It allocated almost nothing,
  bool was_active;  // or did something, however little.
} period_report;

// Since the last collection that was for an idle program, or that the program asked for.
typedef struct {
  size_t footprint;  // Then.
  bool may_have_garbage;
  bool is_follow_up;  // The next is only for what that one's duties let go of.
  size_t duties;      // Before that one.
} idle_history;

INTERNAL idle_history idle_history_after(idle_history last, size_t footprint, size_t duties_before,
                                         size_t duties_left);

INTERNAL bool idle_collection_is_due(idle_history *idle, period_report period, bool time_allows);
INTERNAL bool idle_heap_is_compact(heap_usage now);

#endif
