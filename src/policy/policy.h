// Sizing and pacing: numbers in, numbers out. Nothing here reads a heap or a clock.
#ifndef EBB_POLICY_POLICY_H
#define EBB_POLICY_POLICY_H

#include "os/base.h"

// ---- pacer.c: how large the heap may grow, when marking starts, and who must help it.

typedef struct {
  size_t limit;        // What the heap's pages may hold.
  unsigned markers;    // Threads that mark without holding the program up.
  size_t live;         // As the last cycle found.
  size_t lead;         // What the program would promote during a marking that it did not help.
  int64_t marking_ns;  // What the last cycle took, over all threads.
  size_t percent;      // Of `live`, that the headroom may grow by.
  size_t goal;         // For old and young together.
  size_t occupied;     // When this marking began.
  size_t runway;       // What may be promoted while marking `live` bytes,
  size_t extension;    // and while marking the rest, should the live data have grown.
} pacer;

typedef struct {
  size_t marked;       // Bytes.
  int64_t marking_ns;  // Summed over all threads.
  size_t promoted;     // Bytes, since the cycle before,
  int64_t program_ns;  // in this much time that the collector left to the program.
  int64_t pacing_ns;   // Spent helping this marking.
  bool is_fragmented;  // Many of its holes are of no use.
} cycle_report;

INTERNAL pacer pacer_new(size_t limit, unsigned markers);
INTERNAL void pacer_set_nursery(pacer *p, size_t nursery);
// How full the heap is, given that `miss_share` of what is promoted fits none of its holes.
INTERNAL size_t pacer_occupied(const pacer *p, size_t footprint, size_t holes, double miss_share);
// `occupied` counts the nursery; `promoted` is since the last marking began.
INTERNAL bool pacer_should_start(const pacer *p, size_t occupied, size_t promoted);
INTERNAL void pacer_start(pacer *p, size_t occupied);
INTERNAL bool pacer_is_behind(const pacer *p, size_t promoted, size_t marked);
INTERNAL void pacer_finish(pacer *p, cycle_report report, size_t nursery);
// What a byte of garbage in the old space costs in marking.
INTERNAL double pacer_marking_ns_per_byte(const pacer *p);
INTERNAL bool pacer_is_at_limit(const pacer *p);  // The limit has cut into the headroom.
// How much native memory may be owned before a cycle is due; `retained` is what survived the last.
INTERNAL size_t pacer_external_trigger(const pacer *p, size_t retained);

// ---- nursery.c: how large the next nursery is, and whether to copy it.

typedef struct {
  size_t size, largest;
  size_t ceiling;  // Lower than `largest` after a copy that ran out of time.
  int64_t copy_budget_ns;
  int64_t in_place_ns;  // While positive, nurseries are promoted without trying to copy.

  unsigned failures;  // In a row.
} nursery_policy;

typedef enum {
  YOUNG_COPIED,
  YOUNG_NOT_TRIED,
  YOUNG_MOSTLY_LIVE,
  YOUNG_OUT_OF_TIME,
  YOUNG_NO_ROOM
} young_outcome;

typedef struct {
  young_outcome outcome;
  size_t allocated, survived;
  int64_t pause_ns, program_ns;
} young_report;

// A copy gives up beyond `most` bytes, or beyond both `cheap` bytes and `worth_ns`.
typedef struct {
  size_t most, cheap;
  int64_t worth_ns;
} copy_limits;

INTERNAL nursery_policy nursery_policy_new(size_t limit, int64_t pause_goal_ns);
INTERNAL void nursery_policy_update(nursery_policy *n, young_report report, size_t room);
INTERNAL copy_limits nursery_policy_limits(const nursery_policy *n, young_report so_far,
                                           const pacer *p, bool has_spare_core);
INTERNAL size_t nursery_policy_size(const nursery_policy *n);
static inline bool nursery_policy_copies(const nursery_policy *n) { return n->in_place_ns <= 0; }

#endif
